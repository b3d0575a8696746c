// Tensors, which own their memory, and views of a tensor's memory or the user's.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <new>
#include <source_location>
#include <type_traits>
#include <utility>
#include <vector>

#include <pto/host/layout.hpp>

namespace pto {
namespace detail {

/// C++ has no standard narrow floats, so any type of the size may stand for one, or for Bool.
template <class P, class T>
concept StorageFor =
    std::is_void_v<P> || std::is_same_v<std::remove_cv_t<P>, typename T::storage> ||
    (sizeof(P) == sizeof(typename T::storage) &&
     (!is_integer(T::dtype)
          ? bytes_of(T::dtype) <= 2
          : std::is_integral_v<P> && std::is_signed_v<P> == std::is_signed_v<typename T::storage>));

/// `std::vector<bool>` has no contiguous elements, so Bool values cross as bytes.
template <class T>
using transfer_t = std::conditional_t<T::dtype == DType::Bool, std::uint8_t, typename T::host>;

/// Whether `value` survives as a `Host`, but for rounding. Any number is true or false.
template <class Host, class Given>
bool survives_as(Given value) {
  if constexpr (std::is_floating_point_v<Host> && std::is_floating_point_v<Given>)
    return __builtin_isinf(value) || !__builtin_isinf(static_cast<Host>(value));
  else if constexpr (std::is_floating_point_v<Host> || std::is_same_v<Host, bool>)
    return true;
  else
    return std::in_range<Host>(+value);
}

}  // namespace detail

/// Any memory on a device, with strides in elements: sliced, transposed, broadcast or misaligned.
/// A view of a pointer to const can only be read, and one of a tensor keeps its memory alive.
template <Element T>
class TensorView {
  using Here = std::source_location;

 public:
  using element = T;
  using host = typename T::host;

  template <detail::StorageFor<T> P>
  TensorView(const Device& device, P* data, const Dimensions& shape, Here here = Here::current())
      : layout_(detail::make_layout(device, T::dtype, data, !std::is_const_v<P>, shape, {},
                                    {"TensorView", here})) {}

  template <detail::StorageFor<T> P>
  TensorView(const Device& device, P* data, const Dimensions& shape, const Dimensions& strides,
             Here here = Here::current())
      : layout_(detail::make_layout(device, T::dtype, data, !std::is_const_v<P>, shape, strides,
                                    {"TensorView", here})) {}

  explicit TensorView(const detail::Layout& layout, std::shared_ptr<void> memory = {})
      : layout_(layout), memory_(std::move(memory)) {}

  // There is no move, which could take a tensor's memory from under it.
  TensorView(const TensorView&) = default;
  TensorView& operator=(const TensorView&) & = default;
  ~TensorView() = default;

  template <class X>
  void operator=(X&& /*other*/) && {  // NOLINT(misc-unconventional-assign-operator)
    static_assert(sizeof(X) == 0,
                  "pto: assigning to a temporary view would write no element; use assign or fill");
  }

  [[nodiscard]] const Device& device() const { return layout_.device; }
  [[nodiscard]] const Dimensions& shape() const { return layout_.shape; }
  [[nodiscard]] const Dimensions& strides() const { return layout_.strides; }
  [[nodiscard]] int rank() const { return static_cast<int>(shape().size()); }
  /// The number of elements.
  [[nodiscard]] std::int64_t size() const { return detail::element_count(shape()); }
  /// A pointer on the device.
  [[nodiscard]] typename T::storage* data() const {
    return static_cast<typename T::storage*>(layout_.data);
  }

  /// The elements `start` to `stop - 1` of one axis, without a copy.
  [[nodiscard]] TensorView slice(int axis, std::int64_t start, std::int64_t stop,
                                 Here here = Here::current()) const {
    return TensorView{detail::slice(layout_, axis, start, stop, {"slice", here}), memory_};
  }

  /// The view whose axis k is axis `order[k]` of this one.
  [[nodiscard]] TensorView permute(const Dimensions& order, Here here = Here::current()) const {
    return TensorView{detail::permute(layout_, order, {"permute", here}), memory_};
  }

  /// The same elements in row-major order, without a copy; an error if no strides can do that. One
  /// extent may be -1, for whatever is left.
  [[nodiscard]] TensorView reshape(const Dimensions& shape, Here here = Here::current()) const {
    return TensorView{detail::reshape(layout_, shape, {"reshape", here}), memory_};
  }

  /// Whether the two share a byte. Views that only interleave do not.
  template <Element U>
  [[nodiscard]] bool overlaps(const TensorView<U>& other) const {
    return device().shares_memory_with(other.device()) &&
           detail::overlap(layout_, layout_of(other));
  }

  /// Whether two elements may have one address, as a broadcast's do. No output may.
  [[nodiscard]] bool may_repeat_elements() const { return detail::may_repeat_elements(layout_); }

  template <class N>
    requires std::is_integral_v<N> || (std::is_floating_point_v<N> && detail::is_float(T::dtype))
  void fill(N value, Here here = Here::current()) const {
    detail::fill(layout_, value, {"fill", here});
  }

  /// The same, in order with the launches on `queue`, and without waiting.
  template <class N>
    requires std::is_integral_v<N> || (std::is_floating_point_v<N> && detail::is_float(T::dtype))
  void fill(const Queue& queue, N value) const {
    detail::fill(queue, layout_, value);
  }

  /// Overwrites every element with that of `source`, in order with the launches on `queue`. The two
  /// have one shape and are on its device. They may overlap.
  void copy_from(const Queue& queue, const TensorView& source) const {
    detail::copy(queue, layout_, source.layout_);
  }

  /// Overwrites every element with `values`, given in row-major order. If one does not fit `T`,
  /// nothing is written.
  template <detail::NumberRange R = std::initializer_list<host>>
  void assign(const R& values, Here here = Here::current()) const try {
    using Given = std::remove_cvref_t<decltype(*values.begin())>;
    static_assert(detail::is_float(T::dtype) || std::is_integral_v<Given>,
                  "pto: an integer tensor takes integer values");
    const auto count = static_cast<std::int64_t>(values.size());
    if constexpr (std::is_same_v<Given, host> && requires { values.data(); }) {
      detail::copy_from_host(layout_, values.data(), count, {"Tensor", here});
    } else {
      std::vector<detail::transfer_t<T>> converted;
      converted.reserve(values.size());
      for (const Given value : values) {
        if (!detail::survives_as<host>(value))
          detail::does_not_fit(layout_, std::ssize(converted), value, {"Tensor", here});
        converted.push_back(static_cast<host>(value));
      }
      detail::copy_from_host(layout_, converted.data(), count, {"Tensor", here});
    }
  } catch (const std::bad_alloc&) {
    detail::no_room_on_host(layout_, {"Tensor", here});
  }

  /// Waits for the device, then copies the elements out in row-major order.
  [[nodiscard]] std::vector<host> to_vector(Here here = Here::current()) const try {
    std::vector<detail::transfer_t<T>> values(static_cast<std::size_t>(size()));
    detail::copy_to_host(layout_, values.data());
    if constexpr (T::dtype == DType::Bool)
      return {values.begin(), values.end()};
    else
      return values;
  } catch (const std::bad_alloc&) {
    detail::no_room_on_host(layout_, {"to_vector", here});
  }

  friend const detail::Layout& layout_of(const TensorView& view) { return view.layout_; }
  friend const std::shared_ptr<void>& memory_of(const TensorView& view) { return view.memory_; }

 protected:
  detail::Layout layout_;
  std::shared_ptr<void> memory_;  ///< Null for the user's own.
};

/// Dense, row-major memory on a device. Copying a tensor copies its elements.
template <Element T>
class Tensor : public TensorView<T> {
  using Here = std::source_location;

 public:
  /// All zeros.
  Tensor(const Device& device, const Dimensions& shape, Here here = Here::current())
      : TensorView<T>({device, T::dtype, nullptr, shape, {}}) {
    this->memory_ = detail::allocate(this->layout_, {"Tensor", here});
  }

  template <detail::NumberRange R = std::initializer_list<typename T::host>>
  Tensor(const Device& device, const Dimensions& shape, const R& values,
         Here here = Here::current())
      : Tensor(device, shape, here) {
    this->assign(values, here);
  }

  /// A dense copy of `view` on `device`.
  Tensor(const Device& device, const TensorView<T>& view, Here here = Here::current())
      : TensorView<T>({device, T::dtype, nullptr, view.shape(), {}}) {
    this->memory_ = detail::allocate_copy(this->layout_, layout_of(view), {"Tensor", here});
  }

  Tensor(const Tensor& other) : Tensor(other.device(), other) {}

  /// Leaves `other` with no elements.
  Tensor(Tensor&& other) noexcept : TensorView<T>(other.layout_, std::move(other.memory_)) {
    other.layout_.data = nullptr;
    other.layout_.shape[0] = 0;
  }

  Tensor& operator=(Tensor other) & noexcept {
    std::swap(this->layout_, other.layout_);
    this->memory_.swap(other.memory_);
    return *this;
  }

  ~Tensor() = default;

  [[nodiscard]] TensorView<T> view() const { return *this; }
};

}  // namespace pto
