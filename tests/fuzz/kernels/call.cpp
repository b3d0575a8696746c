#include "tests/fuzz/kernels/call.hpp"

#include <pto/core/error.hpp>

namespace pto::fuzz {
namespace {

class Body final : public detail::KernelBody {
 public:
  explicit Body(const Sketch& sketch) : sketch_(sketch) {}

  void trace(const detail::Site& /*site*/) override {
    Trace trace{std::vector<ValueId>(sketch_.value_count),
                std::vector<detail::VariableId>(sketch_.variable_count),
                {}};
    trace.site.file = "sketch";
    for (const Line& line : sketch_.lines) {
      if (!line.text.empty()) ++trace.site.line;
      line.record(trace);
    }
  }

 private:
  const Sketch& sketch_;
};

}  // namespace

std::vector<detail::ParameterType> types_of(std::span<const Parameter> parameters) {
  std::vector<detail::ParameterType> types;
  for (const Parameter& parameter : parameters) {
    detail::ParameterType& type = types.emplace_back(parameter.role, parameter.dtype);
    for (const Side& side : parameter.shape) type.extents[type.rank++] = side.extent;
    type.is_optional = parameter.is_optional;
  }
  return types;
}

std::vector<Image> images_of(const Sketch& sketch) {
  std::vector<Image> images;
  for (const Parameter& parameter : sketch.parameters)
    images.push_back(parameter.role == Role::Scalar || parameter.same_view_as >= 0
                         ? Image{}
                         : make_image(parameter));
  return images;
}

Call call_of(const Sketch& sketch) {
  return {detail::make_kernel("sketch", types_of(sketch.parameters), std::make_unique<Body>(sketch),
                              sketch.options, {}, {}),
          sketch.parameters, images_of(sketch)};
}

Run run(const Call& call, const Device& device) {
  const std::vector<Image>& images = call.images;
  const Placement placement{device, images};
  std::vector<detail::Layout> layouts;
  layouts.reserve(images.size());
  std::vector<detail::Argument> arguments;
  for (const Parameter& parameter : call.parameters) {
    const int own =
        parameter.same_view_as >= 0 ? parameter.same_view_as : static_cast<int>(arguments.size());
    detail::Argument& argument = arguments.emplace_back(nullptr, parameter.number);
    if (parameter.role == Role::Scalar || parameter.is_absent) continue;
    const Image& image = images[own];
    argument.tensor = &layouts.emplace_back(
        device, parameter.dtype,
        placement.start(own) + (image.origin * detail::bytes_of(parameter.dtype)), image.shape,
        image.strides);
  }
  Run result;
  try {
    detail::launch(*call.kernel, device, arguments);
    device.synchronize();
  } catch (const Error& error) {
    result.error = error.what();
  }
  result.contents = placement.read_back();
  return result;
}

}  // namespace pto::fuzz
