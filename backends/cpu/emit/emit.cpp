// The entry function, and the scalar code and control flow around its sweeps.
#include "backends/cpu/emit/emit.hpp"

#include <algorithm>

#include <llvm/IR/Module.h>

#include "backends/cpu/emit/arithmetic.hpp"
#include "backends/cpu/emit/matrix/instructions.hpp"
#include "backends/cpu/emit/matrix/products.hpp"
#include "backends/cpu/emit/streaming.hpp"
#include "backends/cpu/emit/sweep.hpp"
#include "backends/cpu/entry.hpp"

namespace pto::jit::cpu {
namespace {

enum EntryParameter : std::uint8_t {
  kWords,
  kScratch,
  kScratchBytes,
  kPart,
  kParts,
  kFault,
  kSpread
};

class KernelEmitter {
 public:
  KernelEmitter(Code& code, const Program& program, llvm::Function& entry)
      : code_(code),
        entry_(entry),
        frame_(code, program, entry.getArg(kWords), entry.getArg(kScratch)) {}

  void emit() {
    code_.return_if(code_.CreateICmpUGT(frame_.scratch_bytes(), entry_.getArg(kScratchBytes)),
                    [&] { return frame_.scratch_bytes(); });
    if (products_.use_tiles())
      with_tiles(code_, [&] { emit_body(); });
    else
      emit_body();
  }

 private:
  void emit_body() {
    emit_region(frame_.program.body);
    await_streams(frame_, frame_.program.body);
    code_.CreateRet(code_.index(kFinished));
  }

  Lanes value(Value node) { return frame_.values[node]; }

  void emit_region(const Region& region) {
    for (const Value node : region.nodes) frame_.values[node] = emit_node(node);
  }

  Lanes emit_node(Value node) {
    if (is_elementwise(node->op)) {
      llvm::SmallVector<Lanes> operands;
      for (const Value operand : node->operands) operands.push_back(value(operand));
      return emit_elementwise(code_, node, operands);
    }
    switch (node->op) {
      case Op::Formal:
      case Op::Constant: return code_.constant(node->dtype(), node->attributes.constant);
      case Op::Argument: return frame_.argument(node->index(), node->dtype());
      case Op::Get:
        if (node->is_scalar())
          return code_.load(node->dtype(), frame_.variable_address(node->index()));
        [[fallthrough]];
      case Op::LoadPanel: products_.prepare(node); break;
      case Op::Accumulate: products_.accumulate(node); break;
      case Op::Mask:
        return code_.CreateSelect(is_inside(node), value(masked_by(node)), value(payload_of(node)));
      case Op::Load:
        return code_.guarded(is_inside(node), value(payload_of(node)),
                             [&] { return code_.load(node->dtype(), address_of(node)); });
      case Op::Set:
        code_.store(node->dtype(), frame_.variable_address(node->index()),
                    value(node->operands[0]));
        break;
      case Op::Store:
        code_.branch(is_inside(node), [&] {
          code_.store(node->dtype(), address_of(node), value(payload_of(node)));
        });
        break;
      case Op::Atomic:
        return code_.guarded(is_inside(node), value(payload_of(node)), [&] {
          return emit_atomic(code_, node, address_of(node), value(payload_of(node)));
        });
      case Op::Check: emit_check(node); break;
      case Op::Print: emit_print(node); break;
      case Op::Sweep: emit_sweep(frame_, node, entry_.getArg(kSpread)); break;
      case Op::If:
        code_.branch(
            value(node->operands[0]), [&] { emit_region(node->regions[0]); },
            [&] { emit_region(node->regions[1]); });
        break;
      case Op::For: emit_loop(node, code_.index(0), value(node->operands[1])); break;
      case Op::Grid: emit_grid(node); break;
      default: internal_error(fmt::format("no CPU code for {}", info(node->op).name));
    }
    return nullptr;
  }

  Lanes address_of(Value access) { return frame_.tensor_address(access, value(offset_of(access))); }

  Lanes is_inside(Value node) {
    const auto is_occupied = [&](const Span& span) {
      return code_.CreateICmpSLT(value(span.begin), value(span.end));
    };
    return code_.CreateAnd(is_occupied(window_of(node).rows), is_occupied(window_of(node).cols));
  }

  void emit_loop(Value loop, Lanes start, Lanes stop) {
    code_.loop(start, stop, 1, [&](Lanes counter) {
      frame_.values[loop->regions[0].parameters[0]] = counter;
      emit_region(loop->regions[0]);
    });
  }

  void emit_grid(Value grid) {
    const Lanes count = value(grid->operands[1]);
    const Lanes share = code_.CreateUDiv(count, entry_.getArg(kParts));
    const Lanes left_over = code_.CreateURem(count, entry_.getArg(kParts));
    const auto start_of = [&](Lanes part) {
      return code_.CreateAdd(code_.CreateMul(share, part), code_.minimum(part, left_over));
    };
    emit_loop(grid, start_of(entry_.getArg(kPart)),
              start_of(code_.CreateAdd(entry_.getArg(kPart), code_.index(1))));
  }

  void emit_check(Value check) {
    const int number = check_numbers_.at(check);
    code_.return_if(code_.CreateNot(value(check->operands[0])), [&] {
      // The values follow the check's number in a Fault as they follow the condition here.
      for (int field = 0; field < std::ssize(check->operands); ++field)
        code_.CreateStore(field == 0 ? code_.index(number) : value(check->operands[field]),
                          code_.address(DType::INT64, entry_.getArg(kFault), code_.index(field)));
      return code_.index(kFaulted);
    });
  }

  void emit_print(Value print) {
    const char* format = "%s";
    if (!print->operands.empty())
      format = is_float(print->operands[0]->dtype()) ? "%s%.7g" : "%s%lld";
    llvm::SmallVector<Lanes> arguments = {code_.CreateGlobalString(format),
                                          code_.CreateGlobalString(print->attributes.text)};
    for (const Value operand : print->operands) arguments.push_back(value(operand));
    auto* type = llvm::FunctionType::get(code_.getInt32Ty(), {code_.getPtrTy()}, true);
    code_.CreateCall(entry_.getParent()->getOrInsertFunction("printf", type), arguments);
  }

  Code& code_;
  llvm::Function& entry_;
  Frame frame_;
  Products products_{frame_};
  std::map<Value, int> check_numbers_ = number_checks(frame_.program);
};

}  // namespace

std::unique_ptr<llvm::Module> emit_module(llvm::LLVMContext& context, const Program& program,
                                          const Machine& machine) {
  auto module = std::make_unique<llvm::Module>("pto", context);
  Code code{context, machine};
  llvm::Type* word = code.getInt64Ty();
  llvm::Type* pointer = code.getPtrTy();
  auto* entry = llvm::Function::Create(
      llvm::FunctionType::get(word, {pointer, pointer, word, word, word, pointer, pointer}, false),
      llvm::Function::ExternalLinkage, kEntryName, *module);
  entry->setDoesNotThrow();
  entry->addFnAttr("prefer-vector-width", std::to_string(8 * machine.vector_bytes));
  // A spilled vector could otherwise straddle two pages, which makes its loop several times slower.
  entry->addFnAttr(llvm::Attribute::getWithStackAlignment(context, llvm::Align(kCacheLine)));
  for (const EntryParameter own_memory : {kWords, kScratch, kFault})
    entry->addParamAttr(own_memory, llvm::Attribute::NoAlias);

  code.SetInsertPoint(llvm::BasicBlock::Create(context, "entry", entry));
  KernelEmitter{code, program, *entry}.emit();
  return module;
}

}  // namespace pto::jit::cpu
