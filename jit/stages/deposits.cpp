#include "jit/stages/deposits.hpp"

#include "jit/stages/compose_stage.hpp"
#include "jit/stages/deposit_plan.hpp"
#include "jit/stages/overwrite.hpp"
#include "jit/stages/striped_grid.hpp"

namespace pto::jit {
namespace {

using compose::extent_of;

constexpr const char* kWhyCleared =
    "sets a gradient to zero, since the loads are not seen to take each of its elements once";

/// Where the atomics of a tensor go: to itself, or to a temporary in the type of the sum. That may
/// have a copy of the tensor for each stripe.
struct AtomicSum {
  DepositPlan plan;
  int target;
  Stripes stripes = {};
  bool has_copies = false;

  [[nodiscard]] bool has_own_stage() const { return !plan.shared.empty(); }
};

/// A traced access to a tensor with one more axis in front, at `offset` along that.
Node in_copy(Node access, const Term& offset) {
  Attributes& how = access.attributes;
  access.operands.insert(access.operands.begin(), offset.value());
  for (const Axis axis : kAxes) how.tensor_axes[axis] += how.tensor_axes[axis] >= 0 ? 1 : 0;
  std::shift_right(how.steps.begin(), how.steps.end(), 1);
  how.steps[0] = 1;
  how.indexed_axes <<= 1;
  return access;
}

Node as_atomic(Node deposit, int target) {
  deposit.op = Op::AtomicTile;
  deposit.attributes.index = target;
  return deposit;
}

/// The kernel, less all that it writes but one tensor. A stripe's atomics never meet another's.
class StripedDepositor final : public StripedGrid {
 public:
  StripedDepositor(const Program& traced, Declarations declarations, const AtomicSum& sum)
      : StripedGrid(traced, std::move(declarations), sum.stripes), sum_(sum) {}

 private:
  Value rewrite(Value node) override {
    if (node->op == Op::Grid) {
      add_stripes(node, [&](const Term& stripe, Copies& /*copies*/) {
        run_stripe(node, stripe_ = stripe);
      });
    } else if (node->op == Op::Deposit && node->index() == sum_.plan.tensor) {
      const Node atomic = as_atomic(remapped(node), sum_.target);
      out.add(sum_.has_copies ? in_copy(atomic, stripe_) : atomic);
    } else if (!writes_tensor(node->op) && node->op != Op::PrintTile) {
      return copy(node);
    }
    return nullptr;
  }

  const AtomicSum& sum_;
  Term stripe_;
};

class Depositor final : public Rewriter {
 public:
  Depositor(const Program& traced, Declarations declarations, const std::vector<DepositPlan>& plans,
            const std::map<int, AtomicSum>& sums)
      : Rewriter(traced, std::move(declarations), Folding::Off), plans_(plans), sums_(sums) {}

 private:
  void rewrite_nodes(const Region& region) override {
    Rewriter::rewrite_nodes(region);
    for (const DepositPlan& plan : plans_)
      if (std::ranges::count(plan.idle_arms, &region) > 0) store_zeros(plan.deposits[0]);
  }

  Value rewrite(Value node) override {
    if (node->op != Op::Deposit) return copy(node);
    if (const auto sum = sums_.find(node->index()); sum != sums_.end())
      return sum->second.has_own_stage() ? nullptr
                                         : out.add(as_atomic(remapped(node), sum->second.target));

    const Node deposit = remapped(node);
    const auto limits = std::span{deposit.operands}.last(3);
    const compose::Extents extents = compose::extents_of(node->shape());
    const Term tile = masked(
        Term::of(limits[2]),
        {{clamp(Term::of(limits[0]), extents.rows), clamp(Term::of(limits[1]), extents.cols)}}, 0);
    const bool is_total = std::ranges::find(plans_, node->index(), &DepositPlan::tensor)->way ==
                          DepositPlan::Way::Totals;
    return out.add(is_total ? as_total(deposit, tile) : as_store(deposit, tile));
  }

  /// Past its limits a deposit is zero, and is written too.
  static Node whole(Op op, Node deposit, const Term& tile) {
    deposit.op = op;
    deposit.type = tile.value()->type;
    deposit.operands.resize(deposit.operands.size() - 3);
    for (const Term& operand : {extent_of(tile.shape().rows), extent_of(tile.shape().cols), tile})
      deposit.operands.push_back(operand.value());
    return deposit;
  }

  Node as_store(const Node& deposit, const Term& tile) {
    return whole(Op::StoreTile, deposit, tile.as(source.tensors[deposit.index()].dtype));
  }

  static Node as_total(Node deposit, const Term& tile) {
    deposit.attributes.clips = false;
    deposit.attributes.tensor_axes = axes_as_total(deposit);
    return whole(Op::GridReduce, deposit, tile);
  }

  /// The branch may be there to keep the offsets inside the tensor.
  void store_zeros(const Place& place) {
    Copies copies;
    for (const Op loops : {Op::Grid, Op::For})
      for (const Value counter : place.counters_of(loops)) copies[counter] = mapped(counter);
    Node deposit{Op::Deposit, place.access->type, place.access->operands, place.access->attributes};
    deposit.attributes.clips = true;
    Term is_inside = Term{1}.as(DType::Bool);
    for (int axis = 0; const Size size : source.signature->parameters[deposit.index()].extents) {
      const Term offset = recompute(deposit.operands[axis], copies).value();
      deposit.operands[axis] = offset.value();
      const PerAxis<int>& spanned = deposit.attributes.tensor_axes;
      if (axis != spanned.rows && axis != spanned.cols)
        is_inside = is_inside & (offset >= 0) & (offset < extent_of(size));
      ++axis;
    }
    out.when(is_inside.value(), [&] {
      out.add(as_store(deposit, Term{0}.as(deposit.dtype()).repeated_to(deposit.shape())));
    });
  }

  const std::vector<DepositPlan>& plans_;
  const std::map<int, AtomicSum>& sums_;
  compose::Composing composing_{out};
};

void add_rounding(Staging& staging, const Program& traced, const AtomicSum& sum) {
  const auto total = [&](Node load) {
    load = from_tensor(sum.target, load);
    if (!sum.has_copies) return Term::of(compose::builder().add(load));
    const compose::Carried so_far{Term{0}.as(load.dtype()).repeated_to(load.shape())};
    load.operands.push_back(Term{0}.as(load.dtype()).value());
    repeat(extent_of(sum.stripes.count), [&](const Term& stripe) {
      so_far.set(so_far.get() + Term::of(compose::builder().add(in_copy(load, stripe))));
    });
    return so_far.get();
  };
  add_overwriting(staging, traced, sum.plan.tensor,
                  "writes a gradient from the temporary in which it was summed", total);
}

/// Enough to keep a device busy, as far as their copies fit in a few hundred megabytes.
Term count_copies(Value grid, const Stripes& stripes, const Parameter& tensor,
                  const Striping& striping) {
  constexpr std::int64_t kEnoughWorkers = 512;
  constexpr std::int64_t kMostElements = 1 << 26;
  Term elements = 1;
  for (const Size size : tensor.extents) elements = elements * extent_of(size);
  const Term wanted = divide_up(std::min(striping.most_stripes, kEnoughWorkers),
                                maximum(count_among(grid, stripes.moving), 1));
  return maximum(minimum(minimum(wanted, count_among(grid, stripes.summed)),
                         minimum(kMostElements / maximum(elements, 1), kEnoughWorkers)),
                 1);
}

AtomicSum prepare_sum(Staging& staging, const Program& traced, const DepositPlan& plan,
                      const Striping& striping) {
  const Parameter& tensor = traced.signature->parameters[plan.tensor];
  AtomicSum sum{plan, plan.tensor, {.summed = plan.shared}};
  std::vector<Size> extents = tensor.extents;
  if (sum.has_own_stage()) {
    const Value grid = plan.deposits[0].enclosures[0].owner;
    for (int axis = 0; axis < std::ssize(grid->regions[0].parameters); ++axis)
      if (!plan.shared.contains(axis)) sum.stripes.moving.insert(axis);
    sum.has_copies = tensor.rank() < detail::kMaxRank;
    if (sum.has_copies)
      extents.insert(extents.begin(), sum.stripes.count = staging.add_extent("copies", [&] {
        return count_copies(grid, sum.stripes, tensor, striping);
      }));
  }
  if (sum.has_copies || plan.is_read || is_narrow_float(tensor.dtype))
    sum.target =
        staging.add_temporary(is_narrow_float(tensor.dtype) ? DType::FP32 : tensor.dtype, extents,
                              plan.deposits.empty() ? Site{} : plan.deposits[0].access->site);
  return sum;
}

}  // namespace

bool has_sums(const Program& traced) {
  return std::ranges::any_of(traced.tensors, &TensorInfo::is_sum);
}

void add_deposits(Staging& staging, const Program& traced, const Striping& striping,
                  const std::function<void(const Program&)>& add_own) {
  const std::vector<DepositPlan> plans = plan_deposits(traced);
  std::map<int, AtomicSum> sums;
  for (const DepositPlan& plan : plans) {
    if (plan.way != DepositPlan::Way::Atomics) {
      add_clearing(staging, plan.tensor, kWhyCleared,
                   staging.on_host([&] { return !covers_tensor(traced, plan); }));
      continue;
    }
    const AtomicSum& sum =
        sums.emplace(plan.tensor, prepare_sum(staging, traced, plan, striping)).first->second;
    add_clearing(staging, sum.target, kWhyCleared);
    if (sum.has_own_stage())
      staging.add_stage(
          {StripedDepositor{traced, staging.declarations(), sum}.run(),
           "runs the grid in stripes for one gradient, which each stripe adds to in order"});
  }
  add_own(Depositor{traced, staging.declarations(), plans, sums}.run());
  for (const auto& [tensor, sum] : sums)
    if (sum.target != tensor) add_rounding(staging, traced, sum);
}

}  // namespace pto::jit
