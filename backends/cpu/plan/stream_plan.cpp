#include "backends/cpu/plan/stream_plan.hpp"

#include <algorithm>

#include "backends/cpu/plan/vectors.hpp"
#include "jit/ir/access.hpp"

namespace pto::jit::cpu {
namespace {

/// A narrower tile is part of a row, whose other parts are stored at other times.
constexpr std::int64_t kNarrowestTileBytes = 1024;

}  // namespace

StreamPlan::StreamPlan(const Program& planned) : program_(planned) {
  walk(planned.body, [&](Value node) {
    if (reads_tensor(node->op) || node->op == Op::Atomic) read_.insert(node->index());
  });
  for (const Value sweep : find_all(planned.body, Op::Sweep))
    if (const Value anchor = find_anchor(sweep)) anchored_.insert(anchor->index());
}

bool StreamPlan::may_stream(Value access) const {
  const bool stores_rows = access->op == Op::Store && is_contiguous(access) && !is_indexed(access);
  if (access->op != Op::Prefetch && !stores_rows) return false;
  return !program_.is_scratch(access->index()) && !read_.contains(access->index()) &&
         program_.capacity(access->shape().cols) >= kNarrowestTileBytes / bytes_of(access->dtype());
}

Value StreamPlan::find_anchor(Value sweep) const {
  const std::vector<Value>& body = sweep->regions[0].nodes;
  const auto needs_whole_vectors = [](Value node) {
    return node->op == Op::Set || node->op == Op::Scan || is_reduction(node->op);
  };
  const auto anchor = std::ranges::find_if(
      body, [&](Value node) { return node->op == Op::Store && may_stream(node); });
  const bool may_start_anywhere =
      std::ranges::none_of(body, needs_whole_vectors) && find_shared_by_lanes(sweep).empty();
  return anchor != body.end() && may_start_anywhere ? *anchor : nullptr;
}

}  // namespace pto::jit::cpu
