#include <algorithm>

#include <pto/kernels/support/rounding.hpp>
#include <pto/kernels/support/stripes.hpp>
#include <pto/kernels/support/variants.hpp>

namespace pto::detail {
namespace {

constexpr Dim<"stripes"> S;
constexpr Dim<"V"> V;

constexpr std::int64_t kFewStripes = 8;
constexpr std::int64_t kManyStripes = 1024;
constexpr std::int64_t kBundle = 64;

/// Enough stripes to fill the device, but no shorter than keeps their sums small beside the rows.
std::int64_t rows_in_stripe(const Device& device, std::int64_t rows, std::int64_t width) {
  if (!is_gpu(device))
    return std::max<std::int64_t>(divide_up(rows, std::clamp<std::int64_t>(rows / 32, 4, 128)), 8);
  // About twice the columns that a large GPU has room to hold at once.
  constexpr std::int64_t kGpuColumns = 1 << 22;
  constexpr std::int64_t kWorthwhileRows = 8;
  const std::int64_t stripes = divide_up(kGpuColumns, std::max<std::int64_t>(width, 32));
  return std::max(
      divide_up(rows, stripes),
      std::clamp<std::int64_t>(divide_up(kWorthwhileRows * rows, stripes), 1, kWorthwhileRows));
}

template <int Columns, class Real>
Tile<1, Columns, Real> add_as_tile(const In<Real, S, V>& sums, const Index& column) {
  return col_sum(load<S, Columns>(sums, {0, column}));
}

template <int Columns, class Real>
Tile<1, Columns, Real> add_row_by_row(const In<Real, S, V>& sums, const Index& column) {
  Tile<1, Columns, Real> total = zeros<1, Columns, Real>();
  for (Index stripe : range(size(S)))
    total += load<1, Columns>(sums, {stripe, column}, {.fill = 0});
  return total;
}

/// A few stripes would leave most of a tall tile's threads idle.
template <class T, bool AreFew>
void add_stripes(Optional<In<accum_t<T>, S, V>> first_sums,
                 Optional<In<accum_t<T>, S, V>> second_sums, Optional<Out<T, V>> first_total,
                 Optional<Out<T, V>> second_total) {
  using Real = accum_t<T>;
  constexpr int kColumns = AreFew ? 256 : 32;
  constexpr auto sum_of = AreFew ? add_row_by_row<kColumns, Real> : add_as_tile<kColumns, Real>;
  for (Index column : grid(range(0, size(V), kColumns))) {
    when(present(first_total),
         [&] { store(cast<T>(sum_of(first_sums, column)), {column}, first_total); });
    when(present(second_total),
         [&] { store(cast<T>(sum_of(second_sums, column)), {column}, second_total); });
  }
}

template <class T>
void add(const Queue& queue, std::int64_t stripes, const OptionalPair<accum_t<T>>& sums,
         const OptionalPair<T>& totals) {
  const auto& kernel = stripes <= kFewStripes ? kernel_of<add_stripes<T, true>>("add_stripes")
                                              : kernel_of<add_stripes<T, false>>("add_stripes");
  kernel(queue, sums[0], sums[1], totals[0], totals[1]);
}

/// The same dense memory with another shape.
template <class T>
OptionalPair<T> reshaped(const std::array<std::optional<TemporaryTensor<T>>, 2>& pair,
                         const Dimensions& shape) {
  const Dimensions strides = shape.size() == 1 ? Dimensions{1} : Dimensions{shape[1], 1};
  OptionalPair<T> views;
  for (std::size_t k = 0; k < pair.size(); ++k)
    if (const auto& dense = pair[k])
      views[k].emplace(Layout{dense->device(), T::dtype, layout_of(*dense).data, shape, strides});
  return views;
}

}  // namespace

template <class T>
Stripes<T>::Stripes(const Queue& queue, std::int64_t rows, std::int64_t width,
                    const OptionalPair<T>& totals)
    : queue_(queue), totals_(totals), width_(width), count_(rows) {
  if (!totals[0] && !totals[1]) return;
  rows_ = rows_in_stripe(queue.device, rows, width);
  count_ = divide_up(rows, rows_);
  if (count_ > kManyStripes) count_ = round_up(count_, kBundle);
  for (std::size_t k = 0; k < totals.size(); ++k)
    if (totals[k]) sums_[k].emplace(queue, Dimensions{count_, width});
}

template <class T>
void Stripes<T>::add_up() const {
  if (!sums_[0] && !sums_[1]) return;
  if (count_ <= kManyStripes) return add<T>(queue_, count_, {sums(0), sums(1)}, totals_);

  // Many stripes are narrow, with too few columns to fill the device. Side by side in bundles they
  // have enough, and leave one bundle to add up.
  std::array<std::optional<TemporaryTensor<accum_t<T>>>, 2> bundle;
  for (std::size_t k = 0; k < sums_.size(); ++k)
    if (sums_[k]) bundle[k].emplace(queue_, Dimensions{kBundle, width_});
  const std::int64_t bundles = count_ / kBundle;
  add<accum_t<T>>(queue_, bundles, reshaped(sums_, {bundles, kBundle * width_}),
                  reshaped(bundle, {kBundle * width_}));
  add<T>(queue_, kBundle, {bundle[0], bundle[1]}, totals_);
}

template class Stripes<FP64>;
template class Stripes<FP32>;
template class Stripes<FP16>;
template class Stripes<BF16>;

}  // namespace pto::detail
