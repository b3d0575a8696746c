#include "tests/fuzz/kernels/planted.hpp"

#include <deque>
#include <map>

#include "jit/ir/rewriter.hpp"
#include "jit/runtime/backend.hpp"

namespace pto::jit {
namespace {

/// A wrong simplification: what to use for a node, or null to leave it.
using Mistake = Value (*)(Builder& out, const Node& node);

const std::map<std::string, Mistake> kMistakes = {
    {"maximum_drops_nan",
     [](Builder& out, const Node& node) -> Value {
       if (node.op != Op::Max || !is_float(node.dtype())) return nullptr;
       return out.select(out.apply(Op::Gt, node.operands), node.operands[0], node.operands[1]);
     }},
    {"padding_is_summed",
     [](Builder& out, const Node& node) -> Value {
       if (node.op != Op::Reduce || node.attributes.combiner != Op::Add) return nullptr;
       const Value tile = node.operands[0];
       Node sum = node;
       sum.operands[0] = out.add({Op::FillPad, tile->type, {tile, out.real(tile->dtype(), 1)}});
       return out.add(std::move(sum));
     }},
    {"product_is_fused",
     [](Builder& out, const Node& node) -> Value {
       if (node.op != Op::Sub || !is_float(node.dtype())) return nullptr;
       const Value product = node.operands[0];
       if (product->op != Op::Mul) return nullptr;
       return out.apply(Op::Fma, {product->operands[0], product->operands[1],
                                  out.apply(Op::Neg, {node.operands[1]})});
     }},
    {"reciprocal_is_used",
     [](Builder& out, const Node& node) -> Value {
       if (node.op != Op::Div || !is_float(node.dtype()) || node.is_scalar()) return nullptr;
       const Value divisor = node.operands[1];
       if (!divisor->is_scalar() && divisor->op != Op::Broadcast) return nullptr;
       const Value reciprocal = out.apply(Op::Div, {out.real(node.dtype(), 1), divisor});
       return out.apply(Op::Mul, {node.operands[0], reciprocal});
     }},
    {"round_trip_is_dropped",
     [](Builder& /*out*/, const Node& node) -> Value {
       if (node.op != Op::Cast || node.operands[0]->op != Op::Cast) return nullptr;
       const Value original = node.operands[0]->operands[0];
       return original->type == node.type ? original : nullptr;
     }},
};

class FaultyPass final : public Rewriter {
 public:
  FaultyPass(const Program& program, Mistake mistake)
      : Rewriter(program, Folding::Off), mistake_(mistake) {}

 private:
  Value rewrite(Value node) override {
    const Value wrong = mistake_(out, remapped(node));
    return wrong != nullptr ? wrong : copy(node);
  }

  Mistake mistake_;
};

class FaultyBackend final : public Backend {
 public:
  FaultyBackend(Backend& sound, Mistake mistake) : sound_(sound), mistake_(mistake) {}

  [[nodiscard]] std::string name() const override { return "faulty " + sound_.name(); }
  [[nodiscard]] std::string description() const override { return name(); }
  [[nodiscard]] Sensitivity sensitivity() const override { return sound_.sensitivity(); }

  std::unique_ptr<Executable> compile(const Program& program,
                                      const KernelOptions& options) override {
    return sound_.compile(FaultyPass{program, mistake_}.run(), options);
  }

  GeneratedSource generate(const Program& program, const KernelOptions& options,
                           const Observer& observer) override {
    return sound_.generate(FaultyPass{program, mistake_}.run(), options, observer);
  }

 private:
  Backend& sound_;
  Mistake mistake_;
};

}  // namespace
}  // namespace pto::jit

namespace pto::fuzz {

std::vector<std::string> planted_faults() {
  std::vector<std::string> names;
  for (const auto& [name, mistake] : jit::kMistakes) names.push_back(name);
  return names;
}

Device with_fault(const Device& device, const std::string& fault) {
  if (!device.uses_host_memory()) throw Error{"faults are planted only in devices on the host"};
  static std::deque<jit::FaultyBackend> backends;
  return Device{backends.emplace_back(device.backend(), jit::kMistakes.at(fault))};
}

}  // namespace pto::fuzz
