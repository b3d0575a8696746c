#include "backends/cpu/emit/matrix/panel.hpp"

#include <llvm/Analysis/VectorUtils.h>

#include "backends/cpu/emit/arithmetic.hpp"

namespace pto::jit::cpu {
namespace {

/// Shuffles are cheapest when no element leaves its part of a register, which is this long.
constexpr int kShuffleBytes = 16;
/// The hardware does not fetch ahead from one row to the next when they are pages apart.
constexpr int kRowsAhead = 4;

class Packer {
 public:
  Packer(Code& code, const Panel& from, const Strips& to)
      : code_(code),
        from_(from),
        to_(to),
        lanes_(code.machine.vector_bytes / bytes_of(to.dtype)),
        side_(kShuffleBytes / bytes_of(to.dtype)) {}

  /// Whole registers are moved where the strides allow, and what is left one element at a time.
  void pack() {
    const auto& [rows, cols] = from_.window;
    const std::optional<Axis> unit = from_.unit_axis(code_);
    Interval whole{code_.round_up(cols.begin, lanes_), nullptr};
    whole.end = unit ? code_.maximum(code_.round_down(cols.end, lanes_), whole.begin) : whole.begin;

    const Interval touched = to_.covering(code_, cols);
    clear(rows, {touched.begin, whole.begin});
    clear(rows, {whole.end, touched.end});
    if (cols.begin != whole.begin)
      copy_elements(rows, {cols.begin, code_.minimum(whole.begin, cols.end)});
    copy_elements(rows, {whole.end, cols.end});
    if (unit == Axis::Cols) copy_registers(rows, whole);
    if (unit == Axis::Rows) {
      const Lanes split = code_.CreateAdd(
          rows.begin, code_.round_down(code_.CreateSub(rows.end, rows.begin), side_));
      transpose_registers({rows.begin, split}, whole);
      copy_elements({split, rows.end}, whole);
    }
  }

 private:
  void for_each(const Interval& rows, const Interval& cols, int col_step,
                llvm::function_ref<void(Lanes, Lanes)> body) {
    const Lanes has_cols = code_.CreateICmpSLT(cols.begin, cols.end);
    if (cols.begin == cols.end || has_cols == code_.getFalse()) return;
    code_.loop(rows.begin, code_.CreateSelect(has_cols, rows.end, rows.begin), 1, [&](Lanes row) {
      code_.loop(cols.begin, cols.end, col_step, [&](Lanes col) { body(row, col); });
    });
  }

  Lanes converted(Lanes elements) {
    return from_.dtype == to_.dtype ? elements : emit_cast(code_, elements, from_.dtype, to_.dtype);
  }

  void put(Lanes row, Lanes col, Lanes elements) {
    code_.store(to_.dtype, to_.address(code_, row, col), elements);
  }

  void clear(const Interval& rows, const Interval& cols) {
    for_each(rows, cols, lanes_, [&](Lanes row, Lanes col) {
      put(row, col, code_.splat(code_.constant(to_.dtype, {}), lanes_));
    });
  }

  void copy_elements(const Interval& rows, const Interval& cols) {
    for_each(rows, cols, 1, [&](Lanes row, Lanes col) {
      put(row, col, converted(code_.load(from_.dtype, from_.address(code_, row, col))));
    });
  }

  void copy_registers(const Interval& rows, const Interval& cols) {
    for_each(rows, cols, lanes_, [&](Lanes row, Lanes col) {
      code_.prefetch(from_.address(code_, code_.plus(row, kRowsAhead), col), Cache::First);
      put(row, col, converted(code_.load(from_.dtype, from_.address(code_, row, col), lanes_)));
    });
  }

  /// Loads put each square of `side_` elements in its own part of `side_` registers, so shuffles
  /// within those parts finish the transposition.
  void transpose_registers(const Interval& rows, const Interval& cols) {
    code_.loop(cols.begin, cols.end, lanes_, [&](Lanes col) {
      code_.loop(rows.begin, rows.end, side_, [&](Lanes row) {
        const Lanes corner = from_.address(code_, row, col);
        llvm::SmallVector<Lanes> registers;
        for (int k = 0; k < side_; ++k) {
          llvm::SmallVector<Lanes> parts;
          for (int lane = k; lane < lanes_; lane += side_) {
            const Lanes offset = code_.CreateMul(from_.strides.cols, code_.index(lane));
            parts.push_back(
                code_.load(from_.dtype, code_.address(from_.dtype, corner, offset), side_));
          }
          registers.push_back(
              converted(parts.size() > 1 ? llvm::concatenateVectors(code_, parts) : parts[0]));
        }
        for (int round = 1; round < side_; round *= 2) registers = riffled(registers);
        for (int k = 0; k < side_; ++k) put(code_.plus(row, k), col, registers[k]);
      });
    });
  }

  /// A perfect shuffle of each square's elements. One for each bit of `side_` transposes it.
  llvm::SmallVector<Lanes> riffled(llvm::ArrayRef<Lanes> registers) {
    llvm::SmallVector<Lanes> result;
    for (int k = 0; k < side_; ++k) {
      llvm::SmallVector<int> chosen;
      for (int lane = 0; lane < lanes_; ++lane)
        chosen.push_back((lane % 2 * lanes_) + (lane / side_ * side_) + (k % 2 * side_ / 2) +
                         (lane % side_ / 2));
      result.push_back(
          code_.CreateShuffleVector(registers[k / 2], registers[(k + side_) / 2], chosen));
    }
    return result;
  }

  Code& code_;
  const Panel& from_;
  const Strips& to_;
  int lanes_;
  int side_;
};

}  // namespace

Lanes Panel::address(Code& code, Lanes row, Lanes col) const {
  return code.address(dtype, code.address(dtype, origin, code.CreateMul(row, strides.rows)),
                      code.CreateMul(col, strides.cols));
}

std::optional<Axis> Panel::unit_axis(Code& code) const {
  for (const Axis axis : {Axis::Cols, Axis::Rows})
    if (strides[axis] == code.index(1)) return axis;
  return std::nullopt;
}

Lanes Strips::address(Code& code, Lanes row, Lanes col) const {
  const Lanes first = code.round_down(col, width);
  const Lanes in_row = code.CreateAdd(code.CreateMul(first, code.index(rows)), col);
  return code.address(dtype, code.address(dtype, origin, code.CreateMul(row, code.index(width))),
                      in_row);
}

Interval Strips::covering(Code& code, const Interval& cols) const {
  return {code.round_down(cols.begin, width), code.round_up(cols.end, width)};
}

void pack(Code& code, const Panel& from, const Strips& to) { Packer{code, from, to}.pack(); }

}  // namespace pto::jit::cpu
