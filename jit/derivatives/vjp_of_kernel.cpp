// Reverse mode on a whole kernel: each store becomes a load of its cotangent, and each load a
// Deposit into a gradient. Every iteration of the grid sweeps back through the code before the grid
// too.
#include <algorithm>

#include "jit/derivatives/derivatives.hpp"
#include "jit/derivatives/partners.hpp"
#include "jit/derivatives/reverse_mode.hpp"
#include "jit/ir/places.hpp"

namespace pto::jit {
namespace {

class KernelReverse final : public ReverseMode {
 public:
  KernelReverse(const Program& expanded, const Partners& gradients)
      : ReverseMode(expanded), gradients_(gradients), places_(expanded) {
    out.declarations() = gradients.declarations();
    for (TensorInfo& tensor : std::span{out.declarations().tensors}.first(source.tensors.size()))
      if (is_float(tensor.dtype)) tensor = {tensor.dtype};
    for (const auto& [tensor, gradient] : gradients.all())
      out.declarations().tensors[gradient].is_sum = true;
  }

 private:
  static bool is_float_store(Value node) {
    return writes_tensor(node->op) && is_float(node->dtype());
  }
  [[nodiscard]] int rank_of(Value access) const {
    return source.signature->parameters[access->index()].rank();
  }

  void rewrite_nodes(const Region& region) override {
    if (&region != &source.body) return ReverseMode::rewrite_nodes(region);
    const auto loads = find_those(source, [&](Value node) {
      return reads_tensor(node->op) && gradients_.has(node->index());
    });
    differentiate(region, loads, find_those(source, is_float_store), [&] {
      refuse_what_is_overwritten();
      ReverseMode::rewrite_nodes(region);
      if (find_all(region, Op::Grid).empty()) sweep_back(region.nodes);
    });
  }

  Value rewrite(Value node) override {
    if (is_float_store(node)) return nullptr;
    if (node->op != Op::Grid) return ReverseMode::rewrite(node);
    return copy_primal(node, {}, [&](const Region& body) {
      std::vector<Value> nodes(source.body.nodes.begin(),
                               std::ranges::find(source.body.nodes, node));
      nodes.insert(nodes.end(), body.nodes.begin(), body.nodes.end());
      sweep_back(nodes);
    });
  }

  /// An output of floats holds a cotangent instead, even if the kernel never writes it.
  [[nodiscard]] bool changes(int tensor) const {
    const Parameter& parameter = source.signature->parameters[tensor];
    return source.tensors[tensor].written || (parameter.is_output() && is_float(parameter.dtype));
  }

  void refuse_what_is_overwritten() {
    for (const Value load : find_those(source, [&](Value node) {
           return node->op == Op::FetchAdd || (reads_tensor(node->op) && changes(node->index()));
         }))
      refuse(load,
             "reverse mode computes a kernel's values again, and argument {} has changed by then; "
             "give the kernel an In to read and an Out to write",
             load->index() + 1);
    for (const auto& [tensor, stores] : find_writes(source)) {
      if (std::ranges::none_of(stores, [&](const Place& store) { return is_active(store.access); }))
        continue;
      for (std::size_t k = 0; k < stores.size(); ++k)
        require_own_elements(stores[k], std::span{stores}.first(k));
    }
  }

  /// A value that is overwritten has no part in the result, so each store must be seen to last.
  void require_own_elements(const Place& store, std::span<const Place> earlier) {
    constexpr std::string_view kWayRound =
        "if they never do, atomic_add into an InOut, which is the same to reverse mode";
    const Value access = store.access;
    if (access->attributes.combiner != Op::Add)
      refuse(access,
             "the gradient of an extreme goes to the iteration that wins, which no iteration "
             "knows; store each one's extreme, and reduce those in a second kernel");
    const auto overwrites = [](Value node) {
      return node->op == Op::StoreTile || node->op == Op::Write;
    };
    std::vector<Value> counters = store.counters_of(Op::For);
    if (overwrites(access) && (!places_.steps_apart(access, counters) ||
                               !differs_by_iteration(store) || !can_find_repeats(access)))
      refuse(access,
             "reverse mode must see that no element is stored twice, and cannot tell whether the "
             "places of this store overlap; {}",
             kWayRound);
    for (const Place& other : earlier) {
      std::vector<Value> both = other.counters_of(Op::For);
      both.insert(both.end(), counters.begin(), counters.end());
      if ((overwrites(access) || overwrites(other.access)) &&
          !places_.are_apart(other, store, both))
        refuse(access,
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

  /// The indices of a store, if they are more than one.
  [[nodiscard]] std::vector<Value> indices_of(Value store) const {
    std::vector<Value> indices;
    std::ranges::copy_if(std::span{store->operands}.first(rank_of(store)),
                         std::back_inserter(indices),
                         [](Value offset) { return !offset->is_scalar(); });
    return indices;
  }

  [[nodiscard]] bool can_find_repeats(Value store) const {
    constexpr std::int64_t kMostCompared = 256;
    return std::ranges::all_of(indices_of(store), [](Value indices) {
      const Shape& shape = indices->shape();
      return !shape.rows.is_named() && !shape.cols.is_named() &&
             shape.rows.number * shape.cols.number <= kMostCompared;
    });
  }

  /// Of the elements with one index, the last stays. This compares every pair.
  Linear without_repeats(const Linear& cotangent, Value store, const compose::Box& stored) {
    const std::vector<Value> indices = indices_of(store);
    if (indices.empty() || store->op != Op::StoreTile) return cotangent;
    const Shape shape = indices[0]->shape();
    const Size count{shape.rows.number * shape.cols.number};
    const auto reshaped = [](const Term& tile, const Shape& to) {
      return gathered(everywhere(tile), to, {compose::extents_of(to)}, 0,
                      compose::dense_strides(to), Picks::Distinct);
    };
    const Term is_stored =
        compose::inside(shape, {{stored.end.rows, shape.cols.is_one() ? 1 : stored.end.cols}});
    Term is_replaced = (compose::positions({count, count}, Axis::Rows) <
                        compose::positions({count, count}, Axis::Cols)) &
                       reshaped(is_stored, {{}, count});
    for (const Value index : indices)
      is_replaced =
          is_replaced & (reshaped(term(index), {count, {}}) == reshaped(term(index), {{}, count}));
    return cotangent.only_where(!reshaped(reduced(Op::Max, Axis::Cols, is_replaced), shape));
  }

  Derivative stored_cotangent(Value store) override {
    Node load = remapped(store);
    const compose::Ragged tile{Term::of(load.operands.back())};
    load.operands.pop_back();
    load.type.dtype = source.tensors[store->index()].dtype;
    load.op = store->op == Op::Write ? Op::Read : Op::LoadTile;
    if (load.op == Op::Read) return Linear{Term::of(out.add(std::move(load)))};

    if (store->op == Op::Deposit) load.operands.push_back(out.integer(0, load.dtype()));
    compose::Box box = accessed(store);
    const Linear cotangent =
        Linear{Term::of(out.add(std::move(load)))}.valid_everywhere().within(box);
    for (const Axis axis : kAxes) box.end[axis] = minimum(box.end[axis], tile.counts[axis]);
    return without_repeats(cotangent, store, box);
  }

  /// The position of a Read in a line that a load takes whole, or null.
  Value position_in(Value line, Value read) {
    const int along = line->attributes.tensor_axes[inner_axis(line->shape())];
    const Size length = line->shape()[inner_axis(line->shape())];
    if (read->op != Op::Read || line->op != Op::LoadTile || along < 0 ||
        line->attributes.indexed_axes != 0 || line->attributes.steps[along] != 1 ||
        line->shape() != with_extent({}, inner_axis(line->shape()), length) ||
        length != source.signature->parameters[line->index()].extents[along] ||
        !is_constant(line->operands[along], 0) || !has_no_limits(line))
      return nullptr;
    for (int axis = 0; axis < rank_of(line); ++axis)
      if (axis != along &&
          !(places_.of(line->operands[axis]) - places_.of(read->operands[axis])).terms().empty())
        return nullptr;
    return read->operands[along];
  }

  [[nodiscard]] bool has_no_limits(Value load) const {
    return load->op == Op::Read ||
           (equals_extent(load->operands[rank_of(load)], load->shape().rows) &&
            equals_extent(load->operands[rank_of(load) + 1], load->shape().cols));
  }

  /// Adds the cotangent of `part` to that of `whole`, if one deposit can serve both.
  bool absorb(Loaded& whole, const Loaded& part) {
    if (whole.first->index() != part.first->index()) return false;
    if (const Value position = position_in(whole.first, part.first)) {
      const Shape shape = whole.first->shape();
      const Term wanted =
          clamp(term(position) + 1, compose::extent_of(shape[inner_axis(shape)]) + 1) - 1;
      whole.second =
          whole.second + part.second.only_where(compose::positions(shape, inner_axis(shape)) ==
                                                wanted.as(DType::INT32));
      return true;
    }
    if (whole.first->op != part.first->op || !has_no_limits(whole.first) ||
        !has_no_limits(part.first) || !places_.have_same_offsets(whole.first, part.first))
      return false;
    whole.second = whole.second + part.second;
    return true;
  }

  void deposit(const std::vector<Loaded>& loads) override {
    std::vector<Loaded> merged;
    for (const Op op : {Op::LoadTile, Op::Read})
      for (const Loaded& load : loads)
        if (load.first->op == op && gradients_.has(load.first->index()) &&
            std::ranges::none_of(merged, [&](Loaded& whole) { return absorb(whole, load); }))
          merged.push_back(load);
    for (const auto& [load, cotangent] : merged) add_deposit(load, cotangent);
  }

  void add_deposit(Value load, const Linear& cotangent) {
    start_rule(load);
    Node node = remapped(load);
    const bool fills = fill_of(source, load) != nullptr;
    if (fills) node.operands.pop_back();
    if (load->op == Op::Read) node.operands.insert(node.operands.end(), 2, out.integer(1));
    node.op = Op::Deposit;
    node.type.dtype = derivative_type(load->dtype());
    node.attributes.index = gradients_.of(load->index());
    node.attributes.clips = fills;
    node.operands.push_back(dense(cotangent, node.type).value());
    if (load->op == Op::Read && fills)
      out.when((accessed(load).end.cols > 0).value(), [&] { out.add(node); });
    else
      out.add(node);
  }

  const Partners& gradients_;
  Places places_;
};

}  // namespace

Program vjp_of_kernel(const Program& expanded, std::shared_ptr<const Signature> signature,
                      std::span<const Facts> words) {
  const Partners gradients{expanded, std::move(signature), words, true};
  return KernelReverse{expanded, gradients}.derive();
}

}  // namespace pto::jit
