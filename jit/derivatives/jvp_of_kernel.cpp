// Forward mode on a whole kernel: each access to a float tensor is followed by the same access to
// that tensor's tangent. An output that the derived kernel declares an In is not written, though
// its tangent is.
#include "jit/derivatives/derivatives.hpp"
#include "jit/derivatives/forward_mode.hpp"
#include "jit/derivatives/partners.hpp"

namespace pto::jit {
namespace {

class KernelForward final : public ForwardMode {
 public:
  KernelForward(const Program& expanded, const Partners& tangents)
      : ForwardMode(expanded), tangents_(tangents) {
    out.declarations() = tangents.declarations();
    for (const auto& [tensor, partner] : tangents.all())
      out.declarations().tensors[partner].is_sum = source.tensors[tensor].is_sum;
    for (int tensor = 0; tensor < std::ssize(source.signature->parameters); ++tensor)
      if (is_dropped(tensor)) out.declarations().tensors[tensor] = {source.tensors[tensor].dtype};
  }

 private:
  [[nodiscard]] bool is_dropped(int tensor) const {
    return !source.is_scratch(tensor) && source.signature->parameters[tensor].is_output() &&
           !tangents_.declarations().signature->parameters[tensor].is_output();
  }

  void rewrite_nodes(const Region& region) override {
    if (&region != &source.body) return ForwardMode::rewrite_nodes(region);
    const auto loads = find_those(source, [&](Value node) {
      return (reads_tensor(node->op) || node->op == Op::FetchAdd) && tangents_.has(node->index());
    });
    const auto stores = find_those(source, [&](Value node) {
      return writes_tensor(node->op) && tangents_.has(node->index());
    });
    differentiate(region, loads, stores, [&] { ForwardMode::rewrite_nodes(region); });
  }

  Value rewrite(Value node) override {
    const bool is_access = reads_tensor(node->op) || writes_tensor(node->op);
    if (is_access && !tangents_.has(node->index()) && is_float(node->dtype()) &&
        source.signature->parameters[node->index()].role == Role::InOut)
      out.check(out.integer(0, DType::Bool),
                fmt::format("argument {} is read and written, so its tangent cannot be absent",
                            node->index() + 1),
                {});
    if (!writes_tensor(node->op)) return ForwardMode::rewrite(node);
    const bool is_kept = !is_dropped(node->index());
    if (!tangents_.has(node->index())) return is_kept ? ForwardMode::rewrite(node) : nullptr;
    const Value copied = is_kept ? copy_primal(node) : nullptr;
    start_rule(node);
    store_tangent(node);
    return copied;
  }

  [[nodiscard]] Node on_tangent(Value access) const {
    Node twin = remapped(access);
    twin.attributes.index = tangents_.of(access->index());
    return twin;
  }

  Derivative loaded_tangent(Value load) override {
    if (!tangents_.has(load->index())) return std::nullopt;
    Node twin = on_tangent(load);
    if (fill_of(source, load) != nullptr) twin.operands.back() = out.integer(0, load->dtype());
    return Linear{Term::of(out.add(std::move(twin)))};
  }

  void store_tangent(Value store) {
    if (store->attributes.combiner != Op::Add && store->op != Op::Contend) return contend(store);
    if (store->op == Op::FetchAdd && is_used(store))
      refuse(store,
             "the old value depends on the order of the iterations, so it has no tangent; pass it "
             "through ad::constant, or count in integers");
    const Value stored = store->operands.back();
    const Derivative derivative = tangent(stored);
    if (!derivative &&
        (store->op == Op::AtomicTile || store->op == Op::FetchAdd || store->op == Op::Deposit))
      return;
    Node twin = on_tangent(store);
    twin.operands.back() = shaped_like(derivative, term(stored)).value();
    out.add(std::move(twin));
  }

  /// No iteration knows whether it has the extreme, so a later stage finds out.
  void contend(Value extreme) {
    Node twin = on_tangent(extreme);
    const Term candidate = term(extreme->operands.back());
    if (extreme->op == Op::GridReduce) {
      Node cleared = twin;
      cleared.attributes.combiner = Op::Add;
      cleared.operands.back() = shaped_like(std::nullopt, candidate).value();
      out.add(std::move(cleared));
    }
    twin.op = Op::Contend;
    twin.attributes.target = extreme->index();
    twin.attributes.adds = extreme->op == Op::AtomicTile;
    twin.operands.push_back(shaped_like(tangent(extreme->operands.back()), candidate).value());
    out.add(std::move(twin));
  }

  [[nodiscard]] bool is_used(Value fetched) const {
    return !find_those(source, [&](Value node) {
              return activity().reaches_into(node) &&
                     std::ranges::count(node->operands, fetched) > 0;
            }).empty();
  }

  const Partners& tangents_;
};

}  // namespace

Program jvp_of_kernel(const Program& expanded, std::shared_ptr<const Signature> signature,
                      std::span<const Facts> words) {
  const Partners tangents{expanded, std::move(signature), words, false};
  return KernelForward{expanded, tangents}.derive();
}

}  // namespace pto::jit
