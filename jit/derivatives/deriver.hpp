// What forward and reverse mode share. Each is a pass that replaces the innermost regions of its
// kind with their nodes and those of the derivative.
#pragma once

#include <functional>

#include "jit/derivatives/activity.hpp"
#include "jit/derivatives/linear.hpp"
#include "jit/ir/rewriter.hpp"

namespace pto::jit {

/// Whether a Jvp or Vjp has no other inside it.
bool is_innermost(Value derivative);

/// Of a LoadTile or a Read; null if it has none.
Value fill_of(const Program& program, Value load);

class Deriver : public Rewriter {
 public:
  explicit Deriver(const Program& source);

  Program derive();

 protected:
  using Hook = std::function<void(const Region&)>;

  /// Runs `body` with the activity of `region` as the current one.
  void differentiate(const Region& region, std::span<const Value> inputs,
                     std::span<const Value> outputs, const std::function<void()>& body);
  /// Does that for the rule of a WithJvp, at a tangent of zero. A rule is linear, so its derivative
  /// there is the rule itself.
  void differentiate_rule(Value with_jvp, const std::function<void()>& body);
  [[nodiscard]] bool is_active(Value value) const {
    return activity_ != nullptr && activity_->has(value);
  }
  [[nodiscard]] const Activity& activity() const { return *activity_; }

  /// Copies a node of the function, and freezes the maxima in it that only shift a row.
  Value copy_primal(Value node);
  /// The same, with `before` and `after` run at the start and the end of each of its regions.
  Value copy_primal(Value node, const Hook& before, const Hook& after);
  /// Nodes added from now on are the derivative of `old`.
  void start_rule(Value old);

  [[nodiscard]] Term term(Value old) const { return Term::of(mapped(old)); }
  [[nodiscard]] std::vector<Term> terms(std::span<const Value> old) const;
  /// A derivative that the user gives for `primal`. The launch fails if their regions differ.
  Linear given_for(Value primal, Value given);
  /// `linear`, which is the derivative of `value`, with zero outside the valid region of that.
  Linear within_valid(const Linear& linear, Value value);
  Linear within_valid(const Linear& linear, Value value, Axis axis);
  /// Whether the valid extent is a count, which every tile that meets the value then shares.
  [[nodiscard]] bool is_counted(Value value, Axis axis) const {
    return regions_[value][axis] == Validity::Counted;
  }
  /// The elements of an access that are in its tensor, and within its limits.
  compose::Box accessed(Value access);
  /// For an exponential: `linear`, with zero where its argument is -inf.
  Linear without_vanished(const Linear& linear, Value node);

  template <class... Values>
  [[noreturn]] void refuse(Value node, fmt::format_string<Values...> what,
                           Values&&... values) const {
    fail(source.signature->kernel, node->site, what, std::forward<Values>(values)...);
  }

  void rewrite_nodes(const Region& region) override;

 private:
  enum class Validity : std::uint8_t { Unknown, Counted, Unbounded };

  [[nodiscard]] Validity validity_of(Value node, Axis axis) const;
  void note_validity(Value node);
  [[nodiscard]] bool may_vanish(Value exponential) const;

  compose::Composing composing_{out};
  const Activity* activity_ = nullptr;
  NodeMap<bool> is_shift_{source};
  NodeMap<PerAxis<Validity>> regions_{source};
  std::map<const Region*, std::pair<const Hook*, const Hook*>> hooks_;
};

}  // namespace pto::jit
