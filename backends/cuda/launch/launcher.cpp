#include "backends/cuda/launch/launcher.hpp"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <limits>

namespace pto::jit::cuda {
namespace {

constexpr int kFree = 0;
constexpr int kComplete = 2;

/// `Launch` in device/launch.cuh.
struct LaunchParameters {
  FaultRecord* fault;
  FaultOrigin origin;
  std::byte* mail;
  std::byte* workspace;
  std::int64_t workspace_per_group;
  std::int64_t words[kMaxWords];
};
static_assert(offsetof(LaunchParameters, workspace) == 5 * sizeof(std::int64_t) &&
                  offsetof(LaunchParameters, words) == 7 * sizeof(std::int64_t),
              "exported_launcher.h fills these in by position");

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
      word_count_(kernel.program.signature->word_count) {
  if (const Value iterations = parallel_iterations(kernel.program)) grid_size_.emplace(iterations);

  const ContextScope scope{gpu_.context};
  require(driver().cuModuleLoadData(&module_, cubin.data()), "load a kernel");
  require(driver().cuModuleGetFunction(&function_, module_, kEntryName), "find a kernel");
  require(driver().cuFuncSetAttribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                      shared_bytes_),
          "reserve shared memory");
  if (layout_.link == Link::Cluster && layout_.blocks > kPortableCluster)
    require(driver().cuFuncSetAttribute(function_,
                                        CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1),
            "allow a large cluster");
  if (kernel.pipeline.is_persistent || layout_.link == Link::Team) {
    int resident = 0;
    require(driver().cuOccupancyMaxActiveBlocksPerMultiprocessor(&resident, function_, threads_,
                                                                 shared_bytes_),
            "size a grid");
    resident_crews_ = resident * gpu_.multiprocessors / layout_.blocks;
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

std::int64_t Launcher::count_crews(const std::int64_t* words, std::int64_t workspace_bytes) const {
  if (!grid_size_) return 1;
  const std::int64_t filling = ceil_div(kResidentThreads * gpu_.multiprocessors,
                                        std::int64_t{layout_.block_threads()} * layout_.blocks);
  const std::optional<std::int64_t> iterations = grid_size_->evaluate(words);
  std::int64_t crews = iterations ? ceil_div(*iterations, layout_.groups) : filling;
  if (resident_crews_) crews = std::min<std::int64_t>(crews, *resident_crews_);
  if (workspace_bytes > 0)
    crews = std::min({crews, filling, kWorkspaceBudget / (workspace_bytes * layout_.groups)});
  // Even an empty grid has checks before it.
  return std::clamp<std::int64_t>(crews, 1,
                                  std::numeric_limits<std::int32_t>::max() / layout_.blocks);
}

void Launcher::launch(const std::int64_t* words, const Queue& queue) {
  LaunchParameters parameters;
  parameters.fault = gpu_.faults.record();
  parameters.origin = {&faults_, queue.where.file_name(), queue.where.line()};
  parameters.workspace_per_group = workspace_per_group(words);
  std::copy_n(words, word_count_, parameters.words);
  const std::int64_t crews = count_crews(words, parameters.workspace_per_group);
  const std::int64_t mail_bytes = layout_.mail_bytes() * crews;
  const std::int64_t bytes = mail_bytes + (parameters.workspace_per_group * crews * layout_.groups);

  const ContextScope scope{gpu_.context};
  const auto give_back = [&](void* memory) { gpu_.backend.give_back(memory, queue.stream); };
  const std::unique_ptr<void, decltype(give_back)> borrowed{
      bytes > 0 ? gpu_.backend.borrow(bytes, queue.stream) : nullptr, give_back};
  parameters.mail = static_cast<std::byte*>(borrowed.get());
  parameters.workspace = parameters.mail + mail_bytes;
  if (mail_bytes > 0) gpu_.backend.clear(parameters.mail, mail_bytes, queue.stream);

  MapParameters maps;
  for (std::size_t k = 0; k < maps_.size(); ++k)
    if (maps_[k].encode(words, maps.maps[k])) maps.usable |= std::uint64_t{1} << k;
  void* arguments[] = {&parameters, &maps};
  start(crews, arguments, static_cast<CUstream>(queue.stream));
}

void Launcher::start(std::int64_t crews, void** arguments, CUstream stream) const {
  // A team's blocks wait for each other, so the driver must start them all at once.
  const bool is_team = layout_.link == Link::Team;
  CUlaunchAttribute attribute = {};
  if (is_team) {
    attribute.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
    attribute.value.cooperative = 1;
  } else {
    attribute.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attribute.value.programmaticStreamSerializationAllowed = 1;
  }
  const CUlaunchConfig config = {.gridDimX = static_cast<unsigned>(crews * layout_.blocks),
                                 .gridDimY = 1,
                                 .gridDimZ = 1,
                                 .blockDimX = static_cast<unsigned>(threads_),
                                 .blockDimY = 1,
                                 .blockDimZ = 1,
                                 .sharedMemBytes = static_cast<unsigned>(shared_bytes_),
                                 .hStream = stream,
                                 .attrs = &attribute,
                                 .numAttrs = is_team || gpu_.overlaps_launches ? 1U : 0U};
  require(driver().cuLaunchKernelEx(&config, function_, arguments, nullptr), "launch a kernel");
}

}  // namespace pto::jit::cuda
