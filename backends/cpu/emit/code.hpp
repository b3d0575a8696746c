// LLVM's IR builder, with structured control flow and pto's element types. 16-bit floats are i16,
// and Bool is i1 in a register and i8 in memory.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/IR/IRBuilder.h>

#include "backends/cpu/machine.hpp"
#include "jit/ir/number.hpp"

namespace pto::jit::cpu {

/// A scalar or a vector in the generated code.
using Lanes = llvm::Value*;

/// The nearest cache that a prefetch should reach, as LLVM numbers them.
enum class Cache : std::uint8_t { Second = 2, First = 3 };

class Code : public llvm::IRBuilder<> {
 public:
  Code(llvm::LLVMContext& context, const Machine& target) : IRBuilder(context), machine(target) {}

  llvm::Type* register_type(DType dtype);
  llvm::Type* memory_type(DType dtype) {
    return dtype == DType::Bool ? getInt8Ty() : register_type(dtype);
  }
  /// `element`, with as many lanes as `model`.
  static llvm::Type* like(Lanes model, llvm::Type* element) {
    return model->getType()->getWithNewType(element);
  }
  static llvm::Type* vector_of(llvm::Type* element, int lanes) {
    return llvm::FixedVectorType::get(element, lanes);
  }
  static int lanes_of(Lanes vector) {
    return static_cast<int>(llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements());
  }

  Lanes constant(DType dtype, Number number);
  Lanes index(std::int64_t value) { return getInt64(static_cast<std::uint64_t>(value)); }
  /// Leaves a vector as it is.
  Lanes splat(Lanes value, int lanes) {
    return value->getType()->isVectorTy() ? value : CreateVectorSplat(lanes, value);
  }
  Lanes part(Lanes vector, int first, int lanes);
  /// 0, 1, 2 and so on.
  Lanes lane_numbers(llvm::Type* element, int lanes);

  // Arithmetic on indices, which folds constants so that loops that cannot run are not emitted.
  Lanes minimum(Lanes a, Lanes b) { return CreateSelect(CreateICmpSLT(a, b), a, b); }
  Lanes maximum(Lanes a, Lanes b) { return CreateSelect(CreateICmpSLT(a, b), b, a); }
  Lanes plus(Lanes a, std::int64_t b) { return CreateAdd(a, index(b)); }
  /// `a` is not negative.
  Lanes round_down(Lanes a, std::int64_t b) { return CreateSub(a, CreateURem(a, index(b))); }
  Lanes round_up(Lanes a, std::int64_t b) { return round_down(plus(a, b - 1), b); }

  Lanes to_memory(Lanes value, DType dtype) {
    return dtype == DType::Bool ? CreateZExt(value, like(value, getInt8Ty())) : value;
  }
  Lanes from_memory(Lanes value, DType dtype) {
    return dtype == DType::Bool ? CreateIsNotNull(value) : value;
  }
  Lanes address(DType dtype, Lanes base, Lanes offset) {
    return CreateGEP(memory_type(dtype), base, offset);
  }
  /// One element, or `lanes` consecutive ones.
  Lanes load(DType dtype, Lanes pointer, int lanes = 0);
  void store(DType dtype, Lanes pointer, Lanes value);
  void prefetch(Lanes pointer, Cache cache);

  /// A mutable value, which LLVM later keeps in a register.
  llvm::AllocaInst* local(llvm::Type* type);
  Lanes read(llvm::AllocaInst* local) { return CreateLoad(local->getAllocatedType(), local); }

  void loop(Lanes start, Lanes stop, std::int64_t step, llvm::function_ref<void(Lanes)> body);
  void branch(Lanes condition, llvm::function_ref<void()> then,
              llvm::function_ref<void()> otherwise = {});
  /// `compute()` if `condition` holds, which it must not run without; else `fallback`.
  Lanes guarded(Lanes condition, Lanes fallback, llvm::function_ref<Lanes()> compute);
  void return_if(Lanes condition, llvm::function_ref<Lanes()> result);
  llvm::BasicBlock* block(const char* name);

  const Machine& machine;
};

}  // namespace pto::jit::cpu
