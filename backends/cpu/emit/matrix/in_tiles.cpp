// Multiplies with a block's sums in AMX tiles.
#include "backends/cpu/emit/matrix/instructions.hpp"
#include "backends/cpu/emit/matrix/multiplication.hpp"

namespace pto::jit::cpu {
namespace {

// The tiles before these hold sums.
constexpr int kLeftTiles = 4;
constexpr int kRightTiles = 6;

class TileMultiplier {
 public:
  TileMultiplier(Code& code, const Multiplication& product)
      : code_(code), product_(product), across_(product.blocking.registers) {}

  void emit() {
    const auto& [first, end] = product_.left.window.rows;
    const int height = product_.blocking.rows;
    const Lanes rest =
        code_.CreateAdd(first, code_.round_down(code_.CreateSub(end, first), height));
    product_.for_blocks(code_, {first, rest}, height,
                        [&](Lanes row, Lanes col) { emit_whole_block(row, col); });
    product_.for_blocks(code_, {rest, end}, kTileSide,
                        [&](Lanes row, Lanes col) { emit_last_block(row, col); });
  }

 private:
  void emit_whole_block(Lanes row, Lanes col) {
    const int down = product_.blocking.rows / kTileSide;
    const auto place_of = [&](int tile) {
      return product_.result.address(code_, code_.plus(row, tile / across_ * kTileSide),
                                     code_.plus(col, tile % across_ * kTileSide));
    };
    const Lanes pitch = product_.result.strides.rows;
    for (int tile = 0; tile < down * across_; ++tile)
      if (product_.overwrites)
        clear_tile(code_, tile);
      else
        stream_tile(code_, tile, place_of(tile), pitch);
    add_products(row, col, down);
    for (int tile = 0; tile < down * across_; ++tile)
      store_tile(code_, tile, place_of(tile), pitch);
  }

  /// A tile may reach past the window, so only some rows of its sums go on to the result.
  void emit_last_block(Lanes row, Lanes col) {
    for (int tile = 0; tile < across_; ++tile) clear_tile(code_, tile);
    add_products(row, col, 1);
    const DType dtype = product_.unit.sum_type();
    const Lanes sums = code_.local(
        llvm::ArrayType::get(Code::vector_of(code_.register_type(dtype), kTileSide), kTileSide));
    const Lanes words = code_.CreateMul(
        code_.minimum(code_.CreateSub(product_.left.window.rows.end, row), code_.index(kTileSide)),
        code_.index(kTileSide));
    for (int tile = 0; tile < across_; ++tile) {
      store_tile(code_, tile, sums, code_.index(kTileSide));
      code_.loop(code_.index(0), words, kTileSide, [&](Lanes word) {
        product_.deliver(code_,
                         code_.CreateAdd(row, code_.CreateUDiv(word, code_.index(kTileSide))),
                         code_.plus(col, tile * kTileSide),
                         code_.load(dtype, code_.address(dtype, sums, word), kTileSide));
      });
    }
  }

  /// Each tile of a factor is loaded just before its first use.
  void add_products(Lanes row, Lanes col, int down) {
    const Panel& left = product_.left;
    const Strips& right = product_.right;
    code_.loop(left.window.cols.begin, left.window.cols.end, kTileSide, [&](Lanes k) {
      for (int i = 0; i < down; ++i) {
        load_tile(code_, kLeftTiles + i, left.address(code_, code_.plus(row, i * kTileSide), k),
                  left.strides.rows);
        for (int j = 0; j < across_; ++j) {
          if (i == 0)
            stream_tile(code_, kRightTiles + j,
                        right.address(code_, k, code_.plus(col, j * kTileSide)),
                        code_.index(right.width));
          multiply_tiles(code_, product_.unit.dtype, (i * across_) + j, kLeftTiles + i,
                         kRightTiles + j);
        }
      }
    });
  }

  Code& code_;
  const Multiplication& product_;
  int across_;
};

}  // namespace

void multiply_in_tiles(Code& code, const Multiplication& product) {
  TileMultiplier{code, product}.emit();
}

}  // namespace pto::jit::cpu
