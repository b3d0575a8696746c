// The code for products, their panels, and the waits between them.
#pragma once

#include "backends/cuda/matrix/waits.hpp"
#include "backends/cuda/writer.hpp"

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

  /// Around each node that the group runs, and at the end of each region.
  void before(Value node);
  void after(Value node);
  void end(const Region& region);
  /// Ahead of a return from the middle of the kernel.
  void abandon();

  /// The two sides of a LoadPanel.
  void produce(Value load);
  void consume(Value load);
  void accumulate(Value product);

 private:
  [[nodiscard]] std::string source(Value load) const;
  [[nodiscard]] std::string box(Value load, const TensorMap& map, int number) const;
  [[nodiscard]] bool sets_shared_factor(Value node) const;
  void await(const Busy& busy);
  void release_retired();

  Writer& out_;
  const Pipeline& pipeline_;
  Waits waits_;
};

}  // namespace pto::jit::cuda
