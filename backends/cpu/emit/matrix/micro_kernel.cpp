#include "backends/cpu/emit/matrix/micro_kernel.hpp"

#include <algorithm>

#include "backends/cpu/emit/arithmetic.hpp"
#include "backends/cpu/emit/matrix/lookahead.hpp"

namespace pto::jit::cpu {
namespace {

/// The lowest block that still has enough sums to hide the latency of a multiply-add.
constexpr int kShortBlock = 4;
/// Rows a power of two apart share a set of the first cache, which has at least this many ways.
constexpr int kTallestBlock = 8;
constexpr int kUnrolledSteps = 4;

class Multiplier {
 public:
  Multiplier(Code& code, const Multiplication& product)
      : code_(code),
        product_(product),
        blocking_(product.blocking),
        dtype_(product.right.dtype),
        rows_(product.left.window.rows),
        depth_(product.left.window.cols),
        cols_(product.right.covering(code, product.result.window.cols)),
        strips_(ceil_div(product.result.extents.cols, blocking_.width())) {}

  void emit() {
    // Two short blocks take less time than a tall one and two or three single rows.
    const Lanes count = code_.CreateSub(rows_.end, rows_.begin);
    Lanes in_tall = code_.round_down(count, blocking_.rows);
    if (blocking_.rows % kShortBlock != 0) {
      const Lanes is_awkward = code_.CreateICmpULT(code_.plus(code_.CreateSub(count, in_tall), -2),
                                                   code_.index(kShortBlock - 2));
      in_tall = code_.CreateSelect(
          is_awkward, code_.maximum(code_.plus(in_tall, -blocking_.rows), code_.index(0)), in_tall);
    }
    const Lanes first_short = code_.CreateAdd(rows_.begin, in_tall);
    const Lanes first_single = code_.CreateAdd(
        first_short, code_.round_down(code_.CreateSub(count, in_tall), kShortBlock));
    emit_bands({rows_.begin, first_short}, blocking_.rows);
    emit_bands({first_short, first_single}, kShortBlock);
    emit_bands({first_single, rows_.end}, 1);
  }

 private:
  void emit_bands(const Interval& rows, int height) {
    code_.loop(rows.begin, rows.end, height, [&](Lanes row) {
      code_.loop(cols_.begin, cols_.end, blocking_.width(), [&](Lanes col) {
        if (height > 1) prefetch(row, col, height);
        emit_block(row, col, height);
      });
    });
  }

  void prefetch(Lanes row, Lanes col, int height) {
    const Lanes strip = code_.CreateUDiv(col, code_.index(blocking_.width()));
    if (product_.next_left) {
      Panel band = product_.left;
      const Lanes below = code_.plus(row, height);
      band.extents.rows = blocking_.rows;
      band.origin = code_.CreateSelect(code_.CreateICmpSLT(below, rows_.end),
                                       band.address(code_, below, code_.index(0)),
                                       product_.next_left->origin);
      prefetch_share(code_, band, strip, strips_);
    }
    const std::int64_t bands =
        std::max<std::int64_t>(product_.left.extents.rows / blocking_.rows, 1);
    const Lanes band = code_.CreateUDiv(row, code_.index(blocking_.rows));
    const Lanes block = code_.CreateAdd(code_.CreateMul(band, code_.index(strips_)), strip);
    for (const Panel& panel : product_.next_packed)
      prefetch_share(code_, panel, block, bands * strips_);
  }

  void emit_block(Lanes row, Lanes col, int height) {
    const Lanes zero = code_.splat(code_.constant(dtype_, {}), blocking_.lanes);
    llvm::SmallVector<llvm::AllocaInst*> sums;
    for (int k = 0; k < height * blocking_.registers; ++k)
      code_.CreateStore(zero, sums.emplace_back(code_.local(zero->getType())));

    const Lanes left = product_.left.address(code_, row, code_.index(0));
    const Lanes right = product_.right.address(code_, code_.index(0), col);
    Lanes rest = depth_.begin;
    if (height == blocking_.rows) {
      rest = code_.CreateAdd(
          rest, code_.round_down(code_.CreateSub(depth_.end, depth_.begin), kUnrolledSteps));
      code_.loop(depth_.begin, rest, kUnrolledSteps, [&](Lanes k) {
        for (int step = 0; step < kUnrolledSteps; ++step) emit_step(left, right, k, step, sums);
      });
    }
    code_.loop(rest, depth_.end, 1, [&](Lanes k) { emit_step(left, right, k, 0, sums); });

    for (int k = 0; llvm::AllocaInst * sum : sums) {
      deliver(code_.plus(row, k / blocking_.registers),
              code_.plus(col, k % blocking_.registers * blocking_.lanes), code_.read(sum));
      ++k;
    }
  }

  /// Adds the outer product of column and row number `k + step`.
  void emit_step(Lanes left, Lanes right, Lanes k, int step,
                 llvm::ArrayRef<llvm::AllocaInst*> sums) {
    const auto advanced = [&](Lanes pointer, Lanes elements) {
      return code_.address(dtype_, pointer, elements);
    };
    right = advanced(right, code_.CreateMul(k, code_.index(blocking_.width())));
    llvm::SmallVector<Lanes> row;
    for (int part = 0; part < blocking_.registers; ++part)
      row.push_back(code_.load(
          dtype_,
          advanced(right, code_.index((step * blocking_.width()) + (part * blocking_.lanes))),
          blocking_.lanes));

    for (; !sums.empty(); sums = sums.drop_front(row.size())) {
      const Lanes factor = code_.splat(
          code_.load(dtype_, advanced(advanced(left, k), code_.index(step))), blocking_.lanes);
      for (std::size_t part = 0; part < row.size(); ++part)
        code_.CreateStore(multiply_add(factor, row[part], code_.read(sums[part])), sums[part]);
      left = advanced(left, product_.left.strides.rows);
    }
  }

  Lanes multiply_add(Lanes a, Lanes b, Lanes sum) {
    if (!is_float(dtype_)) return code_.CreateAdd(code_.CreateMul(a, b), sum);
    return code_.CreateIntrinsic(sum->getType(), llvm::Intrinsic::fmuladd, {a, b, sum});
  }

  /// Adding the old value last hides its load, and makes a long sum more accurate.
  void deliver(Lanes row, Lanes col, Lanes sum) {
    const DType dtype = product_.result.dtype;
    const Lanes address = product_.result.address(code_, row, col);
    if (dtype != dtype_) sum = code_.CreateFPToSI(sum, Code::like(sum, code_.register_type(dtype)));
    if (!product_.overwrites)
      sum = emit_combine(code_, Op::Add, code_.load(dtype, address, blocking_.lanes), sum);
    code_.store(dtype, address, sum);
  }

  Code& code_;
  const Multiplication& product_;
  Blocking blocking_;
  DType dtype_;
  Interval rows_;
  Interval depth_;
  Interval cols_;
  std::int64_t strips_;
};

}  // namespace

// A step holds a row of the right factor and a broadcast beside the sums, and one register is
// spare. That gives 6 x 2 sums with 16 registers and 6 x 4 with 32.
Blocking::Blocking(const Machine& machine, DType dtype, std::int64_t cols)
    : lanes(machine.vector_bytes / bytes_of(dtype)) {
  const std::int64_t needed = ceil_div(cols, lanes);
  registers = static_cast<int>(ceil_div(needed, ceil_div(needed, machine.vector_registers() / 8)));
  rows = std::min((machine.vector_registers() - registers - 2) / registers, kTallestBlock);
}

void multiply(Code& code, const Multiplication& product) { Multiplier{code, product}.emit(); }

}  // namespace pto::jit::cpu
