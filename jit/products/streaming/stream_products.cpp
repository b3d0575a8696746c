#include <algorithm>

#include "jit/ir/known_branches.hpp"
#include "jit/ir/polynomial.hpp"
#include "jit/ir/rewriter.hpp"
#include "jit/ir/verifier.hpp"
#include "jit/ir/without_unused.hpp"
#include "jit/products/depth_loops.hpp"
#include "jit/products/product_loops.hpp"
#include "jit/products/streaming/dependents.hpp"
#include "jit/products/streaming/steps.hpp"

namespace pto::jit {
namespace streaming {
namespace {

/// Tracing merges nothing, and the steps tell equal values by their identity.
class ValueNumbering final : public Rewriter {
 public:
  explicit ValueNumbering(const Program& traced)
      : Rewriter(traced, Folding::Off), equals_(traced) {}

 private:
  void rewrite_nodes(const Region& region) override {
    visible_.emplace_back();
    Rewriter::rewrite_nodes(region);
    visible_.pop_back();
  }

  Value rewrite(Value node) override {
    if (!has_result(node) || is_placement(node->op)) return copy(node);
    const Value first = equals_.representative(node);
    for (const std::map<Value, Value>& scope : visible_)
      if (const auto found = scope.find(first); found != scope.end()) return found->second;
    return visible_.back()[first] = copy(node);
  }

  Expansions equals_;
  std::vector<std::map<Value, Value>> visible_;
};

/// For a program whose regions are spelled, so that no check is lost.
Program without_idle_tiles(const Program& program, Size dim) {
  const Dependents tiles{program, dim};
  return without_unused(program, [&](Value node) {
    if (writes_tensor(node->op)) return false;
    return node->op == Op::SetValid || tiles.consumer(node) ||
           (tiles.spans(node) && is_sliceable(node, tiles.axis_of(node).value_or(Axis::Cols)));
  });
}

/// The operations that need all of a product at once.
std::vector<Value> find_obstacles(const Program& program, Size dim) {
  const Dependents tiles{program, dim};
  const auto is_streamed = [&](Value tile) { return tiles.is_streamed(tile); };
  std::vector<Value> obstacles;
  walk(program.body, [&](Value node) {
    const auto yields_stream = [&](const Region& region) {
      return std::ranges::any_of(region.yields, is_streamed);
    };
    const bool sums_over_it = node->op == Op::MatMul && node->operands[0]->shape().cols == dim;
    if ((!is_streamed(node) || sums_over_it) && !tiles.consumer(node) &&
        (std::ranges::any_of(node->operands, is_streamed) ||
         std::ranges::any_of(node->regions, yields_stream)))
      obstacles.push_back(node);
  });
  return obstacles;
}

/// Nothing if a product is needed whole. Slices of it computed again might round differently.
std::optional<Program> stream_along(const Program& traced, Size dim, const StreamLimits& limits,
                                    Notes& notes) {
  const auto tidy = [&](std::string_view step, const Program& program) {
    verify(program, step);
    return without_idle_tiles(ValueNumbering{program}.run(), dim);
  };
  Program program = as_reductions(ValueNumbering{traced}.run(), dim);
  program = tidy("spell_regions", spell_regions(program, dim));
  const std::vector<Value> obstacles = find_obstacles(program, dim);
  for (const Value obstacle : obstacles)
    notes.push_back({obstacle->site,
                     fmt::format("{} needs a product along all of {} at once, so that product is "
                                 "computed whole, in scratch memory and with no matrix unit.",
                                 obstacle->site.operation, traced.signature->to_string(dim)),
                     "store the product in one kernel, and do this in another."});
  if (!obstacles.empty()) return std::nullopt;
  program = tidy("factor_constants", factor_constants(program, dim));
  return tidy("write_loops", write_loops(program, dim, limits, notes));
}

std::vector<Size> find_dims_of_products(const Program& traced) {
  std::vector<Size> dims;
  for (const Value product : find_all(traced.body, Op::MatMul))
    for (const Size size : {product->shape().cols, product->shape().rows})
      if (size.is_named() && std::ranges::count(dims, size) == 0) dims.push_back(size);
  return dims;
}

std::optional<Program> stream_products(const Program& traced, const StreamLimits& limits,
                                       Notes& notes) {
  std::vector<Size> dims = find_dims_of_products(traced);
  if (dims.empty() || limits.tile_bytes == 0) return std::nullopt;
  Program program = take_known_branches(traced, traced.words);
  // A loop along one extent may remove what kept another from being streamed.
  Notes refusals;
  for (auto dim = dims.begin(); dim != dims.end();) {
    Notes said;
    std::optional<Program> streamed = stream_along(program, *dim, limits, said);
    std::ranges::move(said, std::back_inserter(streamed ? notes : refusals));
    if (!streamed) {
      ++dim;
      continue;
    }
    program = std::move(*streamed);
    refusals.clear();
    dims.erase(dim);
    dim = dims.begin();
  }
  std::ranges::move(refusals, std::back_inserter(notes));
  if (limits.wants_scalar_checks) program = with_scalar_checks(program);
  return program;
}

}  // namespace
}  // namespace streaming

std::optional<Program> with_product_loops(const Program& traced, const StreamLimits& streams,
                                          const DepthLimits& depths) {
  Notes unread;
  std::optional<Program> streamed = streaming::stream_products(traced, streams, unread);
  std::optional<Program> looped = with_depth_loops(streamed ? *streamed : traced, depths);
  return looped ? std::move(looped) : std::move(streamed);
}

Notes explain_streams(const Program& traced, const StreamLimits& limits) {
  Notes notes;
  streaming::stream_products(traced, limits, notes);
  return notes;
}

}  // namespace pto::jit
