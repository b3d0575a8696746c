#include <fmt/format.h>

#include <pto/kernels/support/arguments.hpp>

namespace pto::detail {

void refuse(std::string_view function, const Queue& queue, const std::string& what) {
  throw Error{fmt::format("pto: {}: {} ({}:{})", function, what, queue.where.file_name(),
                          queue.where.line())};
}

std::string to_string(double number) { return fmt::to_string(number); }

void require_shape(std::string_view function, const Queue& queue, std::string_view argument,
                   const Dimensions& given, const Dimensions& wanted) {
  if (given != wanted)
    refuse(function, queue,
           fmt::format("{} must have the shape {}, not {}", argument, to_string(wanted),
                       to_string(given)));
}

void require_device(std::string_view function, const Queue& queue, std::string_view argument,
                    const Device& given) {
  if (!queue.device.shares_memory_with(given))
    refuse(function, queue, fmt::format("{} {}", argument, on_another_device(given, queue.device)));
}

void require_output(std::string_view function, const Queue& queue, std::string_view argument,
                    const Layout& given, const Dimensions& wanted) {
  require_shape(function, queue, argument, given.shape, wanted);
  require_device(function, queue, argument, given.device);
  if (!given.writable)
    refuse(function, queue,
           fmt::format("{} is an output, but its view was made from a pointer to const", argument));
  if (may_repeat_elements(given))
    refuse(function, queue,
           fmt::format("{} is an output whose elements overlap, as a broadcast's do: strides {}",
                       argument, to_string(given.strides)));
}

void require_distinct(std::string_view function, const Queue& queue, std::string_view arguments,
                      const Layout& first, const Layout& second) {
  if (overlap(first, second))
    refuse(function, queue, fmt::format("{} overlap, and both are outputs", arguments));
}

Layout with_rank(const Layout& layout, int rank) {
  const int given = static_cast<int>(layout.shape.size());
  Layout padded = layout;
  padded.shape = padded.strides = {};
  for (int axis = given - rank; axis < given; ++axis) {
    padded.shape.push_back(axis < 0 ? 1 : layout.shape[axis]);
    padded.strides.push_back(axis < 0 ? 0 : layout.strides[axis]);
  }
  return padded;
}

}  // namespace pto::detail
