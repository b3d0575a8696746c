#include "jit/stages/overwrite.hpp"

#include "jit/stages/compose_stage.hpp"

namespace pto::jit {
namespace {

void overwrite(int tensor, const TileMaker& make) {
  const Parameter parameter = compose::builder().declarations().signature->parameters[tensor];
  const int last = parameter.rank() - 1;
  const Shape shape = last == 0 ? Shape{{}, {2048}} : Shape{{8}, {256}};
  const PerAxis<int> axes = {last - 1, last};
  std::vector<Term> bounds;
  for (int axis = 0; axis <= last; ++axis)
    bounds.insert(bounds.end(),
                  {0, compose::extent_of(parameter.extents[axis]),
                   axis == last ? shape.cols.number : (axis == axes.rows ? shape.rows.number : 1)});
  add_grid(bounds, [&](const std::vector<Term>& offsets) {
    Node load{Op::LoadTile, {parameter.dtype, shape}, {}, {.index = tensor, .tensor_axes = axes}};
    for (const Term& offset : offsets) load.operands.push_back(offset.value());
    for (const Axis axis : kAxes) load.operands.push_back(compose::extent_of(shape[axis]).value());
    store_tile(tensor, axes, offsets, shape.cols.number, make(load));
  });
}

}  // namespace

Node from_tensor(int tensor, Node load) {
  load.type.dtype = compose::builder().declarations().tensors[tensor].dtype;
  load.attributes.index = tensor;
  return load;
}

void add_clearing(Staging& staging, int tensor, std::string purpose,
                  std::optional<HostValue> condition) {
  const auto zeros = [](const Node& load) {
    return Term{0}.as(load.dtype()).repeated_to(load.shape());
  };
  staging.add_stage({stage_of(staging.declarations(), [&] { overwrite(tensor, zeros); }),
                     std::move(purpose), std::move(condition)});
}

void add_overwriting(Staging& staging, const Program& traced, int tensor, std::string purpose,
                     const TileMaker& make) {
  const auto body = [&] { overwrite(tensor, make); };
  const bool has_grid = contains(traced.body, Op::Grid);
  staging.add_stage({has_grid ? stage_after(traced, staging.declarations(), body)
                              : stage_of(staging.declarations(), body),
                     std::move(purpose)});
}

}  // namespace pto::jit
