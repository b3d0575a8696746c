// Memory that several launches pass between them, and that nothing needs afterwards.
#pragma once

#include <memory>

#include <pto/host/tensor.hpp>

namespace pto {
namespace detail {

/// Points `layout` at new, dense memory, which lives in the queue's order as long as the result.
std::shared_ptr<void> borrow(Layout& layout, const Queue& queue, bool zeroed);

}  // namespace detail

/// A dense tensor for the launches that are put on `queue` while it, or a view of it, lives. Its
/// memory is taken and returned in the queue's order, which neither waits for the device nor breaks
/// a graph capture. A copy is a view of the same memory.
template <Element T>
class TemporaryTensor : public TensorView<T> {
 public:
  /// Its elements are not set.
  TemporaryTensor(const Queue& queue, const Dimensions& shape)
      : TemporaryTensor(queue, shape, /*zeroed=*/false) {}

  static TemporaryTensor zeros(const Queue& queue, const Dimensions& shape) {
    return {queue, shape, /*zeroed=*/true};
  }

 private:
  TemporaryTensor(const Queue& queue, const Dimensions& shape, bool zeroed)
      : TensorView<T>({queue.device, T::dtype, nullptr, shape, {}}) {
    this->memory_ = detail::borrow(this->layout_, queue, zeroed);
  }
};

}  // namespace pto
