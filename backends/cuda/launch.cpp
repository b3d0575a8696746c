#include "backends/cuda/launch.hpp"

#include <algorithm>
#include <atomic>
#include <limits>

namespace pto::jit::cuda {
namespace {

constexpr int kFree = 0;
constexpr int kComplete = 2;

struct LaunchParameters {
  FaultRecord* fault;
  FaultOrigin origin;
  void* workspace;
  std::int64_t workspace_per_group;
  std::int64_t words[kMaxWords];
};

struct MapParameters {
  std::uint64_t usable = 0;
  EncodedMap maps[kMostTensorMaps];
};

}  // namespace

FaultMailbox::FaultMailbox() {
  void* memory = nullptr;
  require(driver().cuMemHostAlloc(&memory, sizeof(FaultRecord), CU_MEMHOSTALLOC_DEVICEMAP),
          "allocate host memory");
  record_ = new (memory) FaultRecord{};
}

void FaultMailbox::collect() {
  const std::scoped_lock lock{mutex_};
  const std::atomic_ref state{record_->state};
  if (state.load() != kComplete) return;
  const FaultOrigin& origin = record_->origin;
  if (!message_)
    message_ = with_launch_site(origin.table->describe(record_->fault), origin.file, origin.line);
  state.store(kFree);
}

void FaultMailbox::raise() {
  collect();
  const std::scoped_lock lock{mutex_};
  if (const std::optional<std::string> message = std::exchange(message_, std::nullopt))
    throw Error{*message};
}

Launcher::Launcher(const Gpu& gpu, const GeneratedKernel& kernel, const std::string& cubin)
    : gpu_(gpu),
      layout_(kernel.layout),
      threads_(layout_.block_threads() + (kWarp * kernel.pipeline.producer_warps)),
      shared_bytes_(static_cast<int>(kernel.pipeline.shared_bytes)),
      maps_(kernel.pipeline.maps),
      faults_(kernel.program),
      word_count_(kernel.program.signature->word_count),
      prints_(!find_all(kernel.program.body, Op::Print).empty()) {
  for (const Value grid : find_all(kernel.program.body, Op::Grid))
    grid_size_.emplace(grid->operands[1]);

  const ContextScope scope{gpu_.context};
  require(driver().cuModuleLoadData(&module_, cubin.data()), "load a kernel");
  require(driver().cuModuleGetFunction(&function_, module_, kEntryName), "find a kernel");
  require(driver().cuFuncSetAttribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                      shared_bytes_),
          "reserve shared memory");
  if (layout_.cluster > kPortableCluster)
    require(driver().cuFuncSetAttribute(function_,
                                        CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1),
            "allow a large cluster");
  if (kernel.pipeline.is_persistent) {
    int resident = 0;
    require(driver().cuOccupancyMaxActiveBlocksPerMultiprocessor(&resident, function_, threads_,
                                                                 shared_bytes_),
            "size a grid");
    persistent_blocks_ = resident * gpu_.multiprocessors;
  }
}

// Errors are ignored, because at exit the driver may be gone already.
Launcher::~Launcher() {
  const ContextScope scope{gpu_.context};
  if (driver().cuCtxSynchronize() == CUDA_SUCCESS) gpu_.faults.collect();
  driver().cuModuleUnload(module_);
}

std::int64_t Launcher::workspace_per_group(const std::int64_t* words) const {
  std::int64_t bytes = 0;
  for (const Type& type : layout_.workspace)
    bytes += round_up(
        value_of(type.shape.rows, words) * value_of(type.shape.cols, words) * bytes_of(type.dtype),
        kVectorBytes);
  return bytes;
}

/// A cluster is one block unless the layout says otherwise.
std::int64_t Launcher::count_clusters(const std::int64_t* words,
                                      std::int64_t workspace_bytes) const {
  if (!grid_size_ || prints_) return 1;
  const std::int64_t filling = ceil_div(kResidentThreads * gpu_.multiprocessors,
                                        std::int64_t{layout_.block_threads()} * layout_.cluster);
  const std::optional<std::int64_t> iterations = grid_size_->evaluate(words);
  std::int64_t clusters = iterations ? ceil_div(*iterations, layout_.groups) : filling;
  if (persistent_blocks_) clusters = std::min<std::int64_t>(clusters, *persistent_blocks_);
  if (workspace_bytes > 0)
    clusters = std::min({clusters, filling, kWorkspaceBudget / (workspace_bytes * layout_.groups)});
  // Even an empty grid has checks before it.
  return std::clamp<std::int64_t>(clusters, 1,
                                  std::numeric_limits<std::int32_t>::max() / layout_.cluster);
}

void Launcher::launch(const std::int64_t* words, const Queue& queue) {
  LaunchParameters parameters;
  parameters.fault = gpu_.faults.record();
  parameters.origin = {&faults_, queue.where.file_name(), queue.where.line()};
  parameters.workspace_per_group = workspace_per_group(words);
  std::copy_n(words, word_count_, parameters.words);
  const std::int64_t clusters = count_clusters(words, parameters.workspace_per_group);
  const std::int64_t workspace_bytes = parameters.workspace_per_group * clusters * layout_.groups;

  const ContextScope scope{gpu_.context};
  parameters.workspace =
      workspace_bytes > 0 ? gpu_.backend.borrow(workspace_bytes, queue.stream) : nullptr;
  MapParameters maps;
  for (std::size_t k = 0; k < maps_.size(); ++k)
    if (maps_[k].encode(words, maps.maps[k])) maps.usable |= std::uint64_t{1} << k;
  void* arguments[] = {&parameters, &maps};
  const CUresult result = driver().cuLaunchKernel(
      function_, clusters * layout_.cluster, 1, 1, threads_, 1, 1, shared_bytes_,
      static_cast<CUstream>(queue.stream), arguments, nullptr);
  if (parameters.workspace != nullptr) gpu_.backend.give_back(parameters.workspace, queue.stream);
  require(result, "launch a kernel");
}

}  // namespace pto::jit::cuda
