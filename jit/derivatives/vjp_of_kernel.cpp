// Reverse mode on a whole kernel: each store becomes a load of its cotangent, and each load a
// Deposit into a gradient. Every iteration of the grid sweeps back through the code before the grid
// too.
#include <algorithm>

#include "jit/derivatives/derivatives.hpp"
#include "jit/derivatives/lasting_stores.hpp"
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
  void rewrite_nodes(const Region& region) override {
    if (&region != &source.body) return ReverseMode::rewrite_nodes(region);
    const auto loads = find_those(source, [&](Value node) {
      return reads_tensor(node->op) && gradients_.has(node->index());
    });
    differentiate(region, loads, find_those(source, is_float_store), [&] {
      require_lasting_stores(source, activity());
      ReverseMode::rewrite_nodes(region);
      if (!contains(region, Op::Grid)) sweep_back(region.nodes);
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

  /// Of the elements with one index, the last stays. This compares every pair.
  Linear without_repeats(const Linear& cotangent, Value store, const compose::Box& stored) {
    const std::vector<Value> indices = indices_of(source, store);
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
    for (int axis = 0; axis < source.rank_of(line); ++axis)
      if (axis != along &&
          !(places_.of(line->operands[axis]) - places_.of(read->operands[axis])).terms().empty())
        return nullptr;
    return read->operands[along];
  }

  [[nodiscard]] bool has_no_limits(Value load) const {
    return load->op == Op::Read ||
           (equals_extent(load->operands[source.rank_of(load)], load->shape().rows) &&
            equals_extent(load->operands[source.rank_of(load) + 1], load->shape().cols));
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
  const std::optional<Program> looped = looped_for_reverse_mode(expanded);
  const Program& forward = looped ? *looped : expanded;
  const Partners gradients{forward, std::move(signature), words, true};
  return KernelReverse{forward, gradients}.derive();
}

}  // namespace pto::jit
