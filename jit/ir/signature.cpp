#include "jit/ir/signature.hpp"

#include <algorithm>
#include <array>

namespace pto::jit {

Signature::Signature(std::string_view name, std::span<const detail::ParameterType> types,
                     const Site& site)
    : kernel(name) {
  for (const detail::ParameterType& type : types) {
    Parameter parameter{type.role, type.dtype, {}, 0, type.is_optional};
    for (const Extent& extent : std::span{type.extents}.first(type.rank)) {
      const Size size = find(extent).value_or(Size::named(static_cast<int>(dims.size())));
      if (size.dim == std::ssize(dims)) dims.emplace_back(extent.name.view());
      parameter.extents.push_back(size);
    }
    parameters.push_back(parameter);
  }
  if (parameters.size() > kMaxParameters || dims.size() > kMaxDims)
    fail(kernel, site, "at most {} parameters and {} named extents are supported, not {} and {}",
         kMaxParameters, kMaxDims, parameters.size(), dims.size());

  word_count = static_cast<int>(dims.size());
  for (Parameter& parameter : parameters) {
    parameter.word = word_count;
    word_count = parameter.end_word();
  }
}

std::optional<Size> Signature::find(const Extent& extent) const {
  if (!extent.is_named()) return Size{extent.size};
  const auto found = std::ranges::find(dims, extent.name.view());
  if (found == dims.end()) return std::nullopt;
  return Size::named(static_cast<int>(found - dims.begin()));
}

std::string Signature::to_string(Size size) const {
  return size.is_named() ? dims[size.dim] : std::to_string(size.number);
}

std::string Signature::to_string(std::span<const Size> sizes) const {
  std::string text;
  for (const Size size : sizes) text += (text.empty() ? "" : ", ") + to_string(size);
  return "[" + text + "]";
}

std::string Signature::to_string(const Shape& shape) const {
  return to_string(std::array{shape.rows, shape.cols});
}

std::string Signature::argument_name(int position) const {
  return position < std::ssize(names) ? std::string{names[position]}
                                      : fmt::format("argument {}", position + 1);
}

std::string Signature::word_name(int word) const {
  if (word < std::ssize(dims)) return dims[word];
  int position = 0;
  while (word >= parameters[position].end_word()) ++position;
  if (word == parameters[position].presence_word()) return fmt::format("@{}.present", position);
  const int axis = word - parameters[position].stride_word(0);
  return axis < 0 ? fmt::format("@{}", position) : fmt::format("@{}.stride{}", position, axis);
}

}  // namespace pto::jit
