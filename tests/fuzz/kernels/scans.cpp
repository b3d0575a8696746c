// Scans and reductions, with combiners that are exact in any grouping.
#include <fmt/format.h>

#include "tests/fuzz/kernels/statements.hpp"

namespace pto::fuzz {
namespace {

/// For one tile, `op` of the two. For two tiles, the maps h -> a h + b composed.
class AnyCombiner final : public detail::Combiner {
 public:
  AnyCombiner(Op op, DType dtype, const detail::Site& site) : op_(op), dtype_(dtype), site_(site) {}

  void operator()(std::span<const ValueId> given, std::span<ValueId> results) const override {
    const auto apply = [&](Op op, ValueId a, ValueId b) {
      return record::elementwise(op, dtype_, {a, b}, site_);
    };
    results[0] = apply(op_, given[0], given[results.size()]);
    if (results.size() == 2)
      results[1] = apply(Op::Add, apply(Op::Mul, given[2], given[1]), given[3]);
  }

 private:
  Op op_;
  DType dtype_;
  detail::Site site_;
};

void write_running_sum(Author& a, Value x, Axis axis, bool reversed) {
  const Int length = x.side(axis).length;
  const Value terms = cast(a, summable(a, x, length), accumulator_of(x.dtype));
  Value model = terms;
  if (is_float(x.dtype))
    model.bounds = {terms.bounds.magnitude * static_cast<double>(length + 1), terms.bounds.grain};
  a.offer(a.define(
      model,
      fmt::format("{}_cumsum({}, {{.reversed = {}}})", prefix_of(axis), terms.name, reversed),
      [=](Trace& t) { return compose::cumsum(t[terms], axis, reversed, t.site); }));
}

}  // namespace

void write_scan(Author& a) {
  const Value x = any_tile(a);
  const Axis axis = any_axis(a);
  const bool reversed = a.dice.percent(40);
  if (a.dice.percent(30)) return write_running_sum(a, x, axis, reversed);

  std::vector tiles = {x};
  Op op = a.dice.among({Op::Max, Op::Min});
  std::string operands = x.name;
  std::string combiner = fmt::format("[](auto a, auto b) {{ return {}(a, b); }}", info(op).name);
  // Each gradient of a scan of n tiles is a scan of n + n * n.
  const bool may_round = a.is_smooth() && is_float(x.dtype) && a.order <= 2;
  if ((may_round || detail::is_integer(x.dtype)) && a.dice.percent(70)) {
    tiles = {may_round ? apply(a, Op::Sin, {x}) : apply(a, Op::Or, x, 1), x};
    op = Op::Mul;
    operands = fmt::format("std::tuple{{{}, {}}}", tiles[0].name, x.name);
    combiner = "[](auto a, auto b, auto c, auto d) { return std::tuple{a * c, c * b + d}; }";
  }
  Value model = x;
  if (!is_float(x.dtype)) model.bounds = bounds_of_integers(x.dtype);
  const Value zero = constant(a, x.dtype, 0);
  const bool folds = a.dice.percent(30);
  if (folds) {
    model.side(axis) = {};
    model.valid(axis) = kOne;
  }
  const std::string call = folds
                               ? fmt::format("{}_reduce({}, {}, {})", prefix_of(axis), operands,
                                             tiles.size() == 2 ? "std::tuple{0, 0}" : "0", combiner)
                               : fmt::format("{}_scan({}, {}, {{.reversed = {}}})", prefix_of(axis),
                                             operands, combiner, reversed);
  a.offer(a.define(model, tiles.size() == 2 ? "std::get<1>(" + call + ")" : call, [=](Trace& t) {
    std::vector<ValueId> ids;
    for (const Value& tile : tiles) ids.push_back(t[tile]);
    const AnyCombiner combine{op, x.dtype, t.site};
    if (folds)
      compose::fold(ids, std::vector(ids.size(), t[zero]), combine, axis, t.site);
    else
      compose::scan(ids, combine, axis, reversed, t.site);
    return ids.back();
  }));
}

}  // namespace pto::fuzz
