#include "backends/cpu/emit/panel.hpp"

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
        group_(to.group),
        lanes_(code.machine.vector_bytes / bytes_of(to.dtype) / group_),
        side_(kShuffleBytes / bytes_of(to.dtype) / group_) {}

  void pack() {
    const auto& [rows, cols] = from_.window;
    if (group_ == 1) {
      pack_groups(rows);
      return;
    }
    const Interval padded = rounded_outward(code_, rows, to_.row_step);
    const Interval whole = rounded_inward(rows, group_);
    clear({padded.begin, whole.begin}, to_.covering(code_, cols));
    clear({whole.end, padded.end}, to_.covering(code_, cols));
    copy_elements({rows.begin, code_.minimum(whole.begin, rows.end)}, cols);
    copy_elements({whole.end, rows.end}, cols);
    pack_groups(whole);
  }

 private:
  Interval rounded_inward(const Interval& interval, int step) {
    const Lanes begin = code_.round_up(interval.begin, step);
    return {begin, code_.maximum(code_.round_down(interval.end, step), begin)};
  }

  /// Whole registers are moved where the strides allow, and what is left one element at a time.
  void pack_groups(const Interval& rows) {
    const Interval& cols = from_.window.cols;
    const std::optional<Axis> unit = from_.unit_axis(code_);
    Interval whole = rounded_inward(cols, lanes_);
    if (!unit) whole.end = whole.begin;

    const Interval touched = to_.covering(code_, cols);
    clear(rows, {touched.begin, whole.begin});
    clear(rows, {whole.end, touched.end});
    if (cols.begin != whole.begin)
      copy_elements(rows, {cols.begin, code_.minimum(whole.begin, cols.end)});
    copy_elements(rows, {whole.end, cols.end});
    if (unit == Axis::Cols) copy_registers(rows, whole);
    if (unit == Axis::Rows) {
      const Lanes split = code_.CreateAdd(
          rows.begin, code_.round_down(code_.CreateSub(rows.end, rows.begin), side_ * group_));
      transpose_registers({rows.begin, split}, whole);
      copy_elements({split, rows.end}, whole);
    }
  }

  void for_each(const Interval& rows, const Interval& cols, PerAxis<int> steps,
                llvm::function_ref<void(Lanes, Lanes)> body) {
    const Lanes has_cols = code_.CreateICmpSLT(cols.begin, cols.end);
    if (cols.begin == cols.end || has_cols == code_.getFalse()) return;
    const Lanes end = code_.CreateSelect(has_cols, rows.end, rows.begin);
    code_.loop(rows.begin, end, steps.rows, [&](Lanes row) {
      code_.loop(cols.begin, cols.end, steps.cols, [&](Lanes col) { body(row, col); });
    });
  }

  Lanes converted(Lanes elements) {
    return from_.dtype == to_.dtype ? elements : emit_cast(code_, elements, from_.dtype, to_.dtype);
  }

  Lanes joined(llvm::ArrayRef<Lanes> parts) {
    return parts.size() > 1 ? llvm::concatenateVectors(code_, parts) : parts[0];
  }

  void put(Lanes row, Lanes col, Lanes elements) {
    if (to_.is_flipped) elements = code_.CreateXor(elements, 0x80);
    code_.store(to_.dtype, to_.address(code_, row, col), elements);
  }

  void clear(const Interval& rows, const Interval& cols) {
    for_each(rows, cols, {group_, lanes_}, [&](Lanes row, Lanes col) {
      put(row, col, code_.splat(code_.constant(to_.dtype, {}), lanes_ * group_));
    });
  }

  void copy_elements(const Interval& rows, const Interval& cols) {
    for_each(rows, cols, {1, 1}, [&](Lanes row, Lanes col) {
      put(row, col, converted(code_.load(from_.dtype, from_.address(code_, row, col))));
    });
  }

  void copy_registers(const Interval& rows, const Interval& cols) {
    for_each(rows, cols, {group_, lanes_}, [&](Lanes row, Lanes col) {
      llvm::SmallVector<Lanes> lines;
      for (int k = 0; k < group_; ++k) {
        code_.prefetch(from_.address(code_, code_.plus(row, k + kRowsAhead), col), Cache::First);
        lines.push_back(
            code_.load(from_.dtype, from_.address(code_, code_.plus(row, k), col), lanes_));
      }
      put(row, col,
          code_.CreateShuffleVector(converted(joined(lines)),
                                    llvm::createInterleaveMask(lanes_, group_)));
    });
  }

  /// Loads put each square of `side_` groups in its own part of `side_` registers, so shuffles
  /// within those parts finish the transposition.
  void transpose_registers(const Interval& rows, const Interval& cols) {
    code_.loop(cols.begin, cols.end, lanes_, [&](Lanes col) {
      code_.loop(rows.begin, rows.end, side_ * group_, [&](Lanes row) {
        const Lanes corner = from_.address(code_, row, col);
        llvm::SmallVector<Lanes> registers;
        for (int k = 0; k < side_; ++k) {
          llvm::SmallVector<Lanes> parts;
          for (int lane = k; lane < lanes_; lane += side_) {
            const Lanes offset = code_.CreateMul(from_.strides.cols, code_.index(lane));
            parts.push_back(code_.load(from_.dtype, code_.address(from_.dtype, corner, offset),
                                       side_ * group_));
          }
          registers.push_back(converted(joined(parts)));
        }
        for (int round = 1; round < side_; round *= 2) registers = riffled(registers);
        for (int k = 0; k < side_; ++k) put(code_.plus(row, k * group_), col, registers[k]);
      });
    });
  }

  /// A perfect shuffle of each square's groups. One for each bit of `side_` transposes it.
  llvm::SmallVector<Lanes> riffled(llvm::ArrayRef<Lanes> registers) {
    llvm::SmallVector<Lanes> result;
    for (int k = 0; k < side_; ++k) {
      llvm::SmallVector<int> chosen;
      for (int lane = 0; lane < lanes_; ++lane)
        chosen.push_back((lane % 2 * lanes_) + (lane / side_ * side_) + (k % 2 * side_ / 2) +
                         (lane % side_ / 2));
      llvm::SmallVector<int> elements;
      llvm::narrowShuffleMaskElts(group_, chosen, elements);
      result.push_back(
          code_.CreateShuffleVector(registers[k / 2], registers[(k + side_) / 2], elements));
    }
    return result;
  }

  Code& code_;
  const Panel& from_;
  const Strips& to_;
  int group_;
  // These two count groups.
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

Interval rounded_outward(Code& code, const Interval& interval, std::int64_t step) {
  if (step == 1) return interval;
  return {code.round_down(interval.begin, step), code.round_up(interval.end, step)};
}

Lanes Strips::address(Code& code, Lanes row, Lanes col) const {
  const Lanes first = code.round_down(col, width);
  Lanes in_row = code.CreateAdd(code.CreateMul(first, code.index(rows / group)), col);
  if (group > 1) {
    in_row = code.CreateAdd(code.CreateMul(in_row, code.index(group)),
                            code.CreateURem(row, code.index(group)));
    row = code.round_down(row, group);
  }
  return code.address(dtype, code.address(dtype, origin, code.CreateMul(row, code.index(width))),
                      in_row);
}

void pack(Code& code, const Panel& from, const Strips& to) { Packer{code, from, to}.pack(); }

}  // namespace pto::jit::cpu
