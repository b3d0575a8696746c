#include "jit/ir/signature.hpp"

#include <algorithm>
#include <array>
#include <cctype>

namespace pto::jit {
namespace {

/// A name ends up in generated code, in cache keys and in messages with holes, so one that could be
/// read as anything else is quoted.
std::string as_plain_text(std::string_view name) {
  const auto is_plain = [](unsigned char c) {
    return c >= 0x80 || std::isalnum(c) != 0 || c == '_' || c == ' ';
  };
  const bool starts_like_a_name = std::isdigit(static_cast<unsigned char>(name[0])) == 0;
  if (starts_like_a_name && std::ranges::all_of(name, is_plain)) return std::string{name};
  std::string text;
  for (const unsigned char c : name)
    text += is_plain(c) ? std::string(1, static_cast<char>(c)) : fmt::format("\\x{:02x}", c);
  return '"' + text + '"';
}

}  // namespace

Signature::Signature(std::string_view name, std::span<const detail::ParameterType> types,
                     const Site& site)
    : kernel(name) {
  for (const detail::ParameterType& type : types) {
    Parameter parameter{type.role, type.dtype, {}, 0, type.is_optional};
    for (const Extent& extent : std::span{type.extents}.first(type.rank)) {
      const Size size = find(extent).value_or(Size::named(static_cast<int>(dims.size())));
      if (size.dim == std::ssize(dims)) dims.push_back(as_plain_text(extent.name.view()));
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
  const auto found = std::ranges::find(dims, as_plain_text(extent.name.view()));
  if (found == dims.end()) return std::nullopt;
  return Size::named(static_cast<int>(found - dims.begin()));
}

std::string Signature::to_string(Size size) const {
  return size.is_named() ? word_name(size.dim) : std::to_string(size.number);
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
  if (appended_dims.contains(word)) return appended_dims.at(word);
  int position = 0;
  while (word >= parameters[position].end_word()) ++position;
  if (word == parameters[position].presence_word()) return fmt::format("@{}.present", position);
  const int axis = word - parameters[position].stride_word(0);
  return axis < 0 ? fmt::format("@{}", position) : fmt::format("@{}.stride{}", position, axis);
}

}  // namespace pto::jit
