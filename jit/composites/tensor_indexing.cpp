// Gathers from tensors and scatters to them. The primitive skips whatever lies outside the tensor;
// the other policies act on the indices first.
#include "jit/composites/ragged.hpp"
#include "jit/ir/facts.hpp"

namespace pto::detail::compose {
namespace {

/// `index + offset`; or where that would wrap, a number that `policy` treats as it would the sum.
Term offset_by(const Term& index, const Term& offset, const Term& size, OutOfRange policy) {
  const Term wide = index.as(DType::INT64);
  if (!jit::may_wrap(Op::Add, wide.value(), offset.value())) return wide + offset;
  if (policy == OutOfRange::wrap) return (wide % size) + (offset % size);
  const jit::Facts any;
  return maximum(minimum(wide, any.high - maximum(offset, 0)), any.low - minimum(offset, 0)) +
         offset;
}

/// An access whose offsets are given in the order of the view's axes.
class IndexedAccess {
 public:
  IndexedAccess(Op op, const TensorId& tensor)
      : op_(op),
        tensor_(tensor),
        parameter_(tracer().resolve(tensor)),
        offsets_(parameter_.rank()) {
    attributes_.index = tensor.parameter;
    tracer().note_access(op, tensor.parameter);
  }

  /// The row `offsets[rank - 2] + rows[i]`, from column `offsets[rank - 1]` on.
  void select_rows(std::span<const ValueId> offsets, const Ragged& rows, OutOfRange policy) {
    const int last = parameter_.rank() - 1;
    for (int axis = 0; axis <= last; ++axis) offsets_[tensor_.axes[axis]] = offsets[axis];
    const Term row = offset_by(rows.all, offsets[last - 1], size(last - 1), policy);
    index(last - 1, in_range(row, rows.counts, size(last - 1), policy, "rows"));
    attributes_.tensor_axes.cols = tensor_.axes[last];
  }

  /// Counts the elements in row-major order. An index outside them has a coordinate outside too.
  void select_elements(const Ragged& indices, OutOfRange policy) {
    Term count = 1;
    for (int axis = 0; axis < parameter_.rank(); ++axis) count = count * size(axis);
    Term rest = in_range(indices.all.as(DType::INT64), indices.counts, count, policy, "elements");
    for (int axis = parameter_.rank() - 1; axis > 0; --axis) {
      index(axis, rest % size(axis));
      rest = rest / size(axis);
    }
    index(0, rest);
  }

  [[nodiscard]] Ragged load(const Shape& shape, const Extents& limits) const {
    return Ragged{add_node(op_, {parameter_.dtype, shape}, with_offsets({limits.rows, limits.cols}),
                           attributes_)};
  }

  void store(const Term& tile, const Extents& limits) const {
    add_node(op_, tile.value()->type, with_offsets({limits.rows, limits.cols, tile}), attributes_);
  }

 private:
  [[nodiscard]] Term size(int axis) const {
    return extent_of(parameter_.extents[tensor_.axes[axis]]);
  }

  void index(int axis, const Term& indices) {
    offsets_[tensor_.axes[axis]] = indices;
    attributes_.indexed_axes |= 1U << tensor_.axes[axis];
  }

  [[nodiscard]] Term in_range(const Term& index, const Extents& counts, const Term& size,
                              OutOfRange policy, std::string_view what) const {
    if (policy == OutOfRange::clamp) return clamp(index, size - 1);
    if (policy == OutOfRange::wrap)
      return where(index % size < 0, (index % size) + size, index % size);
    if (policy == OutOfRange::fail)
      require_of_indices((index >= 0) & (index < size), index, counts,
                         fmt::format("index {{}} is outside the {{}} {} of argument {}; give an "
                                     "OutOfRange if that is meant",
                                     what, tensor_.parameter + 1),
                         {size});
    return index;
  }

  [[nodiscard]] std::vector<Term> with_offsets(std::initializer_list<Term> rest) const {
    std::vector<Term> operands = offsets_;
    operands.insert(operands.end(), rest);
    return operands;
  }

  Op op_;
  const TensorId& tensor_;
  const jit::Parameter& parameter_;
  std::vector<Term> offsets_;
  jit::Attributes attributes_;
};

}  // namespace

ValueId load_rows(const TensorId& tensor, std::span<const ValueId> offsets, ValueId rows,
                  const Extent& cols, OutOfRange policy, const Site& site) {
  const Tracer& tracer = Tracer::at(site);
  const Ragged indices = row_indices(rows);
  const Shape shape = tracer.tile_shape(indices.shape().rows, tracer.resolve(cols));
  IndexedAccess access{Op::LoadTile, tensor};
  access.select_rows(offsets, indices, policy);
  const Ragged tile = access.load(shape, {indices.counts.rows, extent_of(shape.cols)});
  return with_region(tile.all, {indices.region.rows, tile.region.cols}).id();
}

void store_rows(Op op, ValueId tile, const TensorId& tensor, std::span<const ValueId> offsets,
                ValueId rows, OutOfRange policy, const Site& site) {
  Tracer::at(site);
  const Ragged x{tile};
  const Ragged given = row_indices(rows);
  const Ragged indices{with_region(given.all, {agreed(x, given, Axis::Rows), 1})};
  IndexedAccess access{op, tensor};
  access.select_rows(offsets, indices, policy);
  access.store(x.all, {indices.counts.rows, x.counts.cols});
}

ValueId load_elements(const TensorId& tensor, ValueId indices, OutOfRange policy,
                      const Site& site) {
  Tracer::at(site);
  const Ragged places{indices};
  IndexedAccess access{Op::LoadTile, tensor};
  access.select_elements(places, policy);
  return with_region(access.load(places.shape(), places.counts).all, places.region).id();
}

void store_elements(Op op, ValueId tile, const TensorId& tensor, ValueId indices, OutOfRange policy,
                    const Site& site) {
  Tracer::at(site);
  const Ragged x{tile};
  const Ragged places = agreeing(Ragged{indices}, x);
  IndexedAccess access{op, tensor};
  access.select_elements(places, policy);
  access.store(x.all, places.counts);
}

}  // namespace pto::detail::compose
