#include "jit/runtime/launch/merge_aliases.hpp"

#include "jit/ir/rewriter.hpp"

namespace pto::jit {
namespace {

class AliasMerger final : public Rewriter {
 public:
  AliasMerger(const Program& traced, const Declarations& declarations, std::vector<int> storage)
      : Rewriter(traced, declarations, Folding::Off),
        storage_(std::move(storage)),
        has_grid_(contains(traced.body, Op::Grid)) {}

 private:
  Value rewrite(Value node) override {
    if (node->op == Op::Grid) {
      in_grid_ = true;
      const Value grid = copy(node);
      in_grid_ = false;
      return grid;
    }
    if (!reads_tensor(node->op) && !writes_tensor(node->op)) return copy(node);
    Node access = remapped(node);
    access.attributes.index = storage_[node->index()];
    if (node->op == Op::Contend) access.attributes.target = storage_[node->attributes.target];
    // Code outside the grid runs on every core, while other cores' iterations are storing.
    if (has_grid_ && !in_grid_ && out.declarations().tensors[access.index()].written)
      fail(source.signature->kernel, node->site,
           "argument {} is read outside the grid, whose iterations store to it; pass the values "
           "read in a tensor of their own",
           node->index() + 1);
    return out.add(std::move(access));
  }

  std::vector<int> storage_;
  bool has_grid_;
  bool in_grid_ = false;
};

}  // namespace

Program merge_aliases(const Program& traced, const Declarations& declarations,
                      std::vector<int> storage) {
  return AliasMerger{traced, declarations, std::move(storage)}.run();
}

}  // namespace pto::jit
