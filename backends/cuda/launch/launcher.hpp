// A loaded kernel.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "backends/cuda/launch/driver.hpp"
#include "backends/cuda/launch/faults.hpp"
#include "jit/ir/faults.hpp"
#include "jit/ir/host_value.hpp"
#include "jit/runtime/backend.hpp"

namespace pto::jit::cuda {

/// What a launch needs until it has finished.
struct Module {
  std::shared_ptr<CUmod_st> code;
  FaultTable faults;
};

/// The modules of destroyed kernels. Waiting for their launches then would break any graph capture
/// in progress, so they are unloaded when the user next waits for the device, or there are many.
class RetiredModules {
 public:
  using List = std::vector<std::unique_ptr<Module>>;

  void add(std::unique_ptr<Module> module) {
    const std::scoped_lock lock{mutex_};
    modules_.push_back(std::move(module));
    are_many_ = modules_.size() >= kMany;
  }
  void put_back(List modules) {
    for (std::unique_ptr<Module>& module : modules) add(std::move(module));
  }
  List take() {
    const std::scoped_lock lock{mutex_};
    are_many_ = false;
    return std::exchange(modules_, {});
  }
  [[nodiscard]] bool are_many() const { return are_many_; }

 private:
  static constexpr std::size_t kMany = 64;

  std::mutex mutex_;
  List modules_;
  std::atomic<bool> are_many_ = false;
};

struct Gpu {
  CUcontext context;
  FaultMailbox& faults;
  RetiredModules& retired;
  int multiprocessors;
  bool overlaps_launches;
};

class Launcher final : public Executable {
 public:
  Launcher(const Gpu& gpu, const GeneratedKernel& kernel, const std::string& cubin);
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  ~Launcher() override;

  /// Whether this GPU, which may be part of a chip, can run all the blocks of one group at once.
  [[nodiscard]] bool fits() const;
  [[nodiscard]] std::optional<std::int64_t> concurrency() const override;

  void launch(const std::int64_t* words, const Queue& queue) override;

 private:
  [[nodiscard]] int count_resident_crews() const;
  [[nodiscard]] CUlaunchConfig configure(std::int64_t crews, int shared_bytes,
                                         CUlaunchAttribute* attribute) const;
  void start(const pto_launch_size& size, void** arguments, CUstream stream) const;

  Gpu gpu_;
  LaunchPlan plan_;
  Link link_;
  bool loops_over_grid_;
  int word_count_;
  std::optional<HostValue> grid_size_;
  std::unique_ptr<Module> module_;
  CUfunction function_ = nullptr;
  int resident_blocks_ = 0;  ///< On one multiprocessor.
};

}  // namespace pto::jit::cuda
