// The stages of a kernel while they are made, and the extents and tensors that are appended for
// them.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "jit/composites/ragged.hpp"
#include "jit/stages/stages.hpp"

namespace pto::jit {

namespace compose = detail::compose;
using compose::Term;

/// Old scalars, and what stands for them in the program that terms now go to.
using Copies = std::map<Value, Value>;

/// Computes an old scalar again, from the launch's arguments and what `copies` already has. Nothing
/// if it depends on anything else.
std::optional<Term> recompute(Value scalar, Copies& copies);

class Staging {
 public:
  explicit Staging(const Program& traced);

  /// With all that has been appended so far.
  [[nodiscard]] Declarations declarations() const;

  /// For each launch, the host works out the terms that `compute` makes.
  [[nodiscard]] HostValue on_host(const std::function<Term()>& compute) const;
  Size add_extent(std::string name, const std::function<Term()>& compute);
  /// An extent that is as large as any can be, unless `Stages::fix_extent` lowers it.
  Size add_limit(std::string name);
  /// Row-major, unless another than the last is to be the `unit_axis`. Returns its index.
  int add_temporary(DType dtype, std::vector<Size> extents, const Site& site,
                    std::optional<int> unit_axis = std::nullopt, int line_bytes = kAlignedBytes);

  void add_stage(Stage stage);
  Stages finish() { return std::move(stages_); }

 private:
  Signature signature_;
  Declarations declarations_;
  Stages stages_;
};

}  // namespace pto::jit
