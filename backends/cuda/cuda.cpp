// One GPU: its memory, its streams and its kernels. pto uses the primary context, as the CUDA
// runtime and PyTorch do, so pointers and streams pass freely between them.
#include "backends/cuda/cuda.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "backends/cuda/compile/nvrtc.hpp"
#include "backends/cuda/explain.hpp"
#include "backends/cuda/generate.hpp"
#include "backends/cuda/launch/launcher.hpp"

namespace pto::jit::cuda {
namespace {

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(int ordinal) : ordinal_(ordinal) {
    int count = 0;
    require(driver().cuDeviceGetCount(&count), "count the GPUs");
    if (ordinal >= count)
      fail({}, {}, "there is no GPU number {}; the driver sees {}", ordinal, count);
    require(driver().cuDeviceGet(&device_, ordinal), "open the GPU");
    multiprocessors_ = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    describe_target();

    int driver_version = 0;
    driver().cuDriverGetVersion(&driver_version);
    load_nvrtc(driver_version);
    // Said now, so that `auto` takes another device.
    require_known_to_nvrtc(target_);
    target_ = limited_by_nvrtc(target_);
    // An older driver cannot capture such a launch in a graph.
    overlaps_launches_ = target_.overlaps_launches() && driver_version >= 12030;
    require(driver().cuDevicePrimaryCtxRetain(&context_, device_), "create a context");
    const ContextScope scope{context_};
    faults_ = std::make_unique<FaultMailbox>();
    if (attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) != 0) create_pool();
  }

  [[nodiscard]] std::string name() const override { return fmt::format("cuda:{}", ordinal_); }
  [[nodiscard]] Sensitivity sensitivity() const override { return cuda::sensitivity(); }

  [[nodiscard]] Striping striping() const override {
    Striping striping = striping_for(target_.compute_capability);
    striping.product_workers = multiprocessors_;
    return striping;
  }

  [[nodiscard]] std::string description() const override {
    char model[256] = {};
    driver().cuDeviceGetName(model, sizeof model, device_);
    return fmt::format("{}, {}, {} multiprocessors", model, target_.architecture(),
                       multiprocessors_);
  }

  std::unique_ptr<Executable> compile(const Program& program,
                                      const KernelOptions& options) override {
    // At exit the driver goes before NVRTC does, and can still say so.
    int gpus = 0;
    require(driver().cuDeviceGetCount(&gpus), "compile a kernel");
    const Gpu gpu{context_, *faults_, retired_, multiprocessors_, overlaps_launches_};
    // Only the driver knows how many of a given kernel's blocks can run together.
    for (Target target = target_;;) {
      const GeneratedKernel kernel = generate_kernel(program, target, options, {});
      auto launcher = std::make_unique<Launcher>(gpu, kernel, compile_cubin(kernel.source, target));
      if (launcher->fits()) return launcher;
      (kernel.layout.link == Link::Team ? target.largest_team : target.largest_cluster) =
          kernel.layout.blocks / 2;
    }
  }

  GeneratedSource generate(const Program& program, const KernelOptions& options,
                           const Observer& observer) override {
    return {generate_kernel(program, target_, options, observer).source, ".cu"};
  }

  Notes explain(const Program& program, const KernelOptions& options) override {
    return cuda::explain(program, target_, options);
  }

  [[nodiscard]] std::string export_target() const override {
    return fmt::format("sm_{}", target_.compute_capability);
  }

  [[nodiscard]] Device::Traits traits() const override { return target_.traits(multiprocessors_); }
  [[nodiscard]] bool uses_host_memory() const override { return false; }

  // A stray pointer would be a fault that no context survives.
  [[nodiscard]] bool can_access(const void* pointer) const override {
    const ContextScope scope{context_};
    CUdeviceptr seen_here = 0;
    return driver().cuPointerGetAttribute(&seen_here, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                                          device_pointer(pointer)) == CUDA_SUCCESS ||
           attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS) != 0;
  }

  [[nodiscard]] std::int64_t free_memory() const override {
    const ContextScope scope{context_};
    std::size_t free = 0;
    std::size_t total = 0;
    require(driver().cuMemGetInfo(&free, &total), "measure free memory");
    return static_cast<std::int64_t>(free);
  }

  std::shared_ptr<void> allocate(std::size_t bytes) override {
    const ContextScope scope{context_};
    // Whole words, because an atomic on a byte touches the word around it.
    bytes = (bytes / 4 + 1) * 4;
    CUdeviceptr pointer = 0;
    const CUresult result = driver().cuMemAlloc(&pointer, bytes);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
    require(result, "allocate memory");
    std::shared_ptr<void> memory{reinterpret_cast<void*>(pointer),
                                 [context = context_](void* allocated) {
                                   const ContextScope releasing{context};
                                   driver().cuMemFree(device_pointer(allocated));
                                 }};
    clear(memory.get(), bytes, nullptr);
    require(driver().cuStreamSynchronize(nullptr), "clear memory");
    return memory;
  }

  void upload(void* to, const void* from, std::size_t bytes) override {
    const ContextScope scope{context_};
    require(driver().cuMemcpyHtoD(device_pointer(to), from, bytes), "copy to the GPU");
    // The copy may still be in flight, and a non-blocking stream would not wait for it.
    require(driver().cuStreamSynchronize(nullptr), "copy to the GPU");
  }

  void download(void* to, const void* from, std::size_t bytes) override {
    const ContextScope scope{context_};
    require(driver().cuMemcpyDtoH(to, device_pointer(from), bytes), "copy from the GPU");
  }

  void copy(void* to, const void* from, std::size_t bytes, void* stream) override {
    const ContextScope scope{context_};
    require(driver().cuMemcpyDtoDAsync(device_pointer(to), device_pointer(from), bytes,
                                       static_cast<CUstream>(stream)),
            "copy within the GPU");
  }

  std::shared_ptr<void> borrow(std::size_t bytes, const Queue& queue) override {
    // Freeing ordinary memory waits for the device, which is slow but keeps the order.
    if (pool_ == nullptr) return allocate(bytes);
    const ContextScope scope{context_};
    CUdeviceptr pointer = 0;
    const CUresult result = driver().cuMemAllocFromPoolAsync(&pointer, bytes, pool_,
                                                             static_cast<CUstream>(queue.stream));
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
    require(result, "allocate a workspace");
    return {reinterpret_cast<void*>(pointer), [context = context_, queue](void* borrowed) {
              const ContextScope releasing{context};
              driver().cuMemFreeAsync(device_pointer(borrowed),
                                      static_cast<CUstream>(queue.stream));
            }};
  }

  void repeat(void* memory, std::uint32_t pattern, int width, std::size_t count,
              void* stream) override {
    const ContextScope scope{context_};
    const auto set = [&](auto function) {
      require(function(device_pointer(memory), pattern, count, static_cast<CUstream>(stream)),
              "fill memory");
    };
    if (width == 1) set(driver().cuMemsetD8Async);
    if (width == 2) set(driver().cuMemsetD16Async);
    if (width == 4) set(driver().cuMemsetD32Async);
  }

  std::shared_ptr<void> create_stream() override {
    const ContextScope scope{context_};
    CUstream stream = nullptr;
    require(driver().cuStreamCreate(&stream, CU_STREAM_DEFAULT), "create a stream");
    return {stream, driver().cuStreamDestroy};
  }

  void synchronize() override {
    const ContextScope scope{context_};
    RetiredModules::List idle = retired_.take();
    const CUresult waited = driver().cuCtxSynchronize();
    if (waited != CUDA_SUCCESS) retired_.put_back(std::move(idle));
    finish(waited);
  }

  void synchronize(void* stream) override {
    const ContextScope scope{context_};
    finish(driver().cuStreamSynchronize(static_cast<CUstream>(stream)));
  }

  void raise_faults() override { faults_->raise(); }

  [[nodiscard]] std::size_t cache_bytes() const override {
    return attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  }

  // This also keeps the GPU busy while the host queues a launch, so that no wait is timed.
  void evict_caches(void* memory, std::size_t bytes, void* stream) override {
    clear(memory, bytes, stream);
  }

  double seconds_of(const std::function<void()>& launch, void* stream) override {
    const ContextScope scope{context_};
    const auto start = create_event();
    const auto stop = create_event();
    require(driver().cuEventRecord(start.get(), static_cast<CUstream>(stream)), "record an event");
    launch();
    require(driver().cuEventRecord(stop.get(), static_cast<CUstream>(stream)), "record an event");
    finish(driver().cuEventSynchronize(stop.get()));
    float milliseconds = 0;
    require(driver().cuEventElapsedTime(&milliseconds, start.get(), stop.get()), "time a launch");
    return milliseconds / 1e3;
  }

 private:
  static std::shared_ptr<CUevent_st> create_event() {
    CUevent event = nullptr;
    require(driver().cuEventCreate(&event, CU_EVENT_DEFAULT), "create an event");
    return {event, driver().cuEventDestroy};
  }

  [[nodiscard]] int attribute(CUdevice_attribute which) const {
    int value = 0;
    require(driver().cuDeviceGetAttribute(&value, which, device_), "describe the GPU");
    return value;
  }

  void describe_target() {
    const int major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
    target_.compute_capability =
        (10 * major) + attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    if (target_.compute_capability < kOldestComputeCapability)
      fail({}, {},
           "this GPU is {}, and pto needs sm_80 (Ampere) or later; install a newer one, or use the "
           "cpu device",
           target_.architecture());
    target_.shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    // Only a data-centre chip may schedule 16 blocks together.
    if (attribute(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH) != 0)
      target_.largest_cluster = major <= 10 ? kLargestCluster : kPortableCluster;
    if (attribute(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH) != 0)
      target_.largest_team = std::min(
          static_cast<int>(std::bit_floor(static_cast<unsigned>(multiprocessors_))), kLargestTeam);
  }

  /// A pool of our own keeps small workspaces mapped between launches.
  void create_pool() {
    CUmemPoolProps properties = {};
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties.location.id = ordinal_;
    require(driver().cuMemPoolCreate(&pool_, &properties), "create a memory pool");
    cuuint64_t kept_bytes = 64 << 20;
    require(driver().cuMemPoolSetAttribute(pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept_bytes),
            "configure a memory pool");
  }

  void finish(CUresult waited) {
    require(waited, "finish the queued work");
    faults_->raise();
  }

  int ordinal_;
  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
  CUmemoryPool pool_ = nullptr;
  int multiprocessors_ = 0;
  bool overlaps_launches_ = false;
  Target target_;
  std::unique_ptr<FaultMailbox> faults_;
  RetiredModules retired_;
};

}  // namespace

Backend& backend(int ordinal) {
  static std::mutex mutex;
  static std::map<int, CudaBackend> opened;
  const std::scoped_lock lock{mutex};
  return opened.try_emplace(ordinal, ordinal).first->second;
}

}  // namespace pto::jit::cuda
