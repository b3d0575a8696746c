#include "tests/fuzz/kernels/trial.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "jit/ir/number.hpp"
#include "tests/fuzz/kernels/call.hpp"

namespace pto::fuzz {
namespace {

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
  const Call call = call_of(sketch);
  detail::traced_ir(*call.kernel);
  const Run want = run(call, Device{"ref"});
  if (!want.contents || want.is_faulty())
    return {Verdict::Wrong, "on ref: " + want.error.value_or("a canary has changed")};

  const Run got = run(call, device);
  if (!got.contents) return {Verdict::Wrong, "a byte outside every tensor has changed"};
  if (got.does_not_fit()) return {Verdict::TooLarge};
  if (got.error &&
      (!want.error || got.mentions("internal error") || got.mentions("CUDA could not")))
    return {Verdict::Wrong, *got.error};
  if (want.error)
    return got.error ? Outcome{Verdict::BothFailed, *want.error}
                     : Outcome{Verdict::Wrong, "only ref fails: " + *want.error};
  return compare(sketch, call.images, *got.contents, *want.contents);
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
