#include "tests/fuzz/kernels/trial.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include <pto/host/launch.hpp>

#include "jit/ir/number.hpp"
#include "tests/fuzz/kernels/tensors.hpp"

namespace pto::fuzz {
namespace {

using Memory = std::vector<std::vector<std::byte>>;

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

std::shared_ptr<jit::KernelState> kernel_of(const Sketch& sketch) {
  std::vector<detail::ParameterType> types;
  for (const Parameter& parameter : sketch.parameters) {
    detail::ParameterType& type = types.emplace_back(parameter.role, parameter.dtype);
    for (const Side& side : parameter.shape) type.extents[type.rank++] = side.extent;
    type.is_optional = parameter.is_optional;
  }
  return detail::make_kernel("sketch", types, std::make_unique<Body>(sketch), sketch.options, {},
                             {});
}

std::vector<Image> images_of(const Sketch& sketch) {
  std::vector<Image> images;
  for (const Parameter& parameter : sketch.parameters)
    images.push_back(parameter.role == Role::Scalar || parameter.same_view_as >= 0
                         ? Image{}
                         : make_image(parameter));
  return images;
}

struct Run {
  std::optional<std::string> error;
  std::optional<Memory> contents;
};

Run run(jit::KernelState& kernel, const Sketch& sketch, const std::vector<Image>& images,
        const Device& device) {
  const Placement placement{device, images};
  std::vector<detail::Layout> layouts;
  layouts.reserve(images.size());
  std::vector<detail::Argument> arguments;
  for (const Parameter& parameter : sketch.parameters) {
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
    detail::launch(kernel, device, arguments);
    device.synchronize();
  } catch (const Error& error) {
    result.error = error.what();
  }
  result.contents = placement.read_back();
  return result;
}

bool is_allowed(const Parameter& tensor, const std::byte* got_bytes, const std::byte* want_bytes) {
  if (!tensor.is_written() || !is_float(tensor.dtype)) return false;
  const double got = jit::load_element(tensor.dtype, got_bytes).real();
  const double want = jit::load_element(tensor.dtype, want_bytes).real();
  if (std::isnan(got) || std::isnan(want)) return std::isnan(got) && std::isnan(want);
  if (got == want) return !tensor.tolerance.checks_signs_of_zeros;
  return std::isfinite(want) &&
         std::abs(got - want) <=
             tensor.tolerance.absolute + (tensor.tolerance.relative * std::abs(want));
}

Outcome compare(const Sketch& sketch, const std::vector<Image>& images, const Memory& got,
                const Memory& want) {
  for (std::size_t position = 0; position < got.size(); ++position) {
    if (got[position] == want[position]) continue;
    const Parameter& tensor = sketch.parameters[position];
    const int size = detail::bytes_of(tensor.dtype);
    for (Int at = 0; at < std::ssize(got[position]); at += size) {
      const std::byte* const mine = &got[position][at];
      const std::byte* const right = &want[position][at];
      const bool is_gap = std::count(&images[position].bytes[at],
                                     &images[position].bytes[at] + size, kCanary) == size;
      if (std::memcmp(mine, right, size) == 0 || (!is_gap && is_allowed(tensor, mine, right)))
        continue;
      const auto shown = [&](const std::byte* bytes) {
        return jit::to_string(tensor.dtype, jit::load_element(tensor.dtype, bytes));
      };
      return {Verdict::Wrong,
              fmt::format("p{} has {} at offset {}, where ref has {}", position + 1, shown(mine),
                          (at / size) - images[position].origin, shown(right))};
    }
  }
  return {Verdict::Matched};
}

bool mentions(const std::optional<std::string>& error, const char* words) {
  return error && error->find(words) != std::string::npos;
}

std::string declaration(const Parameter& parameter, const Image& image, std::size_t position) {
  constexpr const char* kRoles[] = {"Scalar", "In", "Out", "InOut"};
  std::string type =
      fmt::format("{}<{}", kRoles[static_cast<int>(parameter.role)], name_of(parameter.dtype));
  for (const Side& side : parameter.shape) type += ", " + side.text();
  type = parameter.is_optional ? "Optional<" + type + ">>" : type + ">";
  std::string launch =
      fmt::format("strides {} from {}", detail::to_string(image.strides), image.origin);
  if (parameter.role == Role::Scalar) launch = jit::to_string(parameter.number);
  if (parameter.is_absent) launch = "absent";
  if (parameter.same_view_as >= 0)
    launch = fmt::format("the same view as p{}", parameter.same_view_as + 1);
  return fmt::format("        {} p{},  // {}\n", type, position + 1, launch);
}

}  // namespace

Outcome try_sketch(const Sketch& sketch, const Device& device) {
  const std::shared_ptr<jit::KernelState> kernel = kernel_of(sketch);
  detail::traced_ir(*kernel);
  const std::vector<Image> images = images_of(sketch);
  const Run want = run(*kernel, sketch, images, Device{"ref"});
  if (!want.contents || mentions(want.error, " race on ") ||
      mentions(want.error, "internal error") || mentions(want.error, "launch: "))
    return {Verdict::Wrong, "on ref: " + want.error.value_or("a canary has changed")};

  const Run got = run(*kernel, sketch, images, device);
  if (!got.contents) return {Verdict::Wrong, "a byte outside every tensor has changed"};
  if (mentions(got.error, "buffer exceeded")) return {Verdict::Refused};
  if (got.error && (!want.error || mentions(got.error, "internal error") ||
                    mentions(got.error, "CUDA could not")))
    return {Verdict::Wrong, *got.error};
  if (want.error)
    return got.error ? Outcome{Verdict::BothFailed, *want.error}
                     : Outcome{Verdict::Wrong, "only ref fails: " + *want.error};
  return compare(sketch, images, *got.contents, *want.contents);
}

std::string to_string(const Sketch& sketch) {
  const KernelOptions& options = sketch.options;
  std::string text =
      fmt::format("    // double_buffering {}, tf32 {}, warps {}, stages {}",
                  options.double_buffering, options.tf32, options.warps, options.stages);
  for (const Side& dim : sketch.dims) text += fmt::format("; {} = {}", dim.text(), dim.length);
  text += "\n    [](\n";
  const std::vector<Image> images = images_of(sketch);
  for (std::size_t position = 0; position < images.size(); ++position)
    text += declaration(sketch.parameters[position], images[position], position);
  text += "    ) {\n";
  for (int number = 0; const Line& line : sketch.lines)
    if (!line.text.empty())
      text += fmt::format("{:3} {:{}}{}\n", ++number, "", 2 * line.depth, line.text);
  return text + "    }\n";
}

}  // namespace pto::fuzz
