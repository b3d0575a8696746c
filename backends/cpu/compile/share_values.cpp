#include "backends/cpu/compile/share_values.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

namespace pto::jit::cpu {
namespace {

/// No address in the record of values is ever kept, so nothing else can alias it, and loads from it
/// may leave loops. That is not so of locals.
enum Record : std::uint8_t { kValues, kLocals, kRecordCount };

llvm::Instruction* place_of(const llvm::Use& use) {
  auto* user = llvm::cast<llvm::Instruction>(use.getUser());
  const auto* phi = llvm::dyn_cast<llvm::PHINode>(user);
  return phi != nullptr ? phi->getIncomingBlock(use)->getTerminator() : user;
}

std::vector<llvm::Use*> uses_outside(llvm::Value& value, const llvm::Function* function) {
  std::vector<llvm::Use*> uses;
  for (llvm::Use& use : value.uses())
    if (place_of(use)->getFunction() != function) uses.push_back(&use);
  return uses;
}

class Sharer {
 public:
  explicit Sharer(llvm::Function& root) : root_(root), code_(root.getContext()) {}

  void run(std::span<llvm::CallInst* const> calls) {
    std::vector<llvm::AllocaInst*> locals;
    std::vector<llvm::Instruction*> values;
    for (llvm::Instruction& instruction : llvm::instructions(root_)) {
      auto* local = llvm::dyn_cast<llvm::AllocaInst>(&instruction);
      if (local != nullptr && local->isStaticAlloca())
        locals.push_back(local);
      else
        values.push_back(&instruction);
    }
    for (const llvm::CallInst* call : calls)
      for (llvm::Instruction& instruction : llvm::instructions(call->getCalledFunction()))
        values.push_back(&instruction);

    code_.SetInsertPointPastAllocas(&root_);
    llvm::Instruction* start = &*code_.GetInsertPoint();
    for (llvm::AllocaInst*& record : records_) record = code_.CreateAlloca(code_.getInt8Ty());
    for (llvm::Argument& argument : root_.args()) share(argument, start);
    for (llvm::Instruction* value : values)
      if (!value->getType()->isVoidTy()) share(*value, &**value->getInsertionPointAfterDef());
    for (llvm::AllocaInst* local : locals) rehouse(*local);

    for (const Record record : {kValues, kLocals}) {
      records_[record]->setAllocatedType(llvm::ArrayType::get(code_.getInt8Ty(), bytes_[record]));
      for (llvm::CallInst* call : calls)
        call->setArgOperand(record, address_of(record, call->getFunction()));
    }
  }

 private:
  /// `next` is the first instruction that can use `value`.
  void share(llvm::Value& value, llvm::Instruction* next) {
    const std::vector<llvm::Use*> uses = uses_outside(value, next->getFunction());
    if (uses.empty()) return;
    const std::uint64_t offset = reserve(kValues, value.getType());
    code_.CreateStore(&value, field_before(next, kValues, offset));
    for (llvm::Use* use : uses)
      use->set(code_.CreateLoad(value.getType(), field_before(place_of(*use), kValues, offset)));
  }

  /// A local is written before it is read, so one that a single stretch uses need not outlast it.
  void rehouse(llvm::AllocaInst& local) {
    if (local.use_empty()) return;
    llvm::Function* user = place_of(*local.use_begin())->getFunction();
    if (llvm::isAllocaPromotable(&local) && uses_outside(local, user).empty()) {
      if (user != &root_) local.moveBefore(&user->getEntryBlock().front());
      return;
    }
    const std::uint64_t count = llvm::cast<llvm::ConstantInt>(local.getArraySize())->getZExtValue();
    const std::uint64_t offset =
        reserve(kLocals, llvm::ArrayType::get(local.getAllocatedType(), count));
    for (llvm::Use& use : llvm::make_early_inc_range(local.uses()))
      use.set(field_before(place_of(use), kLocals, offset));
    local.eraseFromParent();
  }

  std::uint64_t reserve(Record record, llvm::Type* type) {
    const llvm::DataLayout& layout = root_.getParent()->getDataLayout();
    const llvm::Align alignment = layout.getPrefTypeAlign(type);
    records_[record]->setAlignment(std::max(records_[record]->getAlign(), alignment));
    const std::uint64_t offset = llvm::alignTo(bytes_[record], alignment);
    bytes_[record] = offset + layout.getTypeAllocSize(type);
    return offset;
  }

  /// Leaves the builder there too.
  llvm::Value* field_before(llvm::Instruction* place, Record record, std::uint64_t offset) {
    code_.SetInsertPoint(place);
    return code_.CreateConstInBoundsGEP1_64(code_.getInt8Ty(),
                                            address_of(record, place->getFunction()), offset);
  }

  llvm::Value* address_of(Record record, llvm::Function* function) {
    if (function == &root_) return records_[record];
    return function->getArg(record);
  }

  llvm::Function& root_;
  llvm::IRBuilder<> code_;
  std::array<llvm::AllocaInst*, kRecordCount> records_ = {};
  std::array<std::uint64_t, kRecordCount> bytes_ = {};
};

}  // namespace

llvm::Function* declare_stretch(llvm::Function& root) {
  llvm::LLVMContext& context = root.getContext();
  llvm::Type* pointer = llvm::PointerType::getUnqual(context);
  auto* stretch = llvm::Function::Create(
      llvm::FunctionType::get(llvm::Type::getInt64Ty(context), {pointer, pointer}, false),
      llvm::Function::InternalLinkage, "stretch", root.getParent());
  stretch->addFnAttrs(llvm::AttrBuilder{context, root.getAttributes().getFnAttrs()});
  stretch->addParamAttr(kValues, llvm::Attribute::NoAlias);
  return stretch;
}

void share_values(llvm::Function& root, std::span<llvm::CallInst* const> calls) {
  Sharer{root}.run(calls);
}

}  // namespace pto::jit::cpu
