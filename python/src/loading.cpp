// The kernels that pto_tile.load has compiled, and those that it derives from them at run time.
#include <dlfcn.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <pto/python_load.hpp>

#include "jit/runtime/cache/disk_cache.hpp"
#include "jit/runtime/launch/kernel.hpp"
#include "python/src/call.hpp"
#include "python/src/devices.hpp"
#include "python/src/independent_dim.hpp"
#include "python/src/module.hpp"
#include "python/src/user_launch.hpp"

namespace pto_tile {
namespace {

using namespace pto::detail;
using pto::jit::KernelState;
using pto::jit::Program;

struct LoadedKernel {
  static constexpr const char* kCapsule = "pto.LoadedKernel";

  BoundKernel bound;
  std::shared_ptr<KernelState> state;
};

/// The outputs are new memory, and a kernel need not write all of one that is not a gradient.
void clear_and_launch(KernelState& kernel, const pto::Queue& queue,
                      std::span<const Argument> arguments) {
  const Program& program = traced_program(kernel);
  for (std::size_t k = 0; k < arguments.size(); ++k)
    if (program.signature->parameters[k].role == Role::Out && !program.tensors[k].is_sum &&
        arguments[k].tensor != nullptr)
      fill(queue, *arguments[k].tensor, 0);
  launch(kernel, queue, arguments);
}

nb::capsule capsule_of(FoundKernel kernel) {
  if (kernel.names.size() != kernel.parameters.size()) {
    kernel.names.clear();
    for (std::size_t k = 1; k <= kernel.parameters.size(); ++k)
      kernel.names.push_back("argument" + std::to_string(k));
  }
  auto* loaded = new LoadedKernel{{kernel.function, kernel.names, kernel.parameters,
                                   std::bind_front(clear_and_launch, std::ref(*kernel.state))},
                                  kernel.state};
  return {loaded, LoadedKernel::kCapsule,
          [](void* owned) noexcept { delete static_cast<LoadedKernel*>(owned); }};
}

/// The library is never closed, since the places that errors quote point into it.
nb::list open_kernels(const nb::bytes& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "pto_find_kernels") : nullptr;
  if (entry == nullptr) throw pto::Error{std::string{"pto: load: "} + dlerror()};
  KernelFinder finder;
  reinterpret_cast<decltype(&pto_find_kernels)>(entry)(finder);
  nb::list capsules;
  for (FoundKernel& kernel : finder.found) capsules.append(capsule_of(std::move(kernel)));
  return capsules;
}

nb::tuple describe_loaded(const nb::capsule& capsule) {
  constexpr const char* kRoles[] = {"Scalar", "In", "Out", "InOut"};
  const BoundKernel& kernel = held_by<LoadedKernel>(capsule).bound;
  nb::list parameters;
  for (std::size_t k = 0; const ParameterType& type : kernel.parameters) {
    nb::list extents;
    for (const pto::Extent& extent : std::span{type.extents}.first(type.rank))
      extents.append(extent.is_named() ? nb::cast(std::string{extent.name.view()})
                                       : nb::cast(extent.size));
    parameters.append(nb::make_tuple(kernel.names[k++], kRoles[static_cast<int>(type.role)],
                                     python_name(type.dtype), nb::tuple{extents},
                                     type.is_optional));
  }
  return nb::make_tuple(kernel.function, parameters);
}

/// Whether the launch itself needs what it writes to `tensor`: to read it, or to find an extreme.
bool is_consulted(const Program& program, int tensor) {
  bool found = false;
  walk(program.body, [&](pto::jit::Value node) {
    const bool needs_it =
        pto::jit::reads_tensor(node->op) || node->op == Op::FetchAdd || node->op == Op::Contend ||
        (pto::jit::writes_tensor(node->op) && node->attributes.combiner != Op::Add);
    found |= needs_it && node->index() == tensor;
  });
  return found;
}

/// As ad::jvp and ad::vjp, but forward mode makes an In of each output that it need not write.
FoundKernel derived_from(const LoadedKernel& original, Op mode) {
  const BoundKernel& inner = original.bound;
  FoundKernel derived{inner.function, inner.names, inner.parameters, nullptr};
  for (int k = 0; k < std::ssize(inner.parameters); ++k) {
    ParameterType partner = inner.parameters[k];
    if (partner.role == Role::Scalar || !is_float(partner.dtype)) continue;
    if (partner.role == Role::In) {
      partner.is_optional = true;
      if (mode == Op::Vjp) partner.role = Role::Out;
    } else if (mode == Op::Vjp) {
      derived.parameters[k].role = Role::In;
      continue;
    } else if (!is_consulted(traced_program(*original.state), k)) {
      derived.parameters[k].role = Role::In;
    }
    derived.parameters.push_back(partner);
    derived.names.push_back((mode == Op::Vjp ? "the gradient of " : "the tangent of ") +
                            inner.names[k]);
  }
  derived.state = derive_kernel(*original.state, mode, derived.parameters, {"load", kLaunchSite});
  return derived;
}

template <class Work>
auto without_gil(const Work& work) {
  const WithoutGil released;
  return work();
}

nb::bytes cached_bytes(const std::string& key, nb::handle build) {
  const std::string entry = pto::jit::cached_binary({"load", key}, [&] {
    const auto built = nb::cast<nb::bytes>(call_python(build));
    return std::string{built.c_str(), built.size()};
  });
  return nb::bytes{entry.data(), entry.size()};
}

nb::object library_path() {
  Dl_info found{};
  dladdr(reinterpret_cast<void*>(&pto::jit_statistics), &found);
  return object_from([&] { return PyUnicode_DecodeFSDefault(found.dli_fname); });
}

}  // namespace

void define_loading(nb::module_& module) {
  module.attr("MOST_PARAMETERS") = pto::jit::kMaxParameters;
  module.def("cached", cached_bytes, "The disk cache's entry for a key, which `build()` makes.");
  module.def("library_path", library_path, "The file of the pto library that is in use.");
  module.def("open_kernels", open_kernels, "A capsule for each kernel of a shared library.");
  module.def("describe_loaded", describe_loaded,
             "Its name, and each parameter's name, role, dtype, extents and optionality.");
  module.def("derive_loaded", [](const nb::capsule& capsule, bool reverse) {
    const auto& original = held_by<LoadedKernel>(capsule);
    return capsule_of(
        without_gil([&] { return derived_from(original, reverse ? Op::Vjp : Op::Jvp); }));
  });
  module.def("independent_dim", [](const nb::capsule& capsule) {
    KernelState& kernel = *held_by<LoadedKernel>(capsule).state;
    return without_gil([&] { return independent_dim(traced_program(kernel)); });
  });
  module.def("launch_loaded", [](const nb::capsule& capsule, const nb::args& given) {
    launch_bound(held_by<LoadedKernel>(capsule).bound, given);
  });
}

}  // namespace pto_tile
