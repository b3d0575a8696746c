// Sums down the columns of many rows, in a fixed order. Each grid iteration of a kernel adds up a
// stripe of rows, and later launches add up the stripes.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include <pto/kernels/optional_view.hpp>
#include <pto/kernels/support/variants.hpp>
#include <pto/pto.hpp>
#include <pto/temporary.hpp>

namespace pto::detail {

/// A layer's two parameters, whose gradients share their launches.
template <class T>
using OptionalPair = std::array<kernels::OptionalView<T>, 2>;

/// The division depends on nothing but the shape and the kind of device, and so does the rounding.
template <class T>
class Stripes {
 public:
  Stripes(const Queue& queue, std::int64_t rows, std::int64_t width, const OptionalPair<T>& totals);

  /// Stripe `k` is `range(k * offset(), k * offset() + span(), step())`, less the rows past the
  /// last.
  [[nodiscard]] std::int64_t count() const { return count_; }
  [[nodiscard]] std::int64_t offset() const { return interleaves_ ? 1 : rows_; }
  [[nodiscard]] std::int64_t step() const { return interleaves_ ? count_ : 1; }
  [[nodiscard]] std::int64_t span() const { return rows_ * step(); }
  /// Where the kernel stores a row of sums for each stripe, if that total is wanted.
  [[nodiscard]] kernels::OptionalView<accum_t<T>> sums(int total) const { return sums_[total]; }
  /// Queues the launches that write the totals.
  void add_up() const;

 private:
  Queue queue_;
  OptionalPair<T> totals_;
  std::int64_t width_;
  std::int64_t rows_ = 1;
  std::int64_t count_;
  /// A GPU runs its stripes side by side, and is fastest when they are in the same part of memory.
  bool interleaves_ = is_gpu(queue_.device);
  std::array<std::optional<TemporaryTensor<accum_t<T>>>, 2> sums_;
};

}  // namespace pto::detail
