#include "backends/sim/run/compute.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <vector>

namespace pto::jit::sim {
namespace {

template <class T>
T get(const std::byte* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <class T>
void put(std::byte* address, T value) {
  std::memcpy(address, &value, sizeof value);
}

template <class Visit>
void for_each_position(const Counts& size, const Visit& visit) {
  for (std::int64_t row = 0; row < size.rows; ++row)
    for (std::int64_t col = 0; col < size.cols; ++col) visit(row, col);
}

/// Each common pattern of steps has its own loop, which the C++ compiler can vectorise.
template <class T, class Function>
void map_rows(const View& result, const View& a, const View& b, const Function& function) {
  constexpr std::integral_constant<std::int64_t, sizeof(T)> kDense;
  constexpr std::integral_constant<std::int64_t, 0> kRepeats;
  const auto run = [&](auto result_step, auto a_step, auto b_step) {
    const std::int64_t cols = result.size.cols;
    for (std::int64_t row = 0; row < result.size.rows; ++row) {
      std::byte* to = result.at(row, 0);
      const std::byte* x = a.at(row, 0);
      const std::byte* y = b.at(row, 0);
      for (std::int64_t col = 0; col < cols; ++col)
        put<T>(to + (col * result_step),
               function(get<T>(x + (col * a_step)), get<T>(y + (col * b_step))));
    }
  };
  const std::array steps = {result.step.cols, a.step.cols, b.step.cols};
  if (steps == std::array<std::int64_t, 3>{kDense, kDense, kDense})
    run(kDense, kDense, kDense);
  else if (steps == std::array<std::int64_t, 3>{kDense, kDense, kRepeats})
    run(kDense, kDense, kRepeats);
  else if (steps == std::array<std::int64_t, 3>{kDense, kRepeats, kDense})
    run(kDense, kRepeats, kDense);
  else
    run(steps[0], steps[1], steps[2]);
}

template <class T>
void copy_as(const View& result, const View& source) {
  map_rows<T>(result, source, source, [](T value, T) { return value; });
}

void copy_bits(const View& result, const View& source) {
  for_each_position(result.size, [&](auto row, auto col) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, source.at(row, col), bytes_of(source.dtype));
    std::memcpy(result.at(row, col), &bits, bytes_of(result.dtype));
  });
}

float maximum(float a, float b) {
  const auto bits = [](float value) { return std::bit_cast<std::uint32_t>(value); };
  // The two choices differ only for zeros of opposite sign, and then the positive one survives.
  const auto larger = std::bit_cast<float>(bits(a > b ? a : b) & bits(b > a ? b : a));
  return std::isunordered(a, b) ? NAN : larger;
}

/// The FP32 operations that long rows spend their time in, without `evaluate`'s dispatch for each
/// element. False for any other.
bool map_floats(Op op, const View& result, const View& a, const View& b) {
  const auto map = [&](const auto& function) {
    map_rows<float>(result, a, b, function);
    return true;
  };
  switch (op) {
    case Op::Add: return map(std::plus{});
    case Op::Sub: return map(std::minus{});
    case Op::Mul: return map(std::multiplies{});
    case Op::Div: return map(std::divides{});
    case Op::Max: return map([](float x, float y) { return maximum(x, y); });
    case Op::Min: return map([](float x, float y) { return -maximum(-x, -y); });
    case Op::Exp: return map([](float x, float) { return std::exp(x); });
    default: return false;
  }
}

template <class T>
std::vector<T> dense_copy(const View& view, DType dtype) {
  std::vector<T> elements(view.size.rows * view.size.cols);
  constexpr std::int64_t kBytes = sizeof(T);
  copy({reinterpret_cast<std::byte*>(elements.data()),
        dtype,
        view.size,
        {view.size.cols * kBytes, kBytes}},
       view);
  return elements;
}

template <class T>
void multiply_as(const View& result, const View& left, const View& right) {
  const std::vector<T> a = dense_copy<T>(left, result.dtype);
  const std::vector<T> b = dense_copy<T>(right, result.dtype);
  const std::int64_t depth = right.size.rows;
  const std::int64_t cols = right.size.cols;
  for_each_position(left.size, [&](auto row, auto k) {
    std::byte* sums = result.at(row, 0);
    const T factor = a[(row * depth) + k];
    const T* terms = &b[k * cols];
    for (std::int64_t col = 0; col < cols; ++col, sums += sizeof(T))
      put<T>(sums, get<T>(sums) + (factor * terms[col]));
  });
}

}  // namespace

void copy(const View& result, const View& source) {
  if (result.dtype != source.dtype) {
    elementwise(Op::Cast, result, {&source, 1});
    return;
  }
  switch (bytes_of(result.dtype)) {
    case 1: copy_as<std::uint8_t>(result, source); break;
    case 2: copy_as<std::uint16_t>(result, source); break;
    case 4: copy_as<std::uint32_t>(result, source); break;
    default: copy_as<std::uint64_t>(result, source);
  }
}

void elementwise(Op op, const View& result, std::span<const View> operands) {
  if (op == Op::Bitcast) {
    copy_bits(result, operands[0]);
    return;
  }
  const DType from = operands.back().dtype;
  if (from == DType::FP32 && map_floats(op, result, operands.front(), operands.back())) return;
  for_each_position(result.size, [&](auto row, auto col) {
    std::array<Number, 3> in;
    for (std::size_t k = 0; k < operands.size(); ++k)
      in[k] = load_element(operands[k].dtype, operands[k].at(row, col));
    store_element(result.dtype, result.at(row, col),
                  evaluate_elementwise(op, from, result.dtype, in));
  });
}

void iota(Axis axis, const View& result) {
  for_each_position(result.size, [&](auto row, auto col) {
    put(result.at(row, col), static_cast<std::int32_t>(axis == Axis::Rows ? row : col));
  });
}

void reduce(Op combiner, Axis axis, const View& result, const View& tile, const View& scratch) {
  copy(scratch, tile);
  for (std::int64_t left = tile.size[axis]; left > 1; left -= left / 2) {
    const View low = scratch.slice(axis, 0, left / 2);
    elementwise(combiner, low, std::array{low, scratch.slice(axis, left - (left / 2), left / 2)});
  }
  copy(result, scratch);
}

void multiply(const View& result, const View& left, const View& right, std::int64_t depth) {
  const View a = left.slice(Axis::Cols, 0, depth);
  const View b = right.slice(Axis::Rows, 0, depth);
  // Unsigned, so that an integer sum wraps.
  if (is_float(result.dtype))
    multiply_as<float>(result, a, b);
  else
    multiply_as<std::uint32_t>(result, a, b);
}

}  // namespace pto::jit::sim
