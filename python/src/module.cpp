#include "python/src/module.hpp"

#include "python/src/call.hpp"
#include "python/src/devices.hpp"
#include "python/src/interpreter.hpp"

namespace pto_tile {
namespace {

// A pto::Error may blame an argument or the device, so it is caught as either kind.
void define_error(nb::module_& module) {
  const nb::tuple bases =
      nb::make_tuple(nb::handle{PyExc_ValueError}, nb::handle{PyExc_RuntimeError});
  PyObject* type = PyErr_NewExceptionWithDoc(
      "pto_tile.Error", "A failure that the pto library reports.", bases.ptr(), nullptr);
  if (type == nullptr) throw nb::python_error{};
  module.attr("Error") = nb::handle{type};
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* python_type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const pto::Error& error) {
          PyErr_SetString(static_cast<PyObject*>(python_type), python_message(error).c_str());
        }
      },
      type);
}

}  // namespace
}  // namespace pto_tile

NB_MODULE(_native, module) {
  using namespace pto_tile;
  module.attr("__version__") = PTO_VERSION;
  define_error(module);
  define_losses(module);
  define_head(module);
  define_layers(module);
  define_products(module);
  define_attention(module);
  define_derivatives(module);
  define_pytorch_test(module);
  define_results(module);
  define_user_launch(module);
  define_loading(module);
  module.def("synchronize", synchronize_gpus,
             "Waits for every GPU that pto has used, and raises Error if a launch failed.");
  prepare_for_exit();
}
