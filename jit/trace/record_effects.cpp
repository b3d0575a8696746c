// The recorder's memory accesses, checks and control flow.
#include "jit/ir/faults.hpp"
#include "jit/trace/tracer.hpp"

namespace pto::detail::record {
namespace {

using namespace jit;

/// An access to one element, with the offsets back in the order of the parameter's own axes.
Node element_access(Tracer& tracer, Op op, const TensorId& tensor,
                    std::span<const ValueId> offsets) {
  Node node{
      op, {tracer.resolve(tensor).dtype}, std::vector<Value>(offsets.size()), {tensor.parameter}};
  for (std::size_t axis = 0; axis < offsets.size(); ++axis)
    node.operands[tensor.axes[axis]] = tracer.resolve(offsets[axis]);
  tracer.note_access(op, tensor.parameter);
  return node;
}

Node tile_access(Tracer& tracer, Op op, const TensorId& tensor, std::span<const ValueId> offsets,
                 const Shape& shape, const TileLimits& limits) {
  Node node = element_access(tracer, op, tensor, offsets);
  node.type.shape = shape;
  const std::size_t rank = offsets.size();
  if (rank > 1)
    node.attributes.tensor_axes = {tensor.axes[rank - 2], tensor.axes[rank - 1]};
  else
    node.attributes.tensor_axes[shape.rows.is_one() ? Axis::Cols : Axis::Rows] = 0;
  const PerAxis<std::int32_t> steps = tracer.steps_of(limits);
  for (const Axis axis : kAxes)
    if (const int along = node.attributes.tensor_axes[axis]; along >= 0)
      node.attributes.steps[along] = steps[axis];
  Builder& builder = tracer.builder();
  node.operands.push_back(limits.rows ? tracer.resolve(*limits.rows) : builder.extent(shape.rows));
  node.operands.push_back(limits.cols ? tracer.resolve(*limits.cols) : builder.extent(shape.cols));
  return node;
}

}  // namespace

TensorId tensor_parameter(int parameter) { return Tracer::at({}).tensor(parameter); }

ValueId present(const TensorId& tensor, const Site& site) {
  Tracer& tracer = Tracer::at(site);
  std::ignore = tracer.resolve(tensor);
  return tracer.handle(tracer.presence(tensor.parameter));
}

ValueId load(const TensorId& tensor, std::span<const ValueId> offsets, const Extent& rows,
             const Extent& cols, const TileLimits& limits, std::optional<ValueId> fill,
             const Site& site) {
  Tracer& tracer = Tracer::at(site);
  const Shape shape = tracer.tile_shape(tracer.resolve(rows), tracer.resolve(cols));
  Node node = tile_access(tracer, Op::LoadTile, tensor, offsets, shape, limits);
  if (fill) node.operands.push_back(tracer.resolve(*fill));
  return tracer.handle(tracer.builder().add(std::move(node)));
}

void store(Update update, ValueId tile, const TensorId& tensor, std::span<const ValueId> offsets,
           const TileLimits& limits, const Site& site) {
  Tracer& tracer = Tracer::at(site);
  const Value stored = tracer.resolve(tile);
  Node node = tile_access(tracer, update.op, tensor, offsets, stored->shape(), limits);
  node.type = stored->type;
  node.attributes.combiner = update.combiner;
  node.operands.push_back(stored);
  tracer.builder().add(std::move(node));
}

ValueId read(const TensorId& tensor, std::span<const ValueId> offsets,
             std::optional<ValueId> fallback, const Site& site) {
  Tracer& tracer = Tracer::at(site);
  Node node = element_access(tracer, Op::Read, tensor, offsets);
  if (fallback) node.operands.push_back(tracer.resolve(*fallback));
  return tracer.handle(tracer.builder().add(std::move(node)));
}

void write(ValueId scalar, const TensorId& tensor, std::span<const ValueId> offsets,
           const Site& site) {
  Tracer& tracer = Tracer::at(site);
  Node node = element_access(tracer, Op::Write, tensor, offsets);
  node.operands.push_back(tracer.resolve(scalar));
  tracer.builder().add(std::move(node));
}

ValueId fetch_add(ValueId scalar, const TensorId& tensor, std::span<const ValueId> offsets,
                  const Site& site) {
  Tracer& tracer = Tracer::at(site);
  Node node = element_access(tracer, Op::FetchAdd, tensor, offsets);
  node.operands.push_back(tracer.resolve(scalar));
  return tracer.handle(tracer.builder().add(std::move(node)));
}

void check(ValueId condition, std::string_view message, std::span<const ValueId> values,
           const Site& site) {
  Tracer& tracer = Tracer::at(site);
  Builder& builder = tracer.builder();
  if (values.size() > kMaxFaultValues)
    tracer.fail("a message shows at most {} values, not {}", kMaxFaultValues, values.size());
  std::vector<Value> shown;
  for (const ValueId value : values) shown.push_back(tracer.resolve(value));

  // Padding with true makes the condition valid everywhere, and no invalid element can fail it.
  Value holds = tracer.resolve(condition);
  holds = builder.add({Op::FillPad, holds->type, {holds, builder.integer(1, DType::Bool)}});
  for (const Axis axis : kAxes)
    if (!holds->shape()[axis].is_one()) holds = builder.reduce(Op::Min, axis, holds);
  builder.check(holds, std::string{message}, shown);
}

void print(std::string_view label, ValueId value, const Site& site) {
  Tracer& tracer = Tracer::at(site);
  tracer.builder().add({Op::PrintTile, {}, {tracer.resolve(value)}, {.text = std::string{label}}});
}

void open_loop(Op op, std::span<const Bounds> axes, std::span<ValueId> indices, const Site& site) {
  Tracer& tracer = Tracer::at(site);
  Builder& builder = tracer.builder();
  std::vector<Value> bounds;
  for (const Bounds& axis : axes) {
    const Value step = tracer.resolve(axis.step);
    if (step->op != Op::Constant || is_constant(step, 0))
      builder.check(builder.apply(Op::Ne, {step, builder.integer(0)}), "the step is zero", {});
    bounds.insert(bounds.end(), {tracer.resolve(axis.start), tracer.resolve(axis.stop), step});
  }
  tracer.open({op, {}, bounds});
  for (const Value* axis = bounds.data(); ValueId & index : indices) {
    index = tracer.handle(tracer.add_counter(axis[0], axis[1], axis[2]));
    axis += kBoundsPerAxis;
  }
}

void open_then(ValueId condition, const Site& site) {
  Tracer& tracer = Tracer::at(site);
  tracer.open({Op::If, {}, {tracer.resolve(condition)}});
}

void open_else() { Tracer::at({}).open_next_arm(); }

void close_region() { Tracer::at({}).close(); }

void abandon_region(const Site& site) noexcept {
  if (Tracer* tracer = Tracer::current()) tracer->abandon(site);
}

}  // namespace pto::detail::record
