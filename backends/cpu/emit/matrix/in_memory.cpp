// Multiplies with the sums in memory, and the right factor where it lies. A few of its rows at a
// time are read from end to end, which is the order that memory serves fastest.
#include "backends/cpu/emit/arithmetic.hpp"
#include "backends/cpu/emit/matrix/multiplication.hpp"

namespace pto::jit::cpu {
namespace {

/// The rows of the right factor that are read side by side.
constexpr int kStreams = 8;

class StreamMultiplier {
 public:
  StreamMultiplier(Code& code, const Multiplication& product, const Panel& right)
      : code_(code), product_(product), right_(right), lanes_(product.blocking.lanes) {}

  void emit() {
    const auto& [first, end] = product_.left.window.cols;
    const Lanes rest =
        code_.CreateAdd(first, code_.round_down(code_.CreateSub(end, first), kStreams));
    code_.loop(first, rest, kStreams, [&](Lanes k) { add_rows(k, kStreams); });
    code_.loop(rest, end, 1, [&](Lanes k) { add_rows(k, 1); });
  }

 private:
  void add_rows(Lanes k, int count) {
    const Panel& left = product_.left;
    const Interval& cols = right_.window.cols;
    const Interval touched = rounded_outward(code_, cols, lanes_);
    code_.loop(left.window.rows.begin, left.window.rows.end, 1, [&](Lanes row) {
      llvm::SmallVector<Lanes> factors;
      for (int step = 0; step < count; ++step)
        factors.push_back(code_.splat(
            code_.load(left.dtype, left.address(code_, row, code_.plus(k, step))), lanes_));
      code_.loop(touched.begin, touched.end, lanes_, [&](Lanes col) {
        const Lanes is_whole =
            code_.CreateAnd(code_.CreateICmpSLE(cols.begin, col),
                            code_.CreateICmpSLE(code_.plus(col, lanes_), cols.end));
        code_.branch(
            is_whole, [&] { product_.deliver(code_, row, col, combine(factors, k, col, nullptr)); },
            [&] { product_.deliver(code_, row, col, combine(factors, k, col, mask_at(col))); });
      });
    });
  }

  Lanes mask_at(Lanes col) {
    const Lanes cols =
        code_.CreateAdd(code_.splat(col, lanes_), code_.lane_numbers(code_.getInt64Ty(), lanes_));
    const auto& [begin, end] = right_.window.cols;
    return code_.CreateAnd(code_.CreateICmpSLE(code_.splat(begin, lanes_), cols),
                           code_.CreateICmpSLT(cols, code_.splat(end, lanes_)));
  }

  /// The sum of each of `factors` times one register of its row, from row `k` on.
  Lanes combine(llvm::ArrayRef<Lanes> factors, Lanes k, Lanes col, Lanes mask) {
    llvm::Type* type = Code::vector_of(code_.memory_type(right_.dtype), lanes_);
    Lanes sum = llvm::Constant::getNullValue(factors[0]->getType());
    for (int step = 0; step < std::ssize(factors); ++step) {
      const Lanes address = right_.address(code_, code_.plus(k, step), col);
      code_.prefetch(right_.address(code_, code_.plus(k, step + kStreams), col), Cache::Second);
      Lanes elements = mask == nullptr ? code_.load(right_.dtype, address, lanes_)
                                       : code_.CreateMaskedLoad(
                                             type, address, llvm::Align(bytes_of(right_.dtype)),
                                             mask, llvm::Constant::getNullValue(type));
      if (right_.dtype != product_.unit.dtype)
        elements = emit_cast(code_, elements, right_.dtype, product_.unit.dtype);
      sum = product_.multiply_add(code_, factors[step], elements, sum);
    }
    return sum;
  }

  Code& code_;
  const Multiplication& product_;
  const Panel& right_;
  int lanes_;
};

}  // namespace

void multiply_in_memory(Code& code, const Multiplication& product, const Panel& right) {
  StreamMultiplier{code, product, right}.emit();
}

}  // namespace pto::jit::cpu
