// Launches a kernel that another module has bound with pto::python::def.
#include "python/src/user_launch.hpp"

#include <array>

#include "python/src/call.hpp"
#include "python/src/module.hpp"

namespace pto_tile {
namespace {

using namespace pto::detail;

Argument argument_at(Call& call, std::size_t position, const ParameterType& type) {
  if (type.is_optional && call.is_none(position)) return {};
  if (type.role != Role::Scalar) {
    const Access access = type.role == Role::In ? Access::read : Access::write;
    return {&call.array(position, access, std::array{type.dtype}), {}};
  }
  if (is_float(type.dtype)) return {nullptr, call.real(position, type.dtype)};
  if (is_integer(type.dtype)) return {nullptr, call.integer(position)};
  return {nullptr, call.value<bool>(position, "True or False")};
}

}  // namespace

void launch_bound(const BoundKernel& kernel, const nb::args& given) {
  std::vector<const char*> names;
  for (const std::string& name : kernel.names) names.push_back(name.c_str());

  Call call{kernel.function.c_str(), names, given};
  std::vector<Argument> arguments;
  for (const ParameterType& type : kernel.parameters)
    arguments.push_back(argument_at(call, arguments.size(), type));
  call.run([&](const pto::Queue& queue) { kernel.launch(queue, arguments); });
}

void define_user_launch(nb::module_& module) {
  module.def("launch", [](const nb::capsule& capsule, const nb::args& given) {
    launch_bound(held_by<BoundKernel>(capsule), given);
  });
}

}  // namespace pto_tile
