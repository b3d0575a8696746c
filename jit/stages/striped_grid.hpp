// The base of passes that give some of a grid's iterations to one worker, to run in order.
#pragma once

#include "jit/ir/rewriter.hpp"
#include "jit/stages/totals.hpp"

namespace pto::jit {

inline constexpr std::int64_t kMostStripes = 1 << 24;

/// Whether a counter runs upwards, and far enough from the ends of INT64 for `consecutive_share`.
bool has_plain_bounds(Value counter);

/// The start, stop and step of share number `share`, if such trips are cut into `count` runs.
std::vector<Term> consecutive_share(const Term& share, const Term& count, const Term& start,
                                    const Term& stop, const Term& step);

struct Stripes {
  GridAxes moving = {};  ///< They stay axes of the grid.
  GridAxes summed = {};  ///< They are cut into stripes.
  Size count = {};
  bool interleaves = false;
  bool is_one_each = false;  ///< Every iteration is a stripe.
};

class StripedGrid : public Rewriter {
 public:
  StripedGrid(const Program& traced, Declarations declarations, const Stripes& stripes);

 protected:
  /// Adds a grid over the stripes and the moving axes, whose counters `body` is given as copies.
  void add_stripes(Value grid, const std::function<void(const Term& stripe, Copies& copies)>& body);
  /// Adds the old grid's body, for each iteration of one stripe.
  void run_stripe(Value grid, const Term& stripe);

  [[nodiscard]] Term term(Value old) const { return Term::of(mapped(old)); }

 private:
  void loop_over_share(const Term& stripe, const Term& start, const Term& stop, const Term& step,
                       const std::function<void(Value counter)>& body);

  const Stripes& stripes_;
  compose::Composing composing_{out};
};

}  // namespace pto::jit
