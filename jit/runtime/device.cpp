#include <pto/host/device.hpp>

#include "jit/runtime/backend.hpp"
#include "jit/runtime/fork_guard.hpp"

namespace pto {
namespace {

jit::Backend& backend_named(std::string_view name, const std::source_location& where) {
  const jit::ForkGuard no_fork;
  if (name == "auto") {
    for (const std::string_view fastest : {"cuda", "cpu"})
      if (Device::available(fastest)) return jit::find_backend(fastest);
    return jit::find_backend("ref");
  }
  try {
    return jit::find_backend(name);
  } catch (const Error& reason) {
    std::string_view why = reason.what();
    if (why.starts_with("pto: ")) why.remove_prefix(5);
    jit::reword(reason, jit::describe_error({}, {"Device", where},
                                            fmt::format("'{}' is not available: {}", name, why)));
  }
}

}  // namespace

Device::Device(std::string_view name, std::source_location here, const detail::Headers& headers) {
  require_same_headers(headers, {"Device", here});
  backend_ = &backend_named(name, here);
}

bool Device::available(std::string_view name) {
  try {
    backend_named(name, {});
    return true;
  } catch (const Error::Internal&) {
    throw;
  } catch (const Error&) {
    return false;
  }
}

std::string Device::name() const { return backend_->name(); }
std::string Device::description() const { return backend_->description(); }
Device::Traits Device::traits() const { return backend_->traits(); }
bool Device::uses_host_memory() const { return backend_->uses_host_memory(); }
std::int64_t Device::free_memory() const { return backend_->free_memory(); }
void Device::synchronize() const { backend_->synchronize(); }

Stream::Stream(const Device& device) : device_(device), handle_(device.backend().create_stream()) {}
Stream::Stream(const Device& device, void* native_handle)
    : device_(device), handle_(std::shared_ptr<void>{}, native_handle) {}
void Stream::synchronize() const { device_.backend().synchronize(handle_.get()); }

}  // namespace pto
