#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "backends/sim/stream.hpp"

namespace pto::jit::sim {

/// Elements in the host's memory: of a buffer, a tensor or a register.
struct View {
  std::byte* data = nullptr;
  DType dtype = DType::INT64;
  Counts size = {1, 1};
  Counts step = {0, 0};  ///< In bytes; zero along an axis that repeats.

  [[nodiscard]] std::byte* at(std::int64_t row, std::int64_t col) const {
    return data + (row * step.rows) + (col * step.cols);
  }
  [[nodiscard]] Number number() const { return load_element(dtype, data); }
  [[nodiscard]] std::int64_t integer() const { return number().integer(); }

  [[nodiscard]] View part(const Counts& first, const Counts& extents) const {
    return {at(first.rows, first.cols), dtype, extents, step};
  }
  [[nodiscard]] View slice(Axis axis, std::int64_t first, std::int64_t count) const {
    Counts origin = {0, 0};
    Counts extents = size;
    origin[axis] = first;
    extents[axis] = count;
    return part(origin, extents);
  }
};

using Views = std::span<const View>;

/// The rectangle that an instruction's first four inputs describe.
struct Rectangle {
  Counts first, size;

  explicit Rectangle(Views in)
      : first{in[0].integer(), in[2].integer()},
        size{std::max<std::int64_t>(in[1].integer() - first.rows, 0),
             std::max<std::int64_t>(in[3].integer() - first.cols, 0)} {
    if (size.rows == 0 || size.cols == 0) first = size = {0, 0};
  }

  [[nodiscard]] View of(const View& view) const { return view.part(first, size); }
};

}  // namespace pto::jit::sim
