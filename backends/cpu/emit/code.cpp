#include "backends/cpu/emit/code.hpp"

#include <llvm/Analysis/VectorUtils.h>

namespace pto::jit::cpu {

llvm::Type* Code::register_type(DType dtype) {
  if (dtype == DType::FP64) return getDoubleTy();
  if (dtype == DType::FP32) return getFloatTy();
  return getIntNTy(dtype == DType::Bool ? 1 : 8 * bytes_of(dtype));
}

Lanes Code::constant(DType dtype, Number number) {
  llvm::Type* type = register_type(dtype);
  if (type->isFloatingPointTy()) return llvm::ConstantFP::get(type, number.real());
  return llvm::ConstantInt::get(type, encode(dtype, number));
}

Lanes Code::part(Lanes vector, int first, int lanes) {
  return CreateShuffleVector(vector, llvm::createSequentialMask(first, lanes, 0));
}

Lanes Code::lane_numbers(llvm::Type* element, int lanes) {
  return CreateStepVector(vector_of(element, lanes));
}

Lanes Code::load(DType dtype, Lanes pointer, int lanes) {
  llvm::Type* type = lanes == 0 ? memory_type(dtype) : vector_of(memory_type(dtype), lanes);
  return from_memory(CreateAlignedLoad(type, pointer, llvm::Align(bytes_of(dtype))), dtype);
}

void Code::store(DType dtype, Lanes pointer, Lanes value) {
  CreateAlignedStore(to_memory(value, dtype), pointer, llvm::Align(bytes_of(dtype)));
}

void Code::prefetch(Lanes pointer, Cache cache) {
  CreateIntrinsic(getVoidTy(), llvm::Intrinsic::prefetch,
                  {pointer, getInt32(0), getInt32(static_cast<int>(cache)), getInt32(1)});
}

llvm::AllocaInst* Code::local(llvm::Type* type) {
  llvm::BasicBlock& entry = GetInsertBlock()->getParent()->getEntryBlock();
  return llvm::IRBuilder<>{&entry, entry.begin()}.CreateAlloca(type);
}

llvm::BasicBlock* Code::block(const char* name) {
  return llvm::BasicBlock::Create(getContext(), name, GetInsertBlock()->getParent());
}

void Code::loop(Lanes start, Lanes stop, std::int64_t step, llvm::function_ref<void(Lanes)> body) {
  Lanes runs = CreateICmpSLT(start, stop);
  if (runs == getFalse()) return;
  if (runs == getTrue() && CreateICmpSLT(CreateAdd(start, index(step)), stop) == getFalse()) {
    body(start);
    return;
  }
  llvm::BasicBlock* before = GetInsertBlock();
  llvm::BasicBlock* trip = block("loop");
  llvm::BasicBlock* after = block("done");
  CreateCondBr(runs, trip, after);
  SetInsertPoint(trip);
  llvm::PHINode* counter = CreatePHI(getInt64Ty(), 2);
  counter->addIncoming(start, before);
  body(counter);
  Lanes next = CreateNSWAdd(counter, index(step));
  counter->addIncoming(next, GetInsertBlock());
  CreateCondBr(CreateICmpSLT(next, stop), trip, after);
  after->moveAfter(GetInsertBlock());
  SetInsertPoint(after);
}

void Code::branch(Lanes condition, llvm::function_ref<void()> then,
                  llvm::function_ref<void()> otherwise) {
  llvm::BasicBlock* taken = block("then");
  llvm::BasicBlock* not_taken = block("else");
  llvm::BasicBlock* after = block("join");
  CreateCondBr(condition, taken, not_taken);
  for (const auto& [arm, emit] : {std::pair{taken, then}, std::pair{not_taken, otherwise}}) {
    arm->moveAfter(GetInsertBlock());
    SetInsertPoint(arm);
    if (emit) emit();
    CreateBr(after);
  }
  after->moveAfter(GetInsertBlock());
  SetInsertPoint(after);
}

Lanes Code::guarded(Lanes condition, Lanes fallback, llvm::function_ref<Lanes()> compute) {
  llvm::AllocaInst* result = local(fallback->getType());
  CreateStore(fallback, result);
  branch(condition, [&] { CreateStore(compute(), result); });
  return read(result);
}

void Code::return_if(Lanes condition, llvm::function_ref<Lanes()> result) {
  llvm::BasicBlock* leave = block("leave");
  llvm::BasicBlock* stay = block("stay");
  CreateCondBr(condition, leave, stay);
  SetInsertPoint(leave);
  CreateRet(result());
  SetInsertPoint(stay);
}

}  // namespace pto::jit::cpu
