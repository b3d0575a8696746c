// Where statements put tiles in tensors. No two grid iterations touch an element that one stores.
#pragma once

#include <fmt/format.h>

#include "tests/fuzz/kernels/statements.hpp"

namespace pto::fuzz {

/// Where in a tensor a tile goes, and with which options.
struct Access {
  int parameter = 0;
  bool is_permuted = false;  ///< The tensor has the last two axes the other way round.
  std::vector<Value> offsets = {};
  std::optional<Value> valid_rows = {}, valid_cols = {}, fill = {};
  Int row_step = 1, col_step = 1;

  [[nodiscard]] detail::TensorId tensor() const {
    detail::TensorId id = record::tensor_parameter(parameter);
    if (is_permuted) std::swap(id.axes[offsets.size() - 1], id.axes[offsets.size() - 2]);
    return id;
  }

  Value& offset(Axis axis) {
    return offsets.end()[axis == Axis::Rows && offsets.size() > 1 ? -2 : -1];
  }

  [[nodiscard]] std::vector<ValueId> ids(const Trace& t) const {
    std::vector<ValueId> all;
    for (const Value& offset : offsets) all.push_back(t[offset]);
    return all;
  }

  static std::optional<ValueId> id(const Trace& t, const std::optional<Value>& value) {
    return value ? std::optional{t[*value]} : std::nullopt;
  }

  [[nodiscard]] detail::TileLimits limits(const Trace& t) const {
    return {id(t, valid_rows), id(t, valid_cols), row_step, col_step};
  }

  [[nodiscard]] std::string name() const {
    const std::string plain = fmt::format("p{}", parameter + 1);
    return is_permuted
               ? fmt::format("permute<{}>({})", offsets.size() == 2 ? "1, 0" : "0, 2, 1", plain)
               : plain;
  }

  [[nodiscard]] std::string place() const {
    std::string text;
    for (const Value& offset : offsets) text += (text.empty() ? "{" : ", ") + offset.name;
    return text + "}";
  }

  [[nodiscard]] std::string options() const {
    std::string text;
    const auto add = [&](const char* option, const std::string& value) {
      text += fmt::format("{}.{} = {}", text.empty() ? ", {" : ", ", option, value);
    };
    if (valid_rows) add("valid_rows", valid_rows->name);
    if (valid_cols) add("valid_cols", valid_cols->name);
    if (fill) add("fill", fill->name);
    if (row_step != 1) add("row_step", std::to_string(row_step));
    if (col_step != 1) add("col_step", std::to_string(col_step));
    return text.empty() ? text : text + "}";
  }
};

/// One that a loop is walking, if there is one.
Track* track_for(Author& a, const Side& side, bool may_be_in_grid);
/// Sometimes shifts, limits or strides one axis of an access. False if it leaves it alone.
bool vary(Author& a, Access& access, Axis axis, const Track& track, bool may_move);

/// Gives `tensor` the dimensions of the tracks, and returns the access to their current tile.
Access add_tensor(Author& a, Parameter tensor, const Track& rows, const Track& cols);
Store add_store(Author& a, Parameter tensor, const Value& x, bool may_follow_grid = true);
Value block_index(Author& a);
Access access_to(Author& a, const Store& store);
void store(Author& a, detail::Update update, const Value& x, const Access& access);

/// `x` such that `count` additions of it, to a small number, are exact in any order.
std::optional<Value> addend(Author& a, const Value& x, Int count);

}  // namespace pto::fuzz
