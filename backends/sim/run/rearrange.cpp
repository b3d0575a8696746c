#include "backends/sim/run/rearrange.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "backends/sim/run/compute.hpp"
#include "backends/sim/run/violation.hpp"
#include "jit/ir/access.hpp"

namespace pto::jit::sim {
namespace {

/// Visits each position in the window, with the element of `tile` that it stands for.
template <class Visit>
void for_each_place(const View& tile, Views in, const Visit& visit) {
  const Rectangle window{in};
  const Counts strides = {in[kStrides].integer(), in[kStrides + 1].integer()};
  const std::int64_t length = in[kRowLength].integer();
  const View& offsets = in[kOffset];
  for (std::int64_t row = window.first.rows; row < window.first.rows + window.size.rows; ++row) {
    for (std::int64_t col = window.first.cols; col < window.first.cols + window.size.cols; ++col) {
      const std::int64_t offset = load_element(offsets.dtype, offsets.at(row, col)).integer();
      if (offset == kNowhere) continue;
      const std::int64_t place = offset + (row * strides.rows) + (col * strides.cols);
      if (place < 0 || place >= tile.size.rows * length)
        throw Violation{fmt::format("out of range: element {} of a tile of [{}, {}]", place,
                                    tile.size.rows, length)};
      visit(row, col, tile.at(place / length, place % length));
    }
  }
}

struct Pair {
  float value;
  std::int32_t column;

  bool operator<(const Pair& other) const {
    if (std::isnan(value) != std::isnan(other.value)) return std::isnan(value);
    return std::islessgreater(value, other.value) ? value > other.value : column < other.column;
  }
};

}  // namespace

void gather(const View& result, Views in) {
  std::int64_t zero = 0;
  copy(result, {reinterpret_cast<std::byte*>(&zero), result.dtype});
  for_each_place(in[kPayload], in, [&](auto row, auto col, const std::byte* element) {
    std::memcpy(result.at(row, col), element, bytes_of(result.dtype));
  });
}

void scatter(const View& target, Views in) {
  for_each_place(target, in, [&](auto row, auto col, std::byte* element) {
    std::memcpy(element, in[kPayload].at(row, col), bytes_of(target.dtype));
  });
}

void sort_runs(const View& pairs, const View& source, std::int64_t count, std::int64_t run) {
  std::vector<Pair> line(pairs.size.cols);
  count = std::min(count, pairs.size.cols);
  for (std::int64_t row = 0; row < pairs.size.rows; ++row) {
    for (std::int32_t col = 0; col < pairs.size.cols; ++col) {
      line[col].column = col;
      std::memcpy(&line[col], source.at(row, col), bytes_of(source.dtype));
    }
    for (std::int64_t first = 0; first < count; first += run)
      std::sort(line.begin() + first, line.begin() + std::min(first + run, count));
    std::memcpy(pairs.at(row, 0), line.data(), line.size() * sizeof(Pair));
  }
}

void unzip(const View& values, const View& columns, const View& pairs) {
  const Counts size = {values.size.rows, std::min(values.size.cols, pairs.size.cols)};
  copy(values.part({0, 0}, size), {pairs.data, values.dtype, size, pairs.step});
  copy(columns.part({0, 0}, size),
       {pairs.data + offsetof(Pair, column), columns.dtype, size, pairs.step});
}

}  // namespace pto::jit::sim
