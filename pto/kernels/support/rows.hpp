// What kernels over the last dimension share, so that one source takes any rank and any strides.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <type_traits>

#include <pto/ad.hpp>
#include <pto/kernels/support/arguments.hpp>
#include <pto/kernels/support/variants.hpp>

namespace pto::detail::rows {

inline constexpr Dim<"A"> A;
inline constexpr Dim<"B"> B;
inline constexpr Dim<"C"> C;
inline constexpr Dim<"N"> N;
inline constexpr Dim<"V"> V;

template <class T>
using RowsIn = In<T, A, B, C, N, V>;
template <class T>
using RowsOut = Out<T, A, B, C, N, V>;

/// A row, in the type that it is computed in.
template <class T>
using Wide = Tile<1, V, accum_t<T>>;

/// The stride that steps through all the axes before the last, if one does.
std::optional<std::int64_t> row_stride(const Layout& layout);
std::int64_t count_rows(const Dimensions& shape);

/// Gives the tensors of one launch, which have one shape, the rank of `RowsIn`.
class Folding {
 public:
  template <class... Views>
  explicit Folding(const Views&... views) : is_flat_((is_matrix(views) && ...)) {}

  /// Whether all rows lie along N, so that finding one takes no division.
  [[nodiscard]] bool is_flat() const { return is_flat_; }

  template <class T>
  TensorView<T> operator()(const TensorView<T>& view) const {
    return with_rank(is_flat_ ? TensorView<T>{as_matrix(layout_of(view))} : view, kMaxRank);
  }

  template <class T>
  std::optional<TensorView<T>> operator()(const std::optional<TensorView<T>>& view) const {
    return view ? std::optional{(*this)(*view)} : std::nullopt;
  }

 private:
  template <class T>
  static bool is_matrix(const TensorView<T>& view) {
    return row_stride(layout_of(view)).has_value();
  }
  template <class T>
  static bool is_matrix(const std::optional<TensorView<T>>& view) {
    return !view || is_matrix(*view);
  }
  static Layout as_matrix(const Layout& layout);

  bool is_flat_;
};

/// Launches the named kernel that `Make` gives, all of whose arguments must have one shape.
template <auto Make, class Features, class First, class... Others>
void launch_on_rows(Features features, const Queue& queue, const First& first,
                    const Others&... others) {
  const Folding fold{first, others...};
  features.is_flat = fold.is_flat();
  const auto& made = kernel_with<Make>(features);
  int position = 0;
  (require_shape(features.name, queue, parameter_name(state_of(made), ++position), others,
                 first.shape()),
   ...);
  made(queue, fold(first), fold(others)...);
}

/// One row of each tensor of a kernel.
class Row {
 public:
  static Index count(bool is_flat);

  Row(const Index& number, bool is_flat);

  /// No fill reaches an output. It spares a loop over rows from tracking their valid regions.
  template <Extent Columns = V, class T>
  [[nodiscard]] Tile<1, Columns, accum_t<T>> load(const RowsIn<T>& tensor,
                                                  const Index& column = 0) const {
    return cast<accum_t<T>>(
        pto::load<1, Columns>(tensor, {at_[0], at_[1], at_[2], at_[3], column}, {.fill = 0}));
  }

  /// Zeros, if it is absent.
  template <class T>
  [[nodiscard]] Wide<T> load_tangent(const Optional<RowsIn<T>>& tensor) const {
    Wide<T> row = zeros<1, V, accum_t<T>>();
    when(present(tensor), [&] { row = load(tensor); });
    return row;
  }

  template <Extent Columns = V, class T>
  void store(const std::type_identity_t<Tile<1, Columns, accum_t<T>>>& values,
             const RowsOut<T>& tensor, const Index& column = 0) const {
    pto::store(cast<T>(values), {at_[0], at_[1], at_[2], at_[3], column}, tensor);
  }

 private:
  std::array<Index, kMaxRank - 1> at_;
};

template <Extent Columns = V, class T>
Tile<1, Columns, accum_t<T>> load_vector(const In<T, V>& vector, const Index& column = 0) {
  return cast<accum_t<T>>(load<1, Columns>(vector, {column}, {.fill = 0}));
}

template <class T>
Wide<T> load_vector_or(int absent, const Optional<In<T, V>>& vector) {
  Wide<T> row = full<1, V, accum_t<T>>(absent);
  when(present(vector), [&] { row = load_vector(vector); });
  return row;
}

}  // namespace pto::detail::rows
