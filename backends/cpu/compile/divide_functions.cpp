#include "backends/cpu/compile/divide_functions.hpp"

#include <algorithm>
#include <ranges>
#include <vector>

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

#include "backends/cpu/compile/share_values.hpp"

namespace pto::jit::cpu {
namespace {

// In instructions, before any is optimised away.
constexpr std::size_t kLargestWholeFunction = 12'000;
constexpr std::size_t kLargestWholeBlock = 2'000;
/// A loop of ordinary size keeps its values in registers, wherever it is.
constexpr std::size_t kLargestWholeArm = 1'200;
constexpr std::size_t kStretchSize = 256;
/// A stretch starts and ends where a block does, so long blocks are first cut to this.
constexpr std::size_t kPieceSize = 50;

bool is_huge(const llvm::Function& function) {
  return function.getInstructionCount() > kLargestWholeFunction ||
         std::ranges::any_of(function, [](const llvm::BasicBlock& block) {
           return block.size() > kLargestWholeBlock;
         });
}

bool is_intrinsic(const llvm::Instruction& instruction, llvm::Intrinsic::ID id) {
  const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
  return call != nullptr && call->getIntrinsicID() == id;
}

/// No stretch takes the start of the entry block, so these stay behind.
void gather_locals(llvm::Function& function) {
  llvm::BasicBlock& entry = function.getEntryBlock();
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(entry))
    if (const auto* local = llvm::dyn_cast<llvm::AllocaInst>(&instruction);
        local != nullptr && local->isStaticAlloca() && local != &entry.front())
      instruction.moveBefore(&entry.front());
}

void cut_blocks(llvm::Function& function) {
  std::vector<llvm::Instruction*> cuts;
  for (llvm::BasicBlock& block : function) {
    std::size_t size = 0;
    for (llvm::Instruction& instruction : block) {
      if (llvm::isa<llvm::AllocaInst, llvm::PHINode>(instruction)) continue;
      if (++size <= kPieceSize && !is_intrinsic(instruction, llvm::Intrinsic::stacksave)) continue;
      cuts.push_back(&instruction);
      size = 0;
    }
  }
  // A cut moves all that follows it.
  for (llvm::Instruction* cut : cuts | std::views::reverse) cut->getParent()->splitBasicBlock(cut);
}

/// An *arm* is the blocks that one jump passes over: a loop's body, or one side of a branch.
/// Between the ends of two blocks of one arm, control enters only at the top, and leaves only at
/// the bottom or by returning. Gives, for each block, the last block of each arm that it starts,
/// outer first.
std::vector<std::vector<std::size_t>> find_arms(const std::vector<llvm::BasicBlock*>& blocks) {
  llvm::DenseMap<const llvm::BasicBlock*, std::size_t> positions;
  for (std::size_t k = 0; k < blocks.size(); ++k) positions[blocks[k]] = k;

  std::vector<std::vector<std::size_t>> arms(blocks.size());
  for (std::size_t from = 0; from < blocks.size(); ++from) {
    for (const llvm::BasicBlock* successor : llvm::successors(blocks[from])) {
      const std::size_t to = positions[successor];
      if (to <= from) arms[to].push_back(from);
      if (to > from + 1) arms[from + 1].push_back(to - 1);
    }
    // What is taken from the stack must be given back by the same function.
    for (const llvm::Instruction& instruction : *blocks[from]) {
      if (!is_intrinsic(instruction, llvm::Intrinsic::stackrestore)) continue;
      const auto* save = llvm::cast<llvm::Instruction>(instruction.getOperand(0));
      if (const std::size_t first = positions[save->getParent()]; first < from)
        arms[first].push_back(from - 1);
    }
  }
  for (std::vector<std::size_t>& ends : arms) std::ranges::sort(ends, std::greater{});
  return arms;
}

class Divider {
 public:
  explicit Divider(llvm::Function& root) : root_(root), code_(root.getContext()) {}

  void run() {
    gather_locals(root_);
    cut_blocks(root_);
    std::vector<llvm::BasicBlock*> blocks;
    std::vector<std::size_t> instructions_before = {0};
    for (llvm::BasicBlock& block : root_) {
      blocks.push_back(&block);
      instructions_before.push_back(instructions_before.back() + block.size());
    }
    const std::vector<std::vector<std::size_t>> arms = find_arms(blocks);

    open_ = {{blocks.size(), true}};
    for (std::size_t position = 0; position < blocks.size(); ++position) {
      while (open_.back().last < position) close_arm();
      for (const std::size_t last : arms[position])
        open_.push_back({last, instructions_before[last + 1] - instructions_before[position] >
                                   kLargestWholeArm});
      extend(open_.back(), blocks[position]);
    }
    share_values(root_, calls_);
  }

 private:
  struct Arm {
    std::size_t last;
    bool is_divided;
    llvm::BasicBlock* start = nullptr;  ///< Its next stretch begins with this block's terminator.
    std::size_t pending = 0;            ///< The instructions since then.
    std::size_t settled = 0;            ///< Those before, which stay with whatever holds the arm.
  };

  void close_arm() {
    const Arm closed = open_.back();
    open_.pop_back();
    Arm& outer = open_.back();
    (outer.start != nullptr ? outer.pending : outer.settled) += closed.settled + closed.pending;
  }

  void extend(Arm& arm, llvm::BasicBlock* block) {
    if (arm.start == nullptr) {
      if (arm.is_divided) arm.start = block;
      arm.settled += block->size();
      return;
    }
    arm.pending += block->size();
    if (arm.pending < kStretchSize) return;
    arm.start = move_out(arm.start, block);
    arm.pending = 0;
    ++arm.settled;
  }

  /// Replaces what lies between the terminators of two blocks by a call. Returns the block that
  /// then has the second terminator.
  llvm::BasicBlock* move_out(llvm::BasicBlock* before, llvm::BasicBlock* last) {
    llvm::BasicBlock* first = before->splitBasicBlock(before->getTerminator());
    llvm::BasicBlock* after = last->splitBasicBlock(last->getTerminator());
    llvm::Function* stretch = declare_stretch(root_);
    stretch->splice(stretch->end(), &root_, first->getIterator(), after->getIterator());
    const bool may_return = std::ranges::any_of(*stretch, [](const llvm::BasicBlock& block) {
      return llvm::isa<llvm::ReturnInst>(block.getTerminator());
    });

    reopen(last);
    code_.CreateRet(code_.getInt64(0));
    reopen(before);
    llvm::Value* unknown = llvm::PoisonValue::get(code_.getPtrTy());
    llvm::CallInst* status = calls_.emplace_back(code_.CreateCall(stretch, {unknown, unknown}));
    if (may_return) {
      auto* leave = llvm::BasicBlock::Create(root_.getContext(), "leave", &root_, after);
      code_.CreateCondBr(code_.CreateIsNull(status), after, leave);
      code_.SetInsertPoint(leave);
      code_.CreateRet(status);
    } else {
      code_.CreateBr(after);
    }
    return after;
  }

  void reopen(llvm::BasicBlock* block) {
    block->getTerminator()->eraseFromParent();
    code_.SetInsertPoint(block);
  }

  llvm::Function& root_;
  llvm::IRBuilder<> code_;
  std::vector<Arm> open_;
  std::vector<llvm::CallInst*> calls_;
};

}  // namespace

void divide_functions(llvm::Module& module) {
  std::vector<llvm::Function*> huge;
  for (llvm::Function& function : module)
    if (is_huge(function)) huge.push_back(&function);
  for (llvm::Function* function : huge) Divider{*function}.run();
}

}  // namespace pto::jit::cpu
