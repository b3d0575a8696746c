// The code for products, their panels, and the waits between them.
#pragma once

#include <functional>

#include "backends/cuda/emit/writer.hpp"
#include "backends/cuda/plan/matrix/actions.hpp"

namespace pto::jit::cuda {

class Products {
 public:
  Products(Writer& out, const Target& target);

  /// Ahead of the kernel.
  void define_instructions();
  /// At its top, where every thread passes.
  void declare_rings();
  /// At the top of the group's own code.
  void prepare_group();

  /// The group's side of a region; `emit_node` writes whatever is not about products.
  void emit_region(const Region& region, const std::function<void(Value)>& emit_node);
  /// A producer's side of a LoadPanel.
  void produce(Value load);
  /// Ahead of a return from the middle of the kernel.
  void abandon(bool is_producer);

 private:
  void run(Value node, const std::function<void(Value)>& emit_node);
  void consume(Value load);
  void accumulate(Value product);
  [[nodiscard]] std::string source(Value load) const;
  [[nodiscard]] std::string box(Value load, const TensorMap& map, int number) const;
  [[nodiscard]] bool sets_shared_factor(Value node) const;
  void await(const Action& action);

  Writer& out_;
  const Pipeline& pipeline_;
  Actions actions_;
};

}  // namespace pto::jit::cuda
