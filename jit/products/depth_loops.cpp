#include "jit/products/depth_loops.hpp"

#include <algorithm>
#include <bit>
#include <deque>
#include <set>

#include "jit/ir/rewriter.hpp"
#include "jit/ir/without_unused.hpp"
#include "jit/products/slicer.hpp"

namespace pto::jit {
namespace {

bool has_named_depth(Value node) {
  return node->op == Op::MatMul && node->operands[0]->shape().cols.is_named() &&
         is_fixed(node->shape());
}

/// The products that only start the sum of another of the same depth. One loop serves them all, so
/// that a GPU loads the factors of one while it multiplies those of another.
std::set<Value> find_joined(const Program& program) {
  const NodeMap<int> uses = count_uses(program);
  std::set<Value> joined;
  for (const Value product : find_all(program.body, Op::MatMul)) {
    const Value start = product->operands[2];
    if (has_named_depth(product) && has_named_depth(start) && uses[start] == 1 &&
        start->depth == product->depth && start->operands[0]->type == product->operands[0]->type)
      joined.insert(start);
  }
  return joined;
}

std::int64_t choose_depth(Value product, std::int64_t trip_bytes) {
  constexpr std::int64_t kDeepest = 256;
  constexpr std::int64_t kShallowestBytes = 32;
  const int bytes = bytes_of(product->operands[0]->dtype());
  const std::int64_t lines = product->shape().rows.number + product->shape().cols.number;
  const auto fitting = std::bit_floor(static_cast<std::uint64_t>(trip_bytes / lines / bytes));
  return std::clamp(static_cast<std::int64_t>(fitting), kShallowestBytes / bytes, kDeepest);
}

/// The load that a slice is, but for its orientation, type and place; else null.
Value load_behind(Value slice) {
  while (slice->op == Op::Transpose || slice->op == Op::Cast || is_placement(slice->op))
    slice = slice->operands[0];
  return slice->op == Op::LoadTile ? slice : nullptr;
}

class DepthLooper final : public Rewriter {
 public:
  DepthLooper(const Program& traced, std::int64_t trip_bytes, Aliases aliases)
      : Rewriter(traced, Folding::Off),
        trip_bytes_(trip_bytes),
        aliases_(aliases),
        joined_(find_joined(traced)) {}

  /// The tiles of the new program that may no longer be needed.
  std::set<Value> sliced;

 private:
  Value rewrite(Value node) override {
    if (joined_.contains(node)) return mapped(node->operands[2]);
    if (has_named_depth(node)) return loop_over_depth(node);
    const Value copied = copy(node);
    if (writes_tensor(node->op)) last_write_ = copied->id;
    return copied;
  }

  Value loop_over_depth(Value product) {
    std::deque<Value> products = {product};
    while (joined_.contains(products.front()->operands[2]))
      products.push_front(products.front()->operands[2]);
    const Slicer::MayRepeat may_repeat = [&, region = out.depth()](Value load) {
      if (load->op == Op::MatMul) return false;  // It could not be streamed, and so exists whole.
      const bool is_unchanged = load->depth == region && load->id > last_write_;
      return !source.tensors[load->index()].written &&
             (aliases_ == Aliases::Merged || is_unchanged);
    };
    const Term extent = detail::compose::extent_of(product->operands[0]->shape().cols);
    const Size depth{choose_depth(product, trip_bytes_)};
    Slicer slicer{may_repeat, std::identity{}};
    for (const Value each : products) {
      slicer.prepare(mapped(each->operands[0]), Axis::Cols);
      slicer.prepare(mapped(each->operands[1]), Axis::Rows);
    }
    for (const auto& [tile, axis] : slicer.remade()) sliced.insert(tile);
    // A product of no depth still has its checks, and its valid region.
    Node loop{Op::For,
              {},
              {out.integer(0), maximum(extent, 1).value(), out.extent(depth),
               mapped(product->operands[2])}};
    out.open_region();
    const Value counter = out.add_counter(loop.operands[0], loop.operands[1], loop.operands[2]);
    Value sum = out.add_parameter({Op::Carried, product->type});
    slicer.start_trip(Term::of(counter), depth);
    for (const Value each : products) sum = add_trip(each, slicer, extent, sum);
    loop.regions.push_back(out.close_region({sum}));
    return out.add(std::move(loop))->results[0];
  }

  Value add_trip(Value product, Slicer& slicer, const Term& extent, Value sum) {
    Term left = slicer.slice(mapped(product->operands[0]), Axis::Cols);
    const Term right = slicer.slice(mapped(product->operands[1]), Axis::Rows);
    out.follow(product);
    if (!ends_with_extent(left.value(), right.value())) {
      const detail::compose::Ragged ragged{left};
      left = detail::compose::with_region(
          left, {ragged.region.rows, minimum(ragged.counts.cols, slicer.part_of(extent))});
    }
    return out.add({Op::MatMul, product->type, {left.value(), right.value(), sum}});
  }

  /// Whether the last trip surely adds nothing for what lies past the summed extent.
  [[nodiscard]] bool ends_with_extent(Value left, Value right) const {
    int zero_fills = 0;
    for (const Value load : {load_behind(left), load_behind(right)}) {
      if (load == nullptr) continue;
      if (std::ssize(load->operands) == source.rank_of(load) + 2) return true;
      zero_fills += is_zero(load->operands.back()) ? 1 : 0;
    }
    return zero_fills == 2;
  }

  std::int64_t trip_bytes_;
  Aliases aliases_;
  std::set<Value> joined_;
  std::uint32_t last_write_ = 0;
  detail::compose::Composing composing_{out};
};

}  // namespace

std::optional<Program> with_depth_loops(const Program& traced, std::int64_t trip_bytes,
                                        Aliases aliases) {
  if (trip_bytes == 0 || std::ranges::none_of(find_all(traced.body, Op::MatMul), has_named_depth))
    return std::nullopt;
  DepthLooper looper{traced, trip_bytes, aliases};
  const Program looped = looper.run();
  // The slices make the same checks as the whole tiles did.
  return without_unused(looped, [&](Value node) { return looper.sliced.contains(node); });
}

}  // namespace pto::jit
