// Runs a kernel's lambda and records it. Variables are recorded as reads and writes, which
// `build_ssa` then removes.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include <pto/host/launch.hpp>
#include <pto/lang/recorder.hpp>

#include "jit/ir/builder.hpp"

namespace pto::jit {

/// The program in SSA form, as written: nothing is simplified.
Program trace(std::shared_ptr<const Signature> signature, detail::KernelBody& body,
              const Site& site);

/// Enforces the rules of scope while a lambda runs.
class Tracer {
 public:
  explicit Tracer(std::shared_ptr<const Signature> signature);
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  ~Tracer();

  /// This thread's tracer, told that `site` is being recorded.
  static Tracer& at(const Site& site);
  /// Null outside a kernel.
  static Tracer* current() noexcept;

  Builder& builder() { return builder_; }
  [[nodiscard]] const Signature& signature() const { return *signature_; }

  template <class... Values>
  [[noreturn]] void fail(fmt::format_string<Values...> what, Values&&... values) const {
    jit::fail(signature_->kernel, site_, what, std::forward<Values>(values)...);
  }

  detail::ValueId handle(Value value);
  [[nodiscard]] Value resolve(detail::ValueId value) const;
  [[nodiscard]] detail::TensorId tensor(int parameter) const { return {id_, parameter}; }
  [[nodiscard]] const Parameter& resolve(const detail::TensorId& tensor) const;
  [[nodiscard]] Size resolve(const Extent& extent) const;
  void fix_size(const Extent& extent, std::int64_t number);
  /// The steps of `limits`, which must be in range.
  [[nodiscard]] PerAxis<std::int32_t> steps_of(const detail::TileLimits& limits) const;
  [[nodiscard]] Shape tile_shape(Size rows, Size cols) const;

  detail::VariableId declare(const Type& type);
  Value get(detail::VariableId variable);
  void set(detail::VariableId variable, Value value);
  [[nodiscard]] bool is_carried(detail::VariableId variable) const;
  /// A loop that has read the variable fails if it ends before the variable is set again.
  void retire(detail::VariableId variable);
  /// Applies the rules for an `op` on `tensor` here.
  void note_access(Op op, int tensor);
  /// Whether the launch supplies `tensor`.
  Value presence(int tensor);

  /// Runs `body`, which may only compute scalars from scalars.
  void trace_combiner(const std::function<void()>& body);

  /// Opens the first region of `owner`.
  void open(Node owner);
  /// Adds the counter of the next axis to the loop that was just opened.
  Value add_counter(Value start, Value stop, Value step);
  /// Of the grid that is open; none outside it.
  [[nodiscard]] std::span<const Value> grid_counters() const;
  void open_next_arm();
  /// What owns the innermost open region.
  [[nodiscard]] Node& owner() { return owners_.back(); }
  Value close(std::vector<Value> yields = {});
  void abandon(const Site& site) { abandoned_ = abandoned_.value_or(site); }
  Program finish();

 private:
  /// They are numbered in the order that they open.
  struct Scope {
    Site site;
    bool open = true;
    bool in_grid = false;
    Op owner = Op::Grid;
  };
  struct Declared {
    int scope;
    Site site;
  };
  struct DeclaredVariable : Declared {
    std::ptrdiff_t scopes_at_last_read = 0;
  };
  struct Dropped {
    Site declared, loop;
  };

  void count_operations();
  void enter(const Node& owner);
  void leave(std::vector<Value> yields = {});
  void require_ours(std::uint32_t trace) const;
  void require_open(const Declared& origin) const;
  void require_intact() const;
  void require_no_store_outside_grid() const;

  std::shared_ptr<const Signature> signature_;
  Builder builder_;
  std::uint32_t id_;
  Tracer* outer_;
  Site site_;
  std::uint32_t counted_nodes_ = 0;
  std::size_t operations_ = 0;

  std::map<std::string, std::int64_t, std::less<>> fixed_sizes_;
  std::vector<Scope> scopes_;
  std::vector<int> open_scopes_;
  std::vector<Node> owners_;
  std::vector<std::pair<Value, Declared>> values_;
  std::vector<DeclaredVariable> variables_;
  std::vector<Value> grid_counters_;
  std::optional<Site> grid_, store_outside_grid_, abandoned_;
  std::map<std::uint32_t, int> vacant_;  ///< Retired variables, and the scopes that need them.
  std::optional<Dropped> dropped_;
};

}  // namespace pto::jit
