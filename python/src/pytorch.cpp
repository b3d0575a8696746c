// Decides whether a call may go round PyTorch's dispatcher. Written in Python, that would take as
// long as a small kernel does.
#include "python/src/pytorch.hpp"

#include <algorithm>

#include "python/src/interpreter.hpp"
#include "python/src/module.hpp"

namespace pto_tile {
namespace {

nb::object interned(const char* name) { return nb::steal(PyUnicode_InternFromString(name)); }

bool is_true(const nb::object& value) { return static_cast<bool>(nb::bool_{value}); }

// A mode may answer for a tensor in Python.
bool has_true(nb::handle tensor, const nb::object& name) {
  return is_true(object_from([&] { return PyObject_GetAttr(tensor.ptr(), name.ptr()); }));
}

class PyTorch {
 public:
  [[nodiscard]] bool is_tensor(nb::handle object) const {
    return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(tensor_.ptr())) != 0;
  }

  [[nodiscard]] bool is_concerned_with(const nb::tuple& arguments, bool counts_contexts) const {
    const auto is_a_tensor = [&](nb::handle each) { return is_tensor(each); };
    if (std::none_of(arguments.begin(), arguments.end(), is_a_tensor)) return false;
    return is_watching() || (counts_contexts && may_cast_or_have_tangents()) ||
           std::any_of(arguments.begin(), arguments.end(),
                       [&](nb::handle each) { return is_tensor(each) && !is_plain(each); });
  }

 private:
  [[nodiscard]] bool is_watching() const {
    return is_true(call_python(dispatch_modes_)) || is_true(call_python(is_transforming_)) ||
           (!is_tracing_.is_none() && is_true(call_python(is_tracing_))) ||
           is_true(call_python(includes_key_, pre_dispatch_)) || has_function_mode();
  }

  [[nodiscard]] bool may_cast_or_have_tangents() const {
    return is_true(call_python(is_autocasting_)) ||
           nb::cast<int>(forward_ad_.attr(current_level_)) >= 0;
  }

  // Other than the one that sets a default device, which changes nothing here and is common.
  [[nodiscard]] bool has_function_mode() const {
    const int count = nb::cast<int>(call_python(function_modes_));
    for (int k = 0; k < count; ++k)
      if (!call_python(function_mode_at_, nb::int_{k}).type().is(device_mode_)) return true;
    return false;
  }

  [[nodiscard]] bool is_plain(nb::handle tensor) const {
    if (!tensor.type().is(tensor_) && !tensor.type().is(parameter_)) return false;
    if (has_true(tensor, requires_grad_) && is_true(call_python(is_grad_enabled_))) return false;
    return has_memory(tensor) && !is_true(call_python(is_neg_, tensor));
  }

  // A meta, zero, batched or wrapped tensor has no address, or raises when asked for one. An empty
  // one needs none.
  [[nodiscard]] bool has_memory(nb::handle tensor) const {
    try {
      return is_true(call_python(data_ptr_, tensor)) ||
             (!is_true(call_python(numel_, tensor)) && !has_true(tensor, is_meta_));
    } catch (const nb::python_error& reason) {
      if (!reason.matches(PyExc_RuntimeError)) throw;
      return false;
    }
  }

  nb::object torch_ = import_module("torch");
  nb::object state_ = torch_.attr("_C");
  nb::object tensor_ = torch_.attr("Tensor");
  nb::object parameter_ = torch_.attr("nn").attr("Parameter");
  nb::object data_ptr_ = tensor_.attr("data_ptr");
  nb::object is_neg_ = tensor_.attr("is_neg");
  nb::object numel_ = tensor_.attr("numel");
  nb::object is_meta_ = interned("is_meta");
  nb::object requires_grad_ = interned("requires_grad");
  nb::object is_grad_enabled_ = torch_.attr("is_grad_enabled");
  nb::object forward_ad_ = torch_.attr("autograd").attr("forward_ad");
  nb::object current_level_ = interned("_current_level");
  nb::object dispatch_modes_ = state_.attr("_len_torch_dispatch_stack");
  nb::object is_transforming_ = state_.attr("_are_functorch_transforms_active");
  nb::object is_autocasting_ = state_.attr("_is_any_autocast_enabled");
  nb::object includes_key_ = state_.attr("_dispatch_tls_is_dispatch_key_included");
  nb::object pre_dispatch_ = state_.attr("DispatchKey").attr("PreDispatch");
  nb::object function_modes_ = state_.attr("_len_torch_function_stack");
  nb::object function_mode_at_ = state_.attr("_get_function_stack_at");
  nb::object device_mode_ = import_module("torch.utils._device").attr("DeviceContext");
  // Recent releases have dropped this tracer.
  nb::object is_tracing_ = has_attribute(torch_.attr("jit"), "trace")
                               ? nb::object{state_.attr("_is_tracing")}
                               : nb::object{nb::none()};
};

/// Null until the program has imported PyTorch.
const PyTorch* pytorch() {
  // Making it may let go of the GIL, so a static's own lock could deadlock. It is never destroyed,
  // since Python is gone by then.
  static const PyTorch* made = nullptr;
  if (made == nullptr) {
    const PyObject* module = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
    if (module != nullptr && module != Py_None) made = new PyTorch;
  }
  return made;
}

bool concerns_pytorch(const nb::tuple& arguments) {
  return pytorch() != nullptr && pytorch()->is_concerned_with(arguments, true);
}

bool needs_dispatcher(const nb::tuple& arguments) {
  return pytorch() != nullptr && pytorch()->is_concerned_with(arguments, false);
}

}  // namespace

bool is_pytorch_tensor(nb::handle object) {
  return pytorch() != nullptr && pytorch()->is_tensor(object);
}

void define_pytorch_test(nb::module_& module) {
  module.def("concerns_pytorch", concerns_pytorch,
             "Whether one of the arguments is a tensor that is more than its memory, or that a "
             "tracer, transform, mode or gradient is following.");
  module.def("needs_dispatcher", needs_dispatcher,
             "The same, for a caller that sees to autocast and to the tangents of dual tensors.");
}

}  // namespace pto_tile
