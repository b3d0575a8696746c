#include "backends/cuda/emit/stretches.hpp"

namespace pto::jit::cuda {

Stretches::Stretches(Writer& out)
    : out_(out),
      storage_(out),
      scopes_(divide_into_scopes(out.program, out.layout.fragments.warps > 0)) {}

void Stretches::declare_kernel_storage() {
  if (!divides(out_.program.body)) storage_.declare_all();
  declare_record(scopes_.all.front());
}

void Stretches::emit(const Region& region, const EmitNode& emit_node) {
  if (divides(region))
    emit_scope(*scopes_.divided.at(&region), emit_node);
  else
    for (const Value node : region.nodes) emit_node(node);
}

void Stretches::define(Value value, std::string_view expression) {
  out_.line("const {} {} = {};", type_name(value->dtype()), Writer::name(value), expression);
  publish(value);
}

void Stretches::publish(Value value) {
  if (const auto home = scopes_.value_homes.find(value); home != scopes_.value_homes.end())
    out_.line("record{0}.{1} = {1};", home->second->number, Writer::name(value));
}

void Stretches::leave_kernel() { out_.append(early_return()); }

/// A stretch with checks returns whether they held.
std::string_view Stretches::early_return() const {
  return open_stretches_ > 0 ? "return false;" : "return;";
}

void Stretches::emit_scope(const Scope& scope, const EmitNode& emit_node) {
  declare_record(scope);
  declare_names(scope);
  for (const Value node : scope.nodes) emit_node(node);
  for (const Scope* part : scope.parts) call(*part, emit_node);
}

void Stretches::call(const Scope& stretch, const EmitNode& emit_node) {
  out_.line("const auto stretch{} = [&]() __attribute__((noinline)) {{", stretch.number);
  ++open_stretches_;
  emit_scope(stretch, emit_node);
  --open_stretches_;
  if (stretch.has_checks) out_.line("return true;");
  out_.line("}};");
  if (stretch.has_checks)
    out_.line("if (!stretch{}()) {}", stretch.number, early_return());
  else
    out_.line("stretch{}();", stretch.number);
}

void Stretches::declare_record(const Scope& scope) {
  if (scope.shared_values.empty() && scope.shared_variables.empty()) return;
  out_.line("struct {{");
  for (const Value value : scope.shared_values)
    out_.line("{} {};", type_name(value->dtype()), Writer::name(value));
  for (const int variable : scope.shared_variables)
    if (storage_.is_held(variable)) out_.line("{};", storage_.held_declarator(variable));
  out_.line("}} record{};", scope.number);
}

void Stretches::declare_names(const Scope& scope) {
  for (const auto& [id, value] : scope.imports)
    out_.line("const {0} {1} = record{2}.{1};", type_name(value->dtype()), Writer::name(value),
              scopes_.value_homes.at(value)->number);
  std::set<int> own;
  for (const int variable : scope.variables) {
    const auto home = scopes_.variable_homes.find(variable);
    if (home != scopes_.variable_homes.end() && storage_.is_held(variable))
      out_.line("auto& {0} = record{1}.{0};", Writer::variable(variable), home->second->number);
    else
      own.insert(variable);
  }
  storage_.declare_some(own, scope.tensors);
}

}  // namespace pto::jit::cuda
