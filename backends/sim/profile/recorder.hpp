// Collects the launches that a thread makes inside pto::sim::profile.
#pragma once

#include <optional>

#include "backends/sim/profile/backlog.hpp"
#include "backends/sim/timing/activity.hpp"

namespace pto::jit::sim {

class Recorder {
 public:
  explicit Recorder(const pto::sim::ProfileOptions& options);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  /// This thread's innermost recorder, or null.
  static Recorder* current();

  [[nodiscard]] bool keeps_events() const { return keeps_events_; }
  /// Null unless the profile is of timing only.
  Backlog* backlog() { return backlog_ ? &*backlog_ : nullptr; }
  void add(const Stream& stream, const Machine& machine, Activity launch);
  /// `site` is blamed if there were no launches.
  pto::sim::Profile finish(const Site& site);

 private:
  void add_memory_map(const Stream& stream);

  Recorder* outer_;
  bool keeps_events_;
  std::optional<Backlog> backlog_;
  const Machine* machine_ = nullptr;
  Activity total_;
  std::int64_t available_cores_ = 0;
  int instructions_ = 0;
  pto::sim::Profile profile_;
};

}  // namespace pto::jit::sim
