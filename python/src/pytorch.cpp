// Decides whether a call may go round PyTorch's dispatcher. Written in Python, that would take as
// long as a small kernel does.
#include <algorithm>
#include <vector>

#include "python/src/module.hpp"

namespace pto_tile {
namespace {

namespace nb = nanobind;

nb::object interned(const char* name) { return nb::steal(PyUnicode_InternFromString(name)); }

bool is_true(const nb::object& value) { return static_cast<bool>(nb::bool_{value}); }

class PyTorch {
 public:
  PyTorch() {
    const nb::object state = torch_.attr("_C");
    watchers_ = {state.attr("_len_torch_dispatch_stack"),
                 state.attr("_are_functorch_transforms_active")};
    // Recent releases have dropped this tracer.
    if (nb::hasattr(torch_.attr("jit"), "trace")) watchers_.push_back(state.attr("_is_tracing"));
  }

  [[nodiscard]] bool is_plain_call(const nb::tuple& arguments) const {
    const nb::handle first = arguments[0];
    if (!is_plain_type(first) || is_true(first.attr(is_meta_))) return false;
    if (std::ranges::any_of(watchers_, [](const nb::object& asks) { return is_true(asks()); }) ||
        nb::cast<int>(forward_ad_.attr(current_level_)) >= 0)
      return false;
    for (const nb::handle argument : arguments)
      if (is_plain_type(argument) ? needs_gradient(argument) : is_tensor(argument)) return false;
    return true;
  }

 private:
  [[nodiscard]] bool is_tensor(nb::handle object) const {
    return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(tensor_.ptr())) != 0;
  }
  [[nodiscard]] bool is_plain_type(nb::handle object) const {
    return object.type().is(tensor_) || object.type().is(parameter_);
  }
  [[nodiscard]] bool needs_gradient(nb::handle tensor) const {
    return is_true(tensor.attr(requires_grad_)) && is_true(is_grad_enabled_());
  }

  nb::object torch_ = nb::module_::import_("torch");
  nb::object tensor_ = torch_.attr("Tensor");
  nb::object parameter_ = torch_.attr("nn").attr("Parameter");
  nb::object is_grad_enabled_ = torch_.attr("is_grad_enabled");
  nb::object forward_ad_ = torch_.attr("autograd").attr("forward_ad");
  std::vector<nb::object> watchers_;
  nb::object is_meta_ = interned("is_meta");
  nb::object requires_grad_ = interned("requires_grad");
  nb::object current_level_ = interned("_current_level");
};

bool is_plain_pytorch_call(const nb::tuple& arguments) {
  // Making it may let go of the GIL, so a static's own lock could deadlock. It is never destroyed,
  // since Python is gone by then.
  static const PyTorch* pytorch = nullptr;
  if (pytorch == nullptr) pytorch = new PyTorch;
  return pytorch->is_plain_call(arguments);
}

}  // namespace

void define_pytorch_test(nb::module_& module) {
  module.def("is_plain_pytorch_call", is_plain_pytorch_call,
             "Whether the first argument is a tensor, and no tracer, transform, subclass or "
             "gradient needs to see the call.");
}

}  // namespace pto_tile
