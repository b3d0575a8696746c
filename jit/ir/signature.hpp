// A kernel's parameters, and how a launch lays their values out as an array of 64-bit words:
// first each named extent, then each parameter (a scalar's bits, or a pointer, its strides and, if
// it is optional, whether it is present).
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "jit/ir/type.hpp"

namespace pto::jit {

inline constexpr int kMaxParameters = 48;
inline constexpr int kMaxDims = 32;
/// What the compiler may append, for the stages of a kernel: totals, and a copy of each input.
inline constexpr int kMaxAppendedWords = 128 + (kMaxParameters * (1 + detail::kMaxRank));
inline constexpr int kMaxWords =
    kMaxDims + (kMaxParameters * (2 + detail::kMaxRank)) + kMaxAppendedWords;

struct Parameter {
  Role role = Role::Scalar;
  DType dtype = DType::FP32;
  std::vector<Size> extents;
  int word = 0;
  bool is_optional = false;
  bool is_appended = false;  ///< By the compiler.

  [[nodiscard]] bool is_tensor() const { return role != Role::Scalar; }
  [[nodiscard]] bool is_output() const { return role == Role::Out || role == Role::InOut; }
  [[nodiscard]] int rank() const { return static_cast<int>(extents.size()); }
  [[nodiscard]] int stride_word(int axis) const { return word + 1 + axis; }
  [[nodiscard]] int presence_word() const { return stride_word(rank()); }
  [[nodiscard]] int end_word() const { return presence_word() + (is_optional ? 1 : 0); }
};

struct Signature {
  std::string kernel;
  std::vector<std::string> dims;             ///< Quoted and escaped, unless they are plain words.
  std::map<int, std::string> appended_dims;  ///< The compiler's own, by their words.
  std::vector<Parameter> parameters;
  int word_count = 0;
  /// What the library's functions call the first few parameters. A user's kernel has none.
  std::vector<std::string_view> names;

  Signature(std::string_view name, std::span<const detail::ParameterType> types, const Site& site);

  /// Nothing for a name that no parameter binds.
  [[nodiscard]] std::optional<Size> find(const Extent& extent) const;
  [[nodiscard]] std::string to_string(Size size) const;
  [[nodiscard]] std::string to_string(std::span<const Size> sizes) const;
  [[nodiscard]] std::string to_string(const Shape& shape) const;
  [[nodiscard]] std::string word_name(int word) const;
  /// As errors call it, such as "argument 2".
  [[nodiscard]] std::string argument_name(int position) const;
};

inline std::int64_t value_of(Size size, const std::int64_t* words) {
  return size.is_named() ? words[size.dim] : size.number;
}

}  // namespace pto::jit
