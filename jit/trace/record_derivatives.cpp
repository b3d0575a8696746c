// The recorder's requests for derivatives. jit/derivatives answers them once tracing is over.
#include "jit/trace/tracer.hpp"

namespace pto::detail::record {

void open_derivative(Op op, std::span<const ValueId> operands, std::span<ValueId> parameters,
                     const Site& site) {
  jit::Tracer& tracer = jit::Tracer::at(site);
  jit::Builder& builder = tracer.builder();
  jit::Node node{op};
  for (const ValueId operand : operands) node.operands.push_back(tracer.resolve(operand));
  if (jit::is_derivative(op))
    node.attributes.target = static_cast<int>(builder.declarations().variables.size());
  tracer.open(node);

  const auto inputs = std::span{node.operands}.subspan(op == Op::WithJvp ? 1 : 0);
  for (int k = 0; ValueId & parameter : parameters) {
    parameter = tracer.handle(builder.add_parameter({Op::Carried, inputs[k]->type, {}, {k}}));
    ++k;
  }
}

void close_derivative(std::span<const ValueId> outputs, std::span<const ValueId> cotangents,
                      std::span<ValueId> results, const Site& site) {
  jit::Tracer& tracer = jit::Tracer::at(site);
  jit::Node& owner = tracer.owner();
  std::vector<jit::Value> yields;
  const auto yield = [&](std::span<const ValueId> values) {
    for (const ValueId value : values) yields.push_back(tracer.resolve(value));
  };
  yield(outputs);
  yield(owner.op == Op::Jvp ? outputs : cotangents);
  const std::vector<jit::Value>& parameters = tracer.builder().open_parameters();
  if (owner.op == Op::Vjp) yields.insert(yields.end(), parameters.begin(), parameters.end());
  owner.attributes.index = static_cast<int>(outputs.size());

  std::vector<jit::Value> values = tracer.close(std::move(yields))->results;
  const auto first_cotangent = values.begin() + std::ssize(outputs);
  values.erase(first_cotangent, first_cotangent + std::ssize(cotangents));
  for (std::size_t k = 0; k < results.size(); ++k) results[k] = tracer.handle(values[k]);
}

ValueId freeze(ValueId value, const Site& site) {
  jit::Tracer& tracer = jit::Tracer::at(site);
  const jit::Value source = tracer.resolve(value);
  return tracer.handle(tracer.builder().add({Op::Frozen, source->type, {source}}));
}

}  // namespace pto::detail::record
