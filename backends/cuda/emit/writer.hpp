// CUDA C++ text, and how the IR's types, values and operations are spelled in it.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "backends/cuda/plan/matrix/pipeline.hpp"
#include "jit/ir/access.hpp"

namespace pto::jit::cuda {

std::string_view type_name(DType dtype);
std::string type_name(const PanelLayout& panel);
std::string literal(DType dtype, Number number);

class Writer {
 public:
  Writer(const Program& planned, const Layout& chosen, const Pipeline& piped,
         const KernelOptions& options)
      : program(planned), layout(chosen), pipeline(piped), options_(options) {}

  template <class... Values>
  void line(fmt::format_string<Values...> format, Values&&... values) {
    append(fmt::format(format, std::forward<Values>(values)...));
  }
  /// Indents by the braces that the line opens and closes.
  void append(std::string_view text);
  std::string take() { return std::move(text_); }

  /// A constant's literal, or the name of another value.
  static std::string name(Value value);
  static std::string variable(int index) { return fmt::format("held{}", index); }
  static std::string extent(Size size);
  /// An element-wise operation on its operands' names.
  [[nodiscard]] std::string elementwise(Value node) const;
  /// Whether the element at `row` and `col` is inside the node's window.
  static std::string in_window(Value node, std::string_view row, std::string_view col);
  /// The `Access` of device/access.cuh for a load or store.
  [[nodiscard]] std::string access(Value node, bool once = false) const;
  /// Whether every pack of an access is provably aligned and inside its window.
  [[nodiscard]] bool is_all_one_piece(Value access) const {
    return alignment(access) == "Certain" && is_whole(access, Axis::Rows) &&
           is_whole(access, Axis::Cols);
  }
  /// Whether a load stays where it is while the peeled rows beside it start anywhere. Its packs are
  /// then seldom aligned, but they are in the cache, so it moves lane by lane.
  [[nodiscard]] bool is_misaligned_weight(Value access) const;
  /// The `Held` of device/tiles.cuh for one chunk of a tile.
  [[nodiscard]] std::string held(const Type& type, const Placement& placement = {}) const;

  const Program& program;
  const Layout& layout;
  const Pipeline& pipeline;

 private:
  [[nodiscard]] std::string_view alignment(Value access) const;

  const KernelOptions& options_;
  std::string text_;
  int depth_ = 0;
};

}  // namespace pto::jit::cuda
