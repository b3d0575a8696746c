#include "python/src/exchange.hpp"

#include <cstdint>
#include <string>
#include <string_view>

#include <pto/core/error.hpp>

namespace pto_tile {
namespace {

// These layouts are fixed by DLPack 1, which is newer than the header of most distributions.
constexpr std::uint32_t kMajorVersion = 1;
constexpr std::uint64_t kReadOnly = 1;
constexpr std::uint64_t kCopied = 2;

struct Version {
  std::uint32_t major;
  std::uint32_t minor;
};

struct VersionedTensor {
  Version version;
  void* context;
  void (*deleter)(VersionedTensor*);
  std::uint64_t flags;
  DLTensor tensor;
};

}  // namespace

struct ExchangeApi {
  Version version;
  const ExchangeApi* older;
  int (*allocate)(DLTensor* wanted, VersionedTensor** made, void* context,
                  void (*report)(void* context, const char* kind, const char* message));
  void* unused[2];
  int (*describe)(void* array, DLTensor* description);
  int (*current_stream)(DLDeviceType type, std::int32_t ordinal, void** stream);
};

const ExchangeApi* exchange_api_of(nb::handle array) {
  // Nearly every call asks about the type that the last one did. The GIL guards both.
  static nb::handle last_type;
  static const ExchangeApi* last_api = nullptr;
  if (array.type().is(last_type)) return last_api;

  const nb::object table = nb::getattr(array.type(), "__dlpack_c_exchange_api__", nb::none());
  const ExchangeApi* api = nullptr;
  if (PyCapsule_IsValid(table.ptr(), "dlpack_exchange_api") != 0)
    api = static_cast<const ExchangeApi*>(nb::borrow<nb::capsule>(table).data());
  while (api != nullptr && api->version.major != kMajorVersion) api = api->older;
  if (api != nullptr && api->describe == nullptr) api = nullptr;

  last_type.dec_ref();
  last_type = array.type().inc_ref();
  return last_api = api;
}

Description describe(const ExchangeApi& api, nb::handle array) {
  Description description;
  if (api.describe(array.ptr(), &description.tensor) != 0) throw nb::python_error{};
  return description;
}

void* current_stream(const ExchangeApi& api, const DLDevice& device) {
  void* stream = nullptr;
  if (api.current_stream(device.device_type, device.device_id, &stream) != 0)
    throw nb::python_error{};
  return stream;
}

std::shared_ptr<void> LibraryAllocator::take(std::size_t bytes, const pto::Queue& queue) const {
  auto extent = static_cast<std::int64_t>(bytes);
  DLTensor wanted{nullptr, device_, 1, {kDLUInt, 8, 1}, &extent, nullptr, 0};
  VersionedTensor* made = nullptr;
  std::string reason;
  const auto note = [](void* text, const char* /*kind*/, const char* message) {
    *static_cast<std::string*>(text) = message;
  };
  // The library's own words say what its pool holds, which a null would not. A stack trace follows.
  if (api_->allocate(&wanted, &made, &reason, note) != 0)
    throw pto::Error{"pto: a launch on " + queue.device.name() + " needs " + std::to_string(bytes) +
                     " bytes of workspace: " + reason.substr(0, reason.find('\n'))};
  return {static_cast<std::byte*>(made->tensor.data) + made->tensor.byte_offset,
          [made](void* /*memory*/) { made->deleter(made); }};
}

Description describe(const nb::capsule& capsule) {
  const std::string_view name = capsule.name() != nullptr ? capsule.name() : "";
  if (name == "dltensor") return {static_cast<const DLManagedTensor*>(capsule.data())->dl_tensor};
  const auto* versioned = static_cast<const VersionedTensor*>(capsule.data());
  if (name != "dltensor_versioned" || versioned->version.major != kMajorVersion)
    throw nb::type_error("__dlpack__ gave neither a DLPack 0 nor a DLPack 1 tensor");
  // What is written to a copy would be lost.
  return {versioned->tensor, (versioned->flags & (kReadOnly | kCopied)) == 0};
}

}  // namespace pto_tile
