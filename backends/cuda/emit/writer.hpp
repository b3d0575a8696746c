// CUDA C++ text, and how the IR's types, values and operations are spelled in it.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "backends/cuda/plan/matrix/pipeline.hpp"
#include "backends/cuda/plan/packs.hpp"
#include "jit/ir/scan.hpp"

namespace pto::jit::cuda {

/// Whether the hardware has a faster, rougher form of an operation.
bool has_approximation(Value node);

std::string_view type_name(DType dtype);
std::string type_name(const PanelLayout& panel);
std::string literal(DType dtype, Number number);

class Writer {
 public:
  Writer(const Program& planned, const Layout& chosen, const Pipeline& piped, const Target& chip,
         const KernelOptions& chosen_options)
      : program(planned), layout(chosen), pipeline(piped), target(chip), options(chosen_options) {}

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
  /// The type of a position along an extent.
  [[nodiscard]] std::string_view index_type(Size size) const {
    return program.capacity(size) < (1 << 30) ? "int" : "i64";
  }
  /// An element-wise operation on its operands' names.
  [[nodiscard]] std::string elementwise(Value node) const;
  /// Whether the element at `row` and `col` is inside the node's window.
  [[nodiscard]] std::string in_window(Value node, std::string_view row, std::string_view col) const;
  /// The `Access` of device/access.cuh for a load or store.
  [[nodiscard]] std::string access(Value node, bool once = false) const;
  /// Whether every pack of an access is provably aligned and inside its window.
  [[nodiscard]] bool is_all_one_piece(Value access) const {
    return alignment(access) == Alignment::Certain && is_whole(access, Axis::Rows) &&
           is_whole(access, Axis::Cols);
  }
  [[nodiscard]] Alignment alignment(Value access) const {
    return alignment_of(program, layout, access);
  }
  [[nodiscard]] bool is_swizzled(Value access) const {
    return program.is_scratch(access->index()) &&
           layout.scratch_tensors.at(access->index()).swizzle > 0;
  }
  /// The `IndexedAccess` of device/access.cuh.
  [[nodiscard]] std::string indexed_access(Value node) const;
  /// The `Footprint` of device/access.cuh for an access's tensor.
  [[nodiscard]] std::string footprint(Value access) const;
  /// The type of device/atomic.cuh that does an Atomic.
  static std::string_view atomic(Value node);
  /// The `Staged` of device/ahead.cuh for a load that runs ahead, in the current trip's stage.
  [[nodiscard]] std::string staged(Value load) const;

  /// The `Held` of device/tiles.cuh for one chunk of a tile.
  [[nodiscard]] std::string held(const Type& type, const Placement& placement = {}) const;

  const Program& program;
  const Layout& layout;
  const Pipeline& pipeline;
  const Target& target;
  const KernelOptions& options;
  const NodeMap<Value> first_siblings = find_first_siblings(program);

 private:
  [[nodiscard]] std::string_view span_type(Value node, Axis axis) const;
  [[nodiscard]] std::string span(Value node, Axis axis) const;
  [[nodiscard]] std::string span_types(Value node) const;
  [[nodiscard]] std::string strides_and_spans(Value node) const;

  std::string text_;
  int depth_ = 0;
};

}  // namespace pto::jit::cuda
