// The launches that a timing-only profile has timed but not computed. One is computed after all if
// the host, or the timing of a later launch, comes to need memory that it touches.
#pragma once

#include <memory>
#include <vector>

#include "backends/sim/run/essentials.hpp"
#include "jit/runtime/memory/put_off_work.hpp"

namespace pto::jit::sim {

/// Lets a backlog keep `memory` alive while a launch in it may still use that. Returns `memory`.
std::shared_ptr<void> note_allocation(std::shared_ptr<void> memory, std::size_t bytes);

class Backlog final : public PutOffWork {
 public:
  /// Makes ready what timing this launch needs. Returns true if its essentials will do, and false
  /// if it must be computed whole.
  bool put_off(const std::shared_ptr<const Stream>& stream, const Essentials& essentials,
               const Machine& machine, const std::int64_t* words);

  void settle(const ByteRange& memory) override;
  void settle_all();

 private:
  struct Uses {
    std::vector<ByteRange> read, written;

    [[nodiscard]] bool conflicts_with(const Uses& other) const;
  };

  struct Launch {
    std::shared_ptr<const Stream> stream;
    const Machine* machine;
    std::vector<std::int64_t> words;
    Uses uses = {};
    /// Of each tensor. Null for memory that is not the simulator's, and so may be gone.
    std::vector<std::shared_ptr<void>> owners = {};
  };

  void compute_before(Uses uses);

  std::vector<Launch> launches_;
};

}  // namespace pto::jit::sim
