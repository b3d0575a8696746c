// Spreads the code of a huge kernel over lambdas that are not inlined. Each starts by giving what
// it needs from others the usual names, so the code of a node is the same wherever it lands.
#pragma once

#include <functional>

#include "backends/cuda/emit/storage.hpp"
#include "backends/cuda/plan/scopes.hpp"

namespace pto::jit::cuda {

class Stretches {
 public:
  using EmitNode = std::function<void(Value)>;

  explicit Stretches(Writer& out);

  /// What the kernel's own function needs.
  void declare_kernel_storage();

  [[nodiscard]] bool divides(const Region& region) const {
    return scopes_.divided.contains(&region);
  }
  /// Emits the nodes of any region, divided or not.
  void emit(const Region& region, const EmitNode& emit_node);

  /// Names a value, and publishes it.
  void define(Value value, std::string_view expression);
  /// Copies a value to its record, if another stretch needs it.
  void publish(Value value);
  /// Returns from the kernel, through whatever stretches are running.
  void leave_kernel();

 private:
  void emit_scope(const Scope& scope, const EmitNode& emit_node);
  void call(const Scope& stretch, const EmitNode& emit_node);
  void declare_record(const Scope& scope);
  void declare_names(const Scope& scope);
  [[nodiscard]] std::string_view early_return() const;

  Writer& out_;
  Storage storage_;
  Scopes scopes_;
  int open_stretches_ = 0;
};

}  // namespace pto::jit::cuda
