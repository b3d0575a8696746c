// Multiplies with the sums in memory, and the right factor where it lies. A few of its rows at a
// time are read from end to end, which is the order that memory serves fastest.
#include "backends/cpu/emit/arithmetic.hpp"
#include "backends/cpu/emit/matrix/multiplication.hpp"

namespace pto::jit::cpu {
namespace {

/// The rows of the right factor that are read side by side.
constexpr int kStreams = 8;
/// The registers that are taken from each at a time.
constexpr int kParts = 2;
/// The hardware fetches ahead in a row once it has seen its start, and does best left alone then.
constexpr int kLeadingLines = 4;

class StreamMultiplier {
 public:
  StreamMultiplier(Code& code, const Multiplication& product, const Panel& right, Lanes height)
      : code_(code),
        product_(product),
        right_(right),
        height_(height),
        lanes_(product.blocking.lanes) {}

  void emit() {
    const auto& [first, end] = product_.left.window.cols;
    const Lanes rest =
        code_.CreateAdd(first, code_.round_down(code_.CreateSub(end, first), kStreams));
    code_.loop(first, rest, kStreams, [&](Lanes k) { add_rows(k, kStreams); });
    code_.loop(rest, end, 1, [&](Lanes k) { add_rows(k, 1); });
  }

 private:
  void add_rows(Lanes k, int count) {
    const Interval& cols = right_.window.cols;
    for (int step = 0; step < count; ++step) prefetch_start(code_.plus(k, step + kStreams));
    const Interval touched = rounded_outward(code_, cols, kParts * lanes_);
    code_.loop(touched.begin, touched.end, kParts * lanes_, [&](Lanes col) {
      const Lanes is_whole =
          code_.CreateAnd(code_.CreateICmpSLE(cols.begin, col),
                          code_.CreateICmpSLE(code_.plus(col, kParts * lanes_), cols.end));
      code_.branch(
          is_whole, [&] { add_block(k, count, col, false); },
          [&] { add_block(k, count, col, true); });
    });
  }

  void prefetch_start(Lanes k) {
    const Lanes start = right_.address(code_, k, right_.window.cols.begin);
    for (int line = 0; line < kLeadingLines; ++line)
      code_.prefetch(code_.address(DType::INT8, start, code_.index(line * kCacheLine)),
                     Cache::First);
  }

  void add_block(Lanes k, int count, Lanes col, bool is_ragged) {
    llvm::SmallVector<Lanes> block;
    for (int step = 0; step < count; ++step)
      for (int part = 0; part < kParts; ++part)
        block.push_back(load(code_.plus(k, step), code_.plus(col, part * lanes_), is_ragged));
    const Panel& left = product_.left;
    code_.loop(code_.index(0), height_, 1, [&](Lanes below_first) {
      const Lanes row = code_.CreateAdd(left.window.rows.begin, below_first);
      llvm::SmallVector<Lanes> sums(kParts, llvm::Constant::getNullValue(block[0]->getType()));
      for (int step = 0; step < count; ++step) {
        const Lanes factor = code_.splat(
            code_.load(left.dtype, left.address(code_, row, code_.plus(k, step))), lanes_);
        for (int part = 0; part < kParts; ++part)
          sums[part] =
              product_.multiply_add(code_, factor, block[(step * kParts) + part], sums[part]);
      }
      for (int part = 0; part < kParts; ++part)
        product_.deliver(code_, row, code_.plus(col, part * lanes_), sums[part]);
    });
  }

  Lanes load(Lanes k, Lanes col, bool is_ragged) {
    const DType dtype = right_.dtype;
    const Lanes address = right_.address(code_, k, col);
    llvm::Type* type = Code::vector_of(code_.memory_type(dtype), lanes_);
    const Lanes elements =
        is_ragged ? code_.CreateMaskedLoad(type, address, llvm::Align(bytes_of(dtype)),
                                           mask_at(col), llvm::Constant::getNullValue(type))
                  : code_.load(dtype, address, lanes_);
    return dtype == product_.unit.dtype ? elements
                                        : emit_cast(code_, elements, dtype, product_.unit.dtype);
  }

  Lanes mask_at(Lanes col) {
    const Lanes cols =
        code_.CreateAdd(code_.splat(col, lanes_), code_.lane_numbers(code_.getInt64Ty(), lanes_));
    const auto& [begin, end] = right_.window.cols;
    return code_.CreateAnd(code_.CreateICmpSLE(code_.splat(begin, lanes_), cols),
                           code_.CreateICmpSLT(cols, code_.splat(end, lanes_)));
  }

  Code& code_;
  const Multiplication& product_;
  const Panel& right_;
  Lanes height_;
  int lanes_;
};

}  // namespace

void multiply_in_memory(Code& code, const Multiplication& product, const Panel& right) {
  const Lanes height = code.CreateSub(product.left.window.rows.end, product.left.window.rows.begin);
  // With no loop over the rows, nothing of the right factor has to wait in a register.
  code.branch(
      code.CreateICmpEQ(height, code.index(1)),
      [&] { StreamMultiplier{code, product, right, code.index(1)}.emit(); },
      [&] { StreamMultiplier{code, product, right, height}.emit(); });
}

}  // namespace pto::jit::cpu
