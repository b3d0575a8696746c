#include "python/src/call.hpp"

#include <algorithm>
#include <cmath>

#include <nanobind/stl/string_view.h>

#include <pto/host/dlpack.hpp>

#include "jit/runtime/backend.hpp"
#include "jit/runtime/memory/overlap.hpp"
#include "python/src/devices.hpp"
#include "python/src/pytorch.hpp"

namespace pto_tile {
namespace {

using pto::DType;
using pto::detail::Layout;

/// The least magnitude that rounds to infinity.
double overflow_of(DType dtype) {
  switch (dtype) {
    case DType::FP32: return 0x1.ffffffp127;
    case DType::BF16: return 0x1.ffp127;
    case DType::FP16: return 65520;
    default: return INFINITY;
  }
}

}  // namespace

const char* python_name(DType dtype) {
  constexpr const char* kNames[] = {"float64", "float32",       "float16",    "bfloat16",
                                    "int8",    "uint8",         "int32",      "int64",
                                    "bool",    "float8_e4m3fn", "float8_e5m2"};
  return kNames[static_cast<int>(dtype)];
}

std::string python_message(const pto::Error& error) {
  std::string text = error.what();
  const std::string site = kLaunchSite.file_name() + (":" + std::to_string(kLaunchSite.line()));
  for (const std::string& phrase : {" (" + site + ")", ", launched at " + site})
    if (const std::size_t at = text.find(phrase); at != std::string::npos)
      text.erase(at, phrase.size());
  return text;
}

Call::Call(const char* function, std::span<const char* const> names, const nb::args& arguments)
    : function_(function), names_(names), arguments_(arguments) {
  if (arguments.size() != names.size() + 1)
    nb::raise_type_error("pto: %s takes %zu arguments and a backend", function, names.size());
  // Keeps the references that `array` returns valid.
  borrowed_.reserve(names.size());
}

const char* Call::name(std::size_t position) const {
  return position < names_.size() ? names_[position] : "backend";
}

std::string Call::about(std::size_t position, const std::string& what) const {
  return std::string{"pto: "} + function_ + ": " + name(position) + " " + what;
}

void Call::refuse_type(std::size_t position, const std::string& kind) const {
  const nb::str given = nb::inst_name(object(position));
  throw nb::type_error(about(position, "must be " + kind + ", not " + given.c_str()).c_str());
}

void Call::refuse_value(std::size_t position, const std::string& what) const {
  throw nb::value_error(about(position, what).c_str());
}

void Call::refuse_number(std::size_t position, DType dtype) const {
  const nb::str number{object(position)};
  refuse_value(position,
               std::string{"is "} + number.c_str() + ", which does not fit " + python_name(dtype));
}

std::int64_t Call::integer(std::size_t position) const {
  PyObject* given = object(position).ptr();
  int overflow = 0;
  const auto number = or_sleep([&] { return PyLong_AsLongLongAndOverflow(given, &overflow); });
  if (overflow != 0) refuse_number(position, DType::INT64);
  if (number != -1 || PyErr_Occurred() == nullptr) return number;
  PyErr_Clear();
  refuse_type(position, "a 64-bit integer");
}

double Call::real(std::size_t position, DType dtype) const {
  const nb::handle given = object(position);
  const double number = or_sleep([&] { return PyFloat_AsDouble(given.ptr()); });
  if (number == -1 && PyErr_Occurred() != nullptr) {
    if (nb::python_error{}.matches(PyExc_OverflowError)) refuse_number(position, dtype);
    refuse_type(position, "a number");
  }
  // A type that is wider than a double may have become infinite on the way.
  const bool is_infinite = std::isinf(number) && given.equal(nb::float_{number});
  if (std::abs(number) >= overflow_of(dtype) && !is_infinite) refuse_number(position, dtype);
  return number;
}

double Call::real(std::size_t position) const {
  return real(position, borrowed_[0].layout.dtype == DType::FP64 ? DType::FP64 : DType::FP32);
}

Description Call::describe_array(std::size_t position, nb::object& capsule) {
  const nb::handle array = object(position);
  const ExchangeApi* api = exchange_api_of(array);
  const bool is_first = borrowed_.empty();
  if (api != nullptr && (is_first || api == api_)) {
    const Description description = describe(*api, array);
    const DLDevice& device = description.tensor.device;
    if (is_first && place_of(device) >= 0) {
      stream_ = current_stream(*api, device);
      // DLPack does not say in what order a library's allocator works, so only a known one is used.
      if (is_pytorch_tensor(array)) allocator_.emplace(*api, device);
    }
    api_ = api;
    return description;
  }

  if (!has_attribute(array, "__dlpack__")) refuse_type(position, "an array that supports DLPack");
  const nb::object arrays = import_module("pto_tile._arrays");
  const nb::object stream = call_python(arrays.attr("current_stream"), array);
  if (is_first && !stream.is_none())
    stream_ = reinterpret_cast<void*>(nb::cast<std::uintptr_t>(stream));
  must_wait_ |= stream.is_none() ||
                nb::cast<std::uintptr_t>(stream) != reinterpret_cast<std::uintptr_t>(stream_);
  capsule = call_python(arrays.attr("export"), array,
                        nb::int_{reinterpret_cast<std::uintptr_t>(stream_)});
  return describe(nb::cast<nb::capsule>(capsule));
}

pto::Device Call::device_for(std::size_t position, int place) const {
  if (place == kUnsupported) refuse_value(position, "is on neither the CPU nor an NVIDIA GPU");
  if (!borrowed_.empty()) {
    if (place != place_)
      refuse_value(position, "is on " + place_name(place) + ", but " + name(borrowed_[0].position) +
                                 " is on " + place_name(place_));
    return borrowed_[0].layout.device;
  }

  const std::size_t last = names_.size();
  const auto backend = value<std::string_view>(last, "a string");
  // The other two are what hessian-eigenthings calls its fused kernels.
  if (backend == "auto" || backend == "triton" || backend == "compile") return device_at(place);
  const bool runs_on_host =
      backend == "cpu" || backend == "ref" || backend == "sim" || backend.starts_with("sim:");
  const std::string quoted = "'" + std::string{backend} + "'";
  if (!runs_on_host && backend != "cuda")
    refuse_value(last, "must be 'auto', 'cpu', 'cuda', 'sim' or 'ref', not " + quoted);
  if (runs_on_host != (place == kHost))
    refuse_value(last,
                 quoted + " cannot use " + name(position) + ", which is on " + place_name(place));
  return runs_on_host ? pto::Device{backend, kLaunchSite} : device_at(place);
}

// DLPack says where the memory is, so this spares the driver call that a TensorView would make.
Layout Call::layout_for(std::size_t position, const DLTensor& tensor) const {
  const pto::Device device = device_for(position, place_of(tensor.device));
  const std::optional<DType> dtype = pto::detail::dtype_of(tensor.dtype);
  if (!dtype)
    throw nb::type_error(about(position, "has a dtype that pto has no element type for").c_str());
  if (tensor.ndim > pto::detail::kMaxRank)
    refuse_value(position, "has " + std::to_string(tensor.ndim) + " dimensions; the most is " +
                               std::to_string(pto::detail::kMaxRank));

  Layout layout{device, *dtype, static_cast<std::byte*>(tensor.data) + tensor.byte_offset, {}, {}};
  if (tensor.ndim == 0) layout.shape.push_back(1);
  for (int axis = 0; axis < tensor.ndim; ++axis) layout.shape.push_back(tensor.shape[axis]);
  layout.strides = layout.shape;
  std::int64_t count = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; count *= tensor.shape[axis--])
    layout.strides[axis] = tensor.strides != nullptr ? tensor.strides[axis] : count;

  if (count > 0 && tensor.data == nullptr) refuse_value(position, "has no memory behind it");
  if (reinterpret_cast<std::uintptr_t>(layout.data) % pto::detail::bytes_of(*dtype) != 0)
    refuse_value(position, "is not aligned to the size of its elements");
  return layout;
}

const Layout& Call::array(std::size_t position, Access access) {
  if (const auto known = std::ranges::find(borrowed_, position, &Borrowed::position);
      known != borrowed_.end())
    return known->layout;
  nb::object capsule;
  Description description;
  try {
    description = describe_array(position, capsule);
  } catch (nb::python_error& reason) {
    if (!reason.matches(PyExc_Exception)) throw;
    nb::raise_from(reason, PyExc_TypeError, "%s",
                   about(position, "cannot be shared through DLPack").c_str());
  }
  if (access == Access::write && !description.writable) refuse_value(position, "is read-only");
  borrowed_.push_back({position, access, layout_for(position, description.tensor), capsule});
  place_ = place_of(description.tensor.device);
  return borrowed_.back().layout;
}

const Layout& Call::array(std::size_t position, Access access, std::span<const DType> allowed) {
  const Layout& layout = array(position, access);
  if (std::ranges::find(allowed, layout.dtype) != allowed.end()) return layout;
  std::string what = "must have the dtype ";
  for (const DType dtype : allowed) {
    if (dtype != allowed.front()) what += dtype == allowed.back() ? " or " : ", ";
    what += python_name(dtype);
  }
  throw nb::type_error(about(position, what + ", not " + python_name(layout.dtype)).c_str());
}

pto::Queue Call::open_queue() const {
  if (borrowed_.empty()) nb::raise_type_error("pto: %s has no array to choose a device", function_);
  pto::Queue queue{borrowed_[0].layout.device, kLaunchSite};
  queue.stream = stream_;
  if (allocator_) queue.allocator = &*allocator_;
  try {
    queue.device.backend().raise_faults();
  } catch (const pto::Error::Internal&) {
    throw;
  } catch (const pto::Error& fault) {
    throw pto::Error{python_message(fault) + ", in an earlier call on " + place_name(place_)};
  }
  return queue;
}

// A launch refuses these too, but knows its arguments only by their positions in some kernel.
void Call::explain_overlaps() const {
  for (const Borrowed& output : borrowed_) {
    if (output.access != Access::write) continue;
    if (may_repeat_elements(output.layout))
      refuse_value(output.position, "is written, but its elements overlap, as a broadcast's do");
    for (const Borrowed& other : borrowed_)
      if (!pto::jit::is_same_view(output.layout, other.layout) &&
          overlap(output.layout, other.layout))
        refuse_value(output.position,
                     std::string{"partly overlaps "} + name(other.position) +
                         "; a function that can work in place needs the very same view");
  }
}

}  // namespace pto_tile
