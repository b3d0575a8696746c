// A loaded kernel, and the record through which running kernels report a failed check.
// device/launch.cuh has the device's side of the two structures.
#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "backends/cuda/emit/emit.hpp"
#include "backends/cuda/launch/driver.hpp"
#include "jit/ir/faults.hpp"
#include "jit/runtime/backend.hpp"
#include "jit/runtime/launch/host_value.hpp"

namespace pto::jit::cuda {

/// Where the grid's size is unknown, or each group needs workspace, a launch starts only enough
/// threads to fill the chip, and they loop over the grid.
inline constexpr std::int64_t kResidentThreads = 1024;
inline constexpr std::int64_t kWorkspaceBudget = std::int64_t{1} << 30;

/// Which kernel failed, and the line that launched it.
struct FaultOrigin {
  const FaultTable* table;
  const char* file;
  std::int64_t line;
};

struct FaultRecord {
  int state;
  FaultOrigin origin;
  Fault fault;
};

/// One per GPU, in host memory that kernels can write, so that looking for a fault costs no copy.
class FaultMailbox {
 public:
  /// Needs a current context.
  FaultMailbox();

  [[nodiscard]] FaultRecord* record() const { return record_; }
  /// Turns a reported fault into text, which must happen while its kernel still exists.
  void collect();
  /// Throws the first fault since the last call, if any.
  void raise();

 private:
  FaultRecord* record_ = nullptr;
  std::mutex mutex_;
  std::optional<std::string> message_;
};

struct Gpu {
  Backend& backend;
  CUcontext context;
  FaultMailbox& faults;
  int multiprocessors;
  bool overlaps_launches;
};

class Launcher final : public Executable {
 public:
  Launcher(const Gpu& gpu, const GeneratedKernel& kernel, const std::string& cubin);
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  ~Launcher() override;

  void launch(const std::int64_t* words, const Queue& queue) override;

 private:
  [[nodiscard]] std::int64_t workspace_per_group(const std::int64_t* words) const;
  /// A crew is the blocks of one group, or one block with all its groups.
  [[nodiscard]] std::int64_t count_crews(const std::int64_t* words,
                                         std::int64_t workspace_bytes) const;
  void start(std::int64_t crews, void** arguments, CUstream stream) const;

  Gpu gpu_;
  Layout layout_;
  int threads_;
  int shared_bytes_;
  std::vector<TensorMap> maps_;
  /// How many fit the chip at once, if they are to stay and share the grid.
  std::optional<int> resident_crews_;
  FaultTable faults_;
  int word_count_;
  std::optional<HostValue> grid_size_;
  CUmodule module_ = nullptr;
  CUfunction function_ = nullptr;
};

}  // namespace pto::jit::cuda
