// Memory for the results of a library that lends its own arrays only to be read.
#include <algorithm>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include <pto/host/dlpack.hpp>

#include "python/src/devices.hpp"
#include "python/src/exchange.hpp"
#include "python/src/module.hpp"

namespace pto_tile {
namespace {

constexpr const char* kUnclaimed = "dltensor";

/// The library that adopts it may delete it from any thread, and without the GIL.
struct Result {
  DLManagedTensor managed{};
  std::vector<std::int64_t> shape;
  std::shared_ptr<void> memory;
};

// A library renames the capsule as it takes the tensor out.
void delete_unless_claimed(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kUnclaimed) == 0) return;
  auto* managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, kUnclaimed));
  managed->deleter(managed);
}

bool is_read_only(const nb::capsule& capsule) {
  const Description array = describe(capsule);
  return !array.writable && place_of(array.tensor.device) != kUnsupported;
}

DLDataType result_type(std::string_view name) {
  constexpr std::uint8_t kBoolCode = 6;  // Older headers of DLPack have no name for it.
  if (name == "bool") return {kBoolCode, 8, 1};
  if (name == "int8") return {kDLInt, 8, 1};
  if (name == "uint8") return {kDLUInt, 8, 1};
  if (name == "int64") return {kDLInt, 64, 1};
  if (name == "float64") return {kDLFloat, 64, 1};
  if (name == "int32") return {kDLInt, 32, 1};
  if (name == "float32") return {kDLFloat, 32, 1};
  if (name == "float16") return {kDLFloat, 16, 1};
  if (name == "bfloat16") return {kDLBfloat, 16, 1};
  throw pto::Error{"pto: no result has the dtype " + std::string{name}};
}

nb::object allocate_like(const nb::capsule& capsule, const nb::tuple& shape, nb::handle dtype) {
  const DLTensor like = describe(capsule).tensor;
  const int place = place_of(like.device);
  auto result = std::make_unique<Result>();
  DLTensor& tensor = result->managed.dl_tensor;
  tensor.device = place == kHost ? DLDevice{kDLCPU, 0} : DLDevice{kDLCUDA, place};
  tensor.dtype = dtype.is_none() ? like.dtype : result_type(nb::str{dtype}.c_str());

  std::int64_t count = 1;
  for (const nb::handle extent : shape) {
    result->shape.push_back(nb::cast<std::int64_t>(extent));
    if (__builtin_mul_overflow(count, result->shape.back(), &count))
      throw pto::Error{std::string{"pto: no array can have the shape "} + nb::str{shape}.c_str()};
  }
  // An empty array gets an address too.
  pto::detail::Layout bytes{device_at(place),
                            pto::DType::UINT8,
                            nullptr,
                            {std::max<std::int64_t>(count, 1), (tensor.dtype.bits + 7) / 8},
                            {}};
  result->memory = pto::detail::allocate(bytes, {"result", kLaunchSite});
  tensor.data = bytes.data;
  tensor.ndim = static_cast<int>(result->shape.size());
  tensor.shape = result->shape.data();
  result->managed.manager_ctx = result.get();
  result->managed.deleter = [](DLManagedTensor* self) {
    delete static_cast<Result*>(self->manager_ctx);
  };

  PyObject* made = PyCapsule_New(&result->managed, kUnclaimed, delete_unless_claimed);
  if (made == nullptr) throw nb::python_error{};
  std::ignore = result.release();
  return nb::steal(made);
}

}  // namespace

void define_results(nb::module_& module) {
  module.def("is_read_only", is_read_only,
             "Whether a DLPack capsule is of memory that pto can read but must not write.");
  module.def("allocate_like", allocate_like, nb::arg(), nb::arg(), nb::arg().none(),
             "A DLPack capsule of new memory on another's device, of its dtype or the one named.");
}

}  // namespace pto_tile
