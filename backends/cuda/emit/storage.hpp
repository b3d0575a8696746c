// The declarations of a kernel's variables and tensors.
#pragma once

#include <set>

#include "backends/cuda/emit/writer.hpp"

namespace pto::jit::cuda {

class Storage {
 public:
  explicit Storage(Writer& out);

  /// Each takes its place in the workspace after the one before.
  void declare_all();
  /// These find their own places, so any function may declare them, and several may.
  void declare_some(const std::set<int>& variables, const std::set<int>& tensors);

  /// Whether a variable is its elements, rather than an address of them.
  [[nodiscard]] bool is_held(int variable) const;
  /// "Held<...> held0"
  [[nodiscard]] std::string held_declarator(int variable) const;

 private:
  void declare_variable(int index, std::string_view workspace);
  void declare_tensor(int index, std::string_view workspace);
  [[nodiscard]] std::string start_of(int tensor, std::string_view workspace) const;
  std::string declare_place(const std::map<int, std::string>& offsets, int index,
                            std::string_view name);

  Writer& out_;
  const Program& program_;
  const Layout& layout_;
  // Expressions for the bytes that precede each in the workspace, if it is there.
  std::map<int, std::string> variable_offsets_;
  std::map<int, std::string> tensor_offsets_;
};

}  // namespace pto::jit::cuda
