#include "backends/cpu/emit/matrix/instructions.hpp"

#include <array>

#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>

namespace pto::jit::cpu {
namespace {

constexpr int kWordBytes = 4;

/// Versions of LLVM differ in how they divide these operands into elements.
Lanes instruction(Code& code, llvm::Intrinsic::ID id, llvm::SmallVector<Lanes> operands) {
  const llvm::FunctionType* type = llvm::Intrinsic::getType(code.getContext(), id);
  for (unsigned k = 0; k < operands.size(); ++k)
    operands[k] = code.CreateBitCast(operands[k], type->getParamType(k));
  return code.CreateIntrinsic(type->getReturnType(), id, operands);
}

/// What `ldtilecfg` reads: a palette, each tile's bytes to a row in 16 bits, and its rows in 8.
Lanes tile_configuration(Code& code) {
  constexpr int kFirstWidth = 16;
  constexpr int kFirstHeight = 48;
  std::array<std::uint8_t, 64> bytes = {1};
  for (int tile = 0; tile < kTileRegisters; ++tile) {
    bytes[kFirstWidth + (2 * tile)] = kTileSide * kWordBytes;
    bytes[kFirstHeight + tile] = kTileSide;
  }
  llvm::Constant* contents = llvm::ConstantDataArray::get(code.getContext(), bytes);
  return new llvm::GlobalVariable{*code.GetInsertBlock()->getModule(), contents->getType(), true,
                                  llvm::GlobalValue::PrivateLinkage, contents};
}

void move_tile(Code& code, llvm::Intrinsic::ID id, int tile, Lanes address, Lanes pitch) {
  instruction(code, id,
              {code.getInt8(tile), address, code.CreateMul(pitch, code.index(kWordBytes))});
}

}  // namespace

Lanes dot_product(Code& code, DType dtype, Lanes sum, Lanes left, Lanes right) {
  if (dtype == DType::BF16)
    return instruction(code, llvm::Intrinsic::x86_avx512bf16_dpbf16ps_512, {sum, right, left});
  // The unsigned factor comes first.
  if (dtype == DType::UINT8) std::swap(left, right);
  return instruction(code, llvm::Intrinsic::x86_avx512_vpdpbusd_512, {sum, left, right});
}

void with_tiles(Code& code, llvm::function_ref<void()> body) {
  instruction(code, llvm::Intrinsic::x86_ldtilecfg, {tile_configuration(code)});
  llvm::BasicBlock* first = code.GetInsertBlock();
  body();
  for (llvm::BasicBlock& block :
       llvm::make_range(first->getIterator(), first->getParent()->end())) {
    if (!llvm::isa<llvm::ReturnInst>(block.getTerminator())) continue;
    code.SetInsertPoint(block.getTerminator());
    instruction(code, llvm::Intrinsic::x86_tilerelease, {});
  }
}

void load_tile(Code& code, int tile, Lanes address, Lanes pitch) {
  move_tile(code, llvm::Intrinsic::x86_tileloadd64, tile, address, pitch);
}

void stream_tile(Code& code, int tile, Lanes address, Lanes pitch) {
  move_tile(code, llvm::Intrinsic::x86_tileloaddt164, tile, address, pitch);
}

void store_tile(Code& code, int tile, Lanes address, Lanes pitch) {
  move_tile(code, llvm::Intrinsic::x86_tilestored64, tile, address, pitch);
}

void clear_tile(Code& code, int tile) {
  instruction(code, llvm::Intrinsic::x86_tilezero, {code.getInt8(tile)});
}

void multiply_tiles(Code& code, DType dtype, int sum, int left, int right) {
  const llvm::Intrinsic::ID id = dtype == DType::BF16   ? llvm::Intrinsic::x86_tdpbf16ps
                                 : dtype == DType::INT8 ? llvm::Intrinsic::x86_tdpbssd
                                                        : llvm::Intrinsic::x86_tdpbuud;
  instruction(code, id, {code.getInt8(sum), code.getInt8(left), code.getInt8(right)});
}

}  // namespace pto::jit::cpu
