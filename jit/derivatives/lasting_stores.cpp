#include "jit/derivatives/lasting_stores.hpp"

#include <algorithm>

#include "jit/derivatives/partners.hpp"
#include "jit/ir/places.hpp"

namespace pto::jit {
namespace {

class StoreChecker {
 public:
  explicit StoreChecker(const Program& expanded) : program_(expanded), places_(expanded) {}

  void check(const Activity& activity) {
    for (const Value load : find_those(program_, [&](Value node) {
           return node->op == Op::FetchAdd || (reads_tensor(node->op) && changes(node->index()));
         }))
      fail(program_.signature->kernel, load->site,
           "reverse mode computes a kernel's values again, and argument {} has changed by then; "
           "give the kernel an In to read and an Out to write",
           load->index() + 1);
    for (const auto& [tensor, stores] : find_writes(program_)) {
      if (std::ranges::none_of(stores,
                               [&](const Place& store) { return activity.has(store.access); }))
        continue;
      for (std::size_t k = 0; k < stores.size(); ++k)
        require_own_elements(stores[k], std::span{stores}.first(k));
    }
  }

 private:
  /// An output of floats holds a cotangent instead, even if the kernel never writes it.
  [[nodiscard]] bool changes(int tensor) const {
    const Parameter& parameter = program_.signature->parameters[tensor];
    return program_.tensors[tensor].written || (parameter.is_output() && is_float(parameter.dtype));
  }

  /// A value that is overwritten has no part in the result, so each store must be seen to last.
  void require_own_elements(const Place& store, std::span<const Place> earlier) {
    constexpr std::string_view kWayRound =
        "if they may, store once, choosing with where or with both arms of a when; if they never "
        "do, atomic_add into an InOut, which is the same to reverse mode";
    const Value access = store.access;
    if (access->attributes.combiner != Op::Add)
      fail(program_.signature->kernel, access->site,
           "the gradient of an extreme goes to the iteration that wins, which no iteration "
           "knows; store each one's extreme, and reduce those in a second kernel");
    const auto overwrites = [](Value node) {
      return node->op == Op::StoreTile || node->op == Op::Write;
    };
    std::vector<Value> counters = store.counters_of(Op::For);
    if (overwrites(access) && (!places_.steps_apart(access, counters) ||
                               !differs_by_iteration(store) || !can_find_repeats(access)))
      fail(program_.signature->kernel, access->site,
           "reverse mode must see that no element is stored twice, and cannot tell whether the "
           "places of this store overlap; {}",
           kWayRound);
    for (const Place& other : earlier) {
      std::vector<Value> both = other.counters_of(Op::For);
      both.insert(both.end(), counters.begin(), counters.end());
      if ((overwrites(access) || overwrites(other.access)) &&
          !places_.are_apart(other, store, both))
        fail(program_.signature->kernel, access->site,
             "reverse mode must see that no element is stored twice, and cannot tell whether "
             "this store and that of line {} overlap; {}",
             other.access->site.line, kWayRound);
    }
  }

  /// Iterations that store to one element race, unless they all store the same value.
  bool differs_by_iteration(const Place& store) {
    std::vector<Value> deciding(store.access->operands.begin(), store.access->operands.end() - 1);
    for (const auto& [owner, region] : store.enclosures)
      if (owner->op != Op::Grid)
        deciding.insert(deciding.end(), owner->operands.begin(), owner->operands.end());
    return std::ranges::all_of(store.counters_of(Op::Grid), [&](Value counter) {
      return places_.steps_apart(store.access, std::array{counter}) ||
             std::ranges::any_of(deciding, [&](Value value) { return depends_on(value, counter); });
    });
  }

  [[nodiscard]] bool can_find_repeats(Value store) const {
    constexpr std::int64_t kMostCompared = 256;
    return std::ranges::all_of(indices_of(program_, store), [](Value indices) {
      const Shape& shape = indices->shape();
      return !shape.rows.is_named() && !shape.cols.is_named() &&
             shape.rows.number * shape.cols.number <= kMostCompared;
    });
  }

  const Program& program_;
  Places places_;
};

}  // namespace

void require_lasting_stores(const Program& expanded, const Activity& activity) {
  StoreChecker{expanded}.check(activity);
}

std::vector<Value> indices_of(const Program& expanded, Value store) {
  std::vector<Value> indices;
  std::ranges::copy_if(std::span{store->operands}.first(expanded.rank_of(store)),
                       std::back_inserter(indices),
                       [](Value offset) { return !offset->is_scalar(); });
  return indices;
}

}  // namespace pto::jit
