#include <algorithm>

#include "jit/ir/rewriter.hpp"
#include "jit/products/streaming/steps.hpp"
#include "jit/products/streaming/stream_loop.hpp"

namespace pto::jit::streaming {
namespace {

class Streamer final : public Rewriter {
 public:
  Streamer(const Program& factored, Size dim, const StreamLimits& limits)
      : Rewriter(factored, Folding::Off),
        tiles_(factored, dim),
        rounds_(factored, tiles_),
        limits_(limits),
        own_uses_(count_uses(factored)) {
    for (const Value product : find_all(factored.body, Op::MatMul))
      if (tiles_.consumer(product)) --own_uses_[product->operands[2]];
  }

  [[nodiscard]] const std::set<std::int64_t>& widths() const { return widths_; }

  void add_notes(Notes& notes) const {
    notes.insert(notes.end(), notes_.begin(), notes_.end());
    for (const Value product : find_all(source.body, Op::MatMul))
      if (loops_[product] > 0)
        notes.push_back(
            {product->site, fmt::format("The product is streamed along {} in {}, {} at a time.",
                                        source.signature->to_string(tiles_.dim()),
                                        counted(loops_[product], "loop"), *widths_.begin())});
  }

 private:
  struct Round {
    std::vector<Value> nodes;
    std::vector<Consumer> loop;
  };

  void rewrite_nodes(const Region& region) override {
    std::map<int, Round> rounds;
    for (const Value node : region.nodes) {
      const std::optional<Consumer>& consumer = tiles_.consumer(node);
      if (!consumer)
        rounds[rounds_.of(node)].nodes.push_back(node);
      else if (consumer->is_store() || own_uses_[node] > 0)
        rounds[rounds_.of(node)].loop.push_back(*consumer);
    }
    for (const auto& [number, round] : rounds) {
      for (const Value node : round.nodes) {
        out.follow(node);
        map(node, copy(node));
      }
      if (!round.loop.empty()) add_loop(round.loop);
    }
  }

  void add_loop(std::span<const Consumer> consumers) {
    const StreamLoop loop =
        write_loop(consumers, tiles_, rounds_, limits_, [&](Value old) { return mapped(old); });
    for (const auto& [node, result] : loop.results) map(node, result.value());
    widths_.insert(loop.width.number);
    for (const Value product : loop.products) {
      ++loops_[product];
      if (loop.skips_trips)
        notes_.push_back({product->site, "Trips that its mask hides are skipped."});
    }
    for (const Consumer& consumer : consumers)
      if (const ShiftedExponential* factor = rounds_.merged_by(consumer.node))
        notes_.push_back(
            {factor->peak->site, "The maximum and the sums of its exponentials share a loop."});
  }

  Dependents tiles_;
  Rounds rounds_;
  StreamLimits limits_;
  Notes notes_;
  /// A product that is only another's start is a term of that one's sum.
  NodeMap<int> own_uses_;
  NodeMap<int> loops_{source};  ///< How many compute each product.
  std::set<std::int64_t> widths_;
  compose::Composing composing_{out};
};

}  // namespace

Program write_loops(const Program& factored, Size dim, const StreamLimits& limits, Notes& notes) {
  Streamer streamer{factored, dim, limits};
  Program streamed = streamer.run();
  if (streamer.widths().size() <= 1) {
    streamer.add_notes(notes);
    return streamed;
  }
  // A product must round alike in every loop, or no element might equal the maximum of its row.
  StreamLimits narrowed = limits;
  narrowed.widest = *streamer.widths().begin();
  return write_loops(factored, dim, narrowed, notes);
}

}  // namespace pto::jit::streaming
