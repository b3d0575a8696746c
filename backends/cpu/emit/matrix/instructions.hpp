// The x86 instructions for products of narrow factors.
#pragma once

#include "backends/cpu/emit/code.hpp"

namespace pto::jit::cpu {

/// Adds to each lane of `sum` the products of the elements in that lane of `left` and `right`.
/// `dtype` is the right factor's, and if it is a byte the left one's has the other signedness.
Lanes dot_product(Code& code, DType dtype, Lanes sum, Lanes left, Lanes right);

/// AMX's registers, each of `kTileSide` rows of as many 32-bit words.
inline constexpr int kTileRegisters = 8;

/// Tiles belong to a thread, so a function sets them up for itself, and gives them back wherever
/// it returns. `body` emits the rest of that function.
void with_tiles(Code& code, llvm::function_ref<void()> body);

/// `pitch` is the words from one row to the next.
void load_tile(Code& code, int tile, Lanes address, Lanes pitch);
/// For a tile that should not push others out of the first cache.
void stream_tile(Code& code, int tile, Lanes address, Lanes pitch);
void store_tile(Code& code, int tile, Lanes address, Lanes pitch);
void clear_tile(Code& code, int tile);
void multiply_tiles(Code& code, DType dtype, int sum, int left, int right);

}  // namespace pto::jit::cpu
