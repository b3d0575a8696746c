#include "backends/cpu/emit/matrix/multiplication.hpp"

#include <algorithm>

#include "backends/cpu/emit/arithmetic.hpp"
#include "backends/cpu/emit/matrix/instructions.hpp"
#include "backends/cpu/emit/matrix/lookahead.hpp"

namespace pto::jit::cpu {
namespace {

/// Rows a power of two apart share a set of the first cache, which has at least this many ways.
constexpr int kTallestBlock = 8;

void prefetch_for_block(Code& code, const Multiplication& product, Lanes row, Lanes col,
                        int height) {
  const Blocking& blocking = product.blocking;
  const std::int64_t strips = ceil_div(product.result.extents.cols, blocking.width());
  const Lanes strip = code.CreateUDiv(col, code.index(blocking.width()));
  if (product.next_left) {
    Panel band = product.left;
    const Lanes below = code.plus(row, height);
    band.extents.rows = blocking.rows;
    band.origin =
        code.CreateSelect(code.CreateICmpSLT(below, band.window.rows.end),
                          band.address(code, below, code.index(0)), product.next_left->origin);
    prefetch_share(code, band, strip, strips);
  }
  for (const auto& [panel, first_row, rows] : product.next_packed) {
    const Lanes band = code.CreateUDiv(code.CreateSub(row, first_row), code.index(blocking.rows));
    prefetch_share(code, panel, code.CreateAdd(code.CreateMul(band, code.index(strips)), strip),
                   std::max<std::int64_t>(rows / blocking.rows, 1) * strips);
  }
}

}  // namespace

Blocking::Blocking(const Machine& machine, const Unit& unit, std::int64_t cols)
    : lanes(machine.vector_bytes / bytes_of(unit.sum_type())) {
  const std::int64_t needed = ceil_div(cols, lanes);
  if (unit.kind == Unit::Kind::Tiles) {
    // Two tiles of each factor, and four of sums, take all eight.
    registers = needed > 1 ? 2 : 1;
    rows = 2 * kTileSide;
    return;
  }
  // A step holds a row of the right factor and a broadcast beside the sums, and one register is
  // spare. That gives 6 x 2 sums with 16 registers and 6 x 4 with 32.
  registers = static_cast<int>(ceil_div(needed, ceil_div(needed, machine.vector_registers() / 8)));
  rows = std::min((machine.vector_registers() - registers - 2) / registers, kTallestBlock);
}

void Multiplication::for_blocks(Code& code, const Interval& rows, int height,
                                llvm::function_ref<void(Lanes, Lanes)> block) const {
  const Interval cols = right.covering(code, result.window.cols);
  code.loop(rows.begin, rows.end, height, [&](Lanes row) {
    code.loop(cols.begin, cols.end, blocking.width(), [&](Lanes col) {
      if (height > 1) prefetch_for_block(code, *this, row, col, height);
      block(row, col);
    });
  });
}

Lanes Multiplication::multiply_add(Code& code, Lanes a, Lanes b, Lanes sum) const {
  if (unit.kind == Unit::Kind::DotProducts) return dot_product(code, unit.dtype, sum, a, b);
  if (!is_float(unit.dtype)) return code.CreateAdd(code.CreateMul(a, b), sum);
  return code.CreateIntrinsic(sum->getType(), llvm::Intrinsic::fmuladd, {a, b, sum});
}

// Adding the old value last hides its load, and makes a long sum more accurate.
void Multiplication::deliver(Code& code, Lanes row, Lanes col, Lanes sum) const {
  const Lanes address = result.address(code, row, col);
  if (result.dtype != unit.sum_type())
    sum = code.CreateFPToSI(sum, Code::like(sum, code.register_type(result.dtype)));
  if (!overwrites)
    sum = emit_combine(code, Op::Add, code.load(result.dtype, address, blocking.lanes), sum);
  code.store(result.dtype, address, sum);
}

}  // namespace pto::jit::cpu
