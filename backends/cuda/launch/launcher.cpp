#include "backends/cuda/launch/launcher.hpp"

#include <algorithm>

namespace pto::jit::cuda {
namespace {

std::shared_ptr<CUmod_st> load(const std::string& cubin) {
  CUmodule code = nullptr;
  require(driver().cuModuleLoadData(&code, cubin.data()), "load a kernel");
  return {code, driver().cuModuleUnload};
}

bool may_be_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return driver().cuStreamIsCapturing(stream, &status) != CUDA_SUCCESS ||
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/// A fault that is yet to be thrown needs its module's table.
void unload_retired(const Gpu& gpu) {
  if (gpu.faults.is_pending()) return;
  RetiredModules::List idle = gpu.retired.take();
  if (driver().cuCtxSynchronize() != CUDA_SUCCESS || gpu.faults.is_pending())
    gpu.retired.put_back(std::move(idle));
}

}  // namespace

Launcher::Launcher(const Gpu& gpu, const GeneratedKernel& kernel, const std::string& cubin)
    : gpu_(gpu),
      plan_(kernel),
      link_(kernel.layout.link),
      loops_over_grid_(kernel.layout.loops_over_grid),
      word_count_(kernel.program.signature->word_count) {
  if (const Value iterations = parallel_iterations(kernel.program)) grid_size_.emplace(iterations);
  const ContextScope scope{gpu_.context};
  module_ = std::make_unique<Module>(Module{load(cubin), FaultTable{kernel.program}});
  require(driver().cuModuleGetFunction(&function_, module_->code.get(), kEntryName),
          "find a kernel");
  require(driver().cuFuncSetAttribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                      pto_launch_shared_bytes(&plan_, plan_.most_stages)),
          "reserve shared memory");
  // If this is refused, `fits` finds out.
  if (link_ == Link::Cluster && plan_.blocks > kPortableCluster)
    driver().cuFuncSetAttribute(function_, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
  require(driver().cuOccupancyMaxActiveBlocksPerMultiprocessor(
              &resident_blocks_, function_, plan_.threads, pto_launch_shared_bytes(&plan_, 2)),
          "size a grid");
}

Launcher::~Launcher() { gpu_.retired.add(std::move(module_)); }

bool Launcher::fits() const { return link_ == Link::None || count_resident_crews() > 0; }

std::optional<std::int64_t> Launcher::concurrency() const {
  return std::max<std::int64_t>(count_resident_crews(), 1) * plan_.groups;
}

int Launcher::count_resident_crews() const {
  if (link_ != Link::Cluster) return resident_blocks_ * gpu_.multiprocessors / plan_.blocks;
  const ContextScope scope{gpu_.context};
  CUlaunchAttribute cluster = {};
  cluster.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
  cluster.value.clusterDim = {static_cast<unsigned>(plan_.blocks), 1, 1};
  const CUlaunchConfig config =
      configure(1, pto_launch_shared_bytes(&plan_, plan_.most_stages), &cluster);
  int clusters = 0;
  return driver().cuOccupancyMaxActiveClusters(&clusters, function_, &config) == CUDA_SUCCESS
             ? clusters
             : 0;
}

void Launcher::launch(const std::int64_t* words, const Queue& queue) {
  const std::int64_t iterations = grid_size_ ? grid_size_->evaluate(words).value_or(-1) : 1;
  const pto_launch_size size =
      pto_launch_measure(&plan_, gpu_.multiprocessors, resident_blocks_, iterations, words);

  const ContextScope scope{gpu_.context};
  if (gpu_.retired.are_many() && !may_be_capturing(static_cast<CUstream>(queue.stream)))
    unload_retired(gpu_);
  const std::shared_ptr<void> memory =
      size.bytes > 0 ? temporary_memory(queue, size.bytes, {}) : nullptr;
  if (size.mail_bytes > 0)
    queue.device.backend().clear(memory.get(), size.mail_bytes, queue.stream);

  struct {
    pto_launch_record record;
    std::int64_t words[kMaxWords];
  } launch;
  launch.record = pto_launch_fill_record(
      gpu_.faults.record(), {&module_->faults, queue.where.file_name(), queue.where.line()}, &size,
      memory.get());
  std::copy_n(words, word_count_, launch.words);
  std::uint64_t maps[pto_launch_map_words * (1 + kMostTensorMaps)];
  void* arguments[] = {
      &launch, pto_launch_encode_maps(driver().cuTensorMapEncodeTiled, &plan_, words, maps)};
  auto* const stream = static_cast<CUstream>(queue.stream);
  start(size, arguments, stream);
  // The rest of a grid that is too large for one launch, unless it has already failed.
  while (!loops_over_grid_ &&
         (launch.record.first_iteration += size.crews * plan_.groups) < iterations) {
    if (!may_be_capturing(stream)) require(driver().cuStreamSynchronize(stream), "run a kernel");
    if (gpu_.faults.is_pending()) return;
    start(size, arguments, stream);
  }
}

CUlaunchConfig Launcher::configure(std::int64_t crews, int shared_bytes,
                                   CUlaunchAttribute* attribute) const {
  return {.gridDimX = static_cast<unsigned>(crews * plan_.blocks),
          .gridDimY = 1,
          .gridDimZ = 1,
          .blockDimX = static_cast<unsigned>(plan_.threads),
          .blockDimY = 1,
          .blockDimZ = 1,
          .sharedMemBytes = static_cast<unsigned>(shared_bytes),
          .hStream = nullptr,
          .attrs = attribute,
          .numAttrs = attribute != nullptr ? 1U : 0U};
}

void Launcher::start(const pto_launch_size& size, void** arguments, CUstream stream) const {
  // A team's blocks wait for each other, so the driver must start them all at once.
  const bool is_team = link_ == Link::Team;
  CUlaunchAttribute attribute = {};
  if (is_team) {
    attribute.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
    attribute.value.cooperative = 1;
  } else {
    attribute.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attribute.value.programmaticStreamSerializationAllowed = 1;
  }
  CUlaunchConfig config = configure(size.crews, size.shared_bytes,
                                    is_team || gpu_.overlaps_launches ? &attribute : nullptr);
  config.hStream = stream;
  require(driver().cuLaunchKernelEx(&config, function_, arguments, nullptr), "launch a kernel");
}

}  // namespace pto::jit::cuda
