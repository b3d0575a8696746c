#include "jit/stages/crosswise_inputs.hpp"

#include <map>
#include <set>
#include <utility>

#include "jit/ir/rewriter.hpp"
#include "jit/stages/compose_stage.hpp"
#include "jit/stages/totals.hpp"

namespace pto::jit {
namespace {

constexpr std::int64_t kSide = 64;
/// A smaller tensor stays in the cache, and a copy would cost more than it saves.
constexpr std::int64_t kFewestElements = 1 << 18;
/// A copy pays if the kernel reads one element in this many.
constexpr std::int64_t kSparsest = 4;

struct Reads {
  std::set<int>
      axes;  ///< Has -1 for a load that is not a line, or that runs an unknown number of times.
  Term elements = 0;
};

void count_reads(const Region& region, const std::optional<Term>& times,
                 std::map<int, Reads>& reads) {
  for (const Value node : region.nodes) {
    for (const Region& inner : node->regions) {
      std::optional<Term> inner_times = times;
      for (const Value counter : inner.parameters) {
        if (counter->op != Op::Counter || !inner_times) continue;
        const std::optional<Term> trips = trips_of(counter);
        inner_times = trips ? std::optional{*inner_times * *trips} : std::nullopt;
      }
      count_reads(inner, inner_times, reads);
    }
    if (node->op != Op::LoadTile || node->is_scalar()) continue;
    const Axis along = inner_axis(node->shape());
    const bool is_line = node->shape()[other(along)].is_one() && node->attributes.indexed_axes == 0;
    Reads& tensor = reads[node->index()];
    tensor.axes.insert(is_line && times ? node->attributes.tensor_axes[along] : -1);
    if (times)
      tensor.elements = tensor.elements + (*times * compose::extent_of(node->shape()[along]));
  }
}

void copy_in_squares(int from, int to) {
  Declarations& declarations = compose::builder().declarations();
  compose::builder().set_site(Site{"the copy"});
  const Parameter& input = declarations.signature->parameters[from];
  const int line_axis = std::exchange(declarations.tensors[from].line_axis, -1);
  int unit_axis = 0;
  while (declarations.words[input.stride_word(unit_axis)].high != 1) ++unit_axis;
  // Iterations that follow each other read neighbouring memory.
  std::vector<int> order;
  for (int axis = 0; axis < input.rank(); ++axis)
    if (axis != line_axis && axis != unit_axis) order.push_back(axis);
  order.insert(order.end(), {line_axis, unit_axis});
  std::vector<Term> bounds;
  for (const int axis : order)
    bounds.insert(bounds.end(), {0, compose::extent_of(input.extents[axis]),
                                 axis == line_axis || axis == unit_axis ? kSide : 1});
  add_grid(bounds, [&](const std::vector<Term>& counters) {
    std::vector<Term> offsets(order.size());
    for (std::size_t k = 0; k < order.size(); ++k) offsets[order[k]] = counters[k];
    std::vector<Term> operands = offsets;
    operands.insert(operands.end(), {kSide, kSide});
    const Type square{input.dtype, {{kSide}, {kSide}}};
    const Term tile = add_node(Op::LoadTile, square, operands,
                               {.index = from, .tensor_axes = {line_axis, unit_axis}});
    store_tile(to, {unit_axis, line_axis}, offsets, kSide,
               compose::add_node(Op::Transpose, square, {tile}));
  });
}

class Redirector final : public Rewriter {
 public:
  Redirector(const Program& traced, Declarations declarations, const std::map<int, int>& copies)
      : Rewriter(traced, Folding::Off), copies_(copies) {
    out.declarations() = std::move(declarations);
  }

 private:
  Value rewrite(Value node) override {
    if (!reads_tensor(node->op) || !copies_.contains(node->index())) return copy(node);
    Node read = remapped(node);
    read.attributes.index = copies_.at(node->index());
    return out.add(std::move(read));
  }

  const std::map<int, int>& copies_;
};

}  // namespace

LineReads::LineReads(const Program& traced) : inputs_(traced.signature->parameters.size()) {
  Builder out{traced, Folding::On};
  const compose::Composing composing{out};
  std::map<int, Reads> reads;
  count_reads(traced.body, Term{1}, reads);
  for (const auto& [position, tensor] : reads)
    if (traced.signature->parameters[position].role == Role::In && tensor.axes.size() == 1 &&
        !tensor.axes.contains(-1))
      inputs_[position].emplace(Input{*tensor.axes.begin(), HostValue{tensor.elements.value()}});
}

int LineReads::crosswise_axis(int position, const detail::Layout& tensor,
                              const std::int64_t* words) const {
  const std::optional<Input>& input = inputs_[position];
  if (!input || tensor.strides[input->axis] == 1 || tensor.shape[input->axis] < kSide) return -1;
  const std::int64_t elements = detail::element_count(tensor.shape);
  // A copy would hold every repeat of a broadcast or a sliding window.
  if (elements < kFewestElements || may_repeat_elements(tensor) ||
      input->elements.evaluate(words).value_or(0) < elements / kSparsest)
    return -1;
  for (int axis = 0; axis < std::ssize(tensor.shape); ++axis)
    if (tensor.strides[axis] == 1 && tensor.shape[axis] >= kSide / 4) return axis;
  return -1;
}

std::optional<Program> copy_crosswise_inputs(Staging& staging, const Program& traced) {
  std::map<int, int> copies;
  for (int position = 0; const Parameter& input : traced.signature->parameters) {
    if (const int axis = traced.tensors[position].line_axis; axis >= 0)
      copies[position] = staging.add_temporary(input.dtype, input.extents, {}, axis);
    ++position;
  }
  for (const auto& pair : copies)
    staging.add_stage(
        {stage_of(staging.declarations(), [&] { copy_in_squares(pair.first, pair.second); }),
         fmt::format("copies {}, whose lines are not contiguous; a tensor in which they are would "
                     "save this pass over memory",
                     traced.signature->argument_name(pair.first))});
  if (copies.empty()) return std::nullopt;
  return Redirector{traced, staging.declarations(), copies}.run();
}

}  // namespace pto::jit
