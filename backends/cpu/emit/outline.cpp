#include "backends/cpu/emit/outline.hpp"

#include <llvm/ADT/SetVector.h>
#include <llvm/IR/InstIterator.h>

namespace pto::jit::cpu {
namespace {

const llvm::Function* owner_of(const llvm::Value* value) {
  if (const auto* argument = llvm::dyn_cast<llvm::Argument>(value)) return argument->getParent();
  const auto* instruction = llvm::dyn_cast<llvm::Instruction>(value);
  return instruction != nullptr ? instruction->getFunction() : nullptr;
}

/// Passes the caller's values that `callee` uses through a structure, and returns its address.
Lanes capture(Code& code, llvm::Function& callee) {
  llvm::SetVector<Lanes> captured;
  llvm::SmallVector<llvm::Type*> types;
  for (const llvm::Instruction& instruction : llvm::instructions(callee))
    for (const Lanes operand : instruction.operands())
      if (owner_of(operand) == code.GetInsertBlock()->getParent() && captured.insert(operand))
        types.push_back(operand->getType());

  auto* type = llvm::StructType::get(code.getContext(), types);
  const Lanes captures = code.local(type);
  llvm::IRBuilder<> prologue{&callee.getEntryBlock(), callee.getEntryBlock().begin()};
  for (unsigned field = 0; const Lanes value : captured) {
    code.CreateStore(value, code.CreateStructGEP(type, captures, field));
    const Lanes copy = prologue.CreateLoad(
        value->getType(), prologue.CreateStructGEP(type, callee.getArg(0), field++));
    value->replaceUsesWithIf(copy,
                             [&](llvm::Use& use) { return owner_of(use.getUser()) == &callee; });
  }
  return captures;
}

}  // namespace

Closure outline(Code& code, llvm::function_ref<void(Lanes)> body) {
  llvm::BasicBlock* resume = code.GetInsertBlock();
  llvm::Function& caller = *resume->getParent();
  auto* callee = llvm::Function::Create(
      llvm::FunctionType::get(code.getVoidTy(), {code.getPtrTy(), code.getInt64Ty()}, false),
      llvm::Function::InternalLinkage, "segment", caller.getParent());
  callee->addFnAttrs(llvm::AttrBuilder{code.getContext(), caller.getAttributes().getFnAttrs()});

  code.SetInsertPoint(llvm::BasicBlock::Create(code.getContext(), "entry", callee));
  body(callee->getArg(1));
  code.CreateRetVoid();
  code.SetInsertPoint(resume);
  return {callee, capture(code, *callee)};
}

}  // namespace pto::jit::cpu
