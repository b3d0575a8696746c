// Multiplies with a block's sums in vector registers.
#include "backends/cpu/emit/matrix/multiplication.hpp"

namespace pto::jit::cpu {
namespace {

/// The lowest block that still has enough sums to hide the latency of a multiply-add.
constexpr int kShortBlock = 4;
constexpr int kUnrolledSteps = 4;

class Multiplier {
 public:
  Multiplier(Code& code, const Multiplication& product)
      : code_(code),
        product_(product),
        blocking_(product.blocking),
        dtype_(product.right.dtype),
        rows_(product.left.window.rows),
        depth_(product.left.window.cols) {}

  void emit() {
    if (product_.unit.flips_left()) find_shifts();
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
  using Sums = llvm::SmallVector<llvm::AllocaInst*>;

  void emit_bands(const Interval& rows, int height) {
    product_.for_blocks(code_, rows, height,
                        [&](Lanes row, Lanes col) { emit_block(row, col, height); });
  }

  /// What flipping the left factor adds to each column: the product of a flipped row of zeros.
  void find_shifts() {
    const Lanes flipped = code_.splat(code_.getInt32(0x80808080), blocking_.lanes);
    product_.for_blocks(code_, {code_.index(0), code_.index(1)}, 1, [&](Lanes /*row*/, Lanes col) {
      const Sums sums = zero_sums(1);
      const auto col_of = [&](int part) { return code_.plus(col, part * blocking_.lanes); };
      code_.loop(depth_.begin, depth_.end, 1, [&](Lanes k) {
        for (int part = 0; part < blocking_.registers; ++part)
          add_product(
              flipped,
              code_.load(dtype_, product_.right.address(code_, k, col_of(part)), blocking_.lanes),
              sums[part]);
      });
      for (int part = 0; part < blocking_.registers; ++part)
        code_.store(dtype_, shift_of(col_of(part)), code_.read(sums[part]));
    });
  }

  /// In the spare row of its strip.
  Lanes shift_of(Lanes col) {
    return product_.right.address(code_, code_.index(product_.right.rows), col);
  }

  Sums zero_sums(int height) {
    const Lanes zero = code_.splat(code_.constant(dtype_, {}), blocking_.lanes);
    Sums sums;
    for (int k = 0; k < height * blocking_.registers; ++k)
      code_.CreateStore(zero, sums.emplace_back(code_.local(zero->getType())));
    return sums;
  }

  void emit_block(Lanes row, Lanes col, int height) {
    const Sums sums = zero_sums(height);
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

    for (int k = 0; k < std::ssize(sums); ++k) {
      const Lanes first = code_.plus(col, k % blocking_.registers * blocking_.lanes);
      Lanes sum = code_.read(sums[k]);
      if (product_.unit.flips_left())
        sum = code_.CreateSub(sum, code_.load(dtype_, shift_of(first), blocking_.lanes));
      product_.deliver(code_, code_.plus(row, k / blocking_.registers), first, sum);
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
    // Volatile, or LLVM gathers the loads of several steps, and spills a sum to make room for them.
    for (int part = 0; part < blocking_.registers; ++part)
      row.push_back(code_.CreateAlignedLoad(
          sums[0]->getAllocatedType(),
          advanced(right, code_.index((step * blocking_.width()) + (part * blocking_.lanes))),
          llvm::Align(bytes_of(dtype_)), /*isVolatile=*/true));

    for (; !sums.empty(); sums = sums.drop_front(row.size())) {
      const Lanes factor = code_.splat(
          code_.load(dtype_, advanced(advanced(left, k), code_.index(step))), blocking_.lanes);
      for (std::size_t part = 0; part < row.size(); ++part)
        add_product(factor, row[part], sums[part]);
      left = advanced(left, product_.left.strides.rows);
    }
  }

  void add_product(Lanes a, Lanes b, llvm::AllocaInst* sum) {
    code_.CreateStore(product_.multiply_add(code_, a, b, code_.read(sum)), sum);
  }

  Code& code_;
  const Multiplication& product_;
  Blocking blocking_;
  DType dtype_;
  Interval rows_;
  Interval depth_;
};

}  // namespace

void multiply_in_registers(Code& code, const Multiplication& product) {
  Multiplier{code, product}.emit();
}

}  // namespace pto::jit::cpu
