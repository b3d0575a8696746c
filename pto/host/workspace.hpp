// Temporary memory for the library's own launches.
#pragma once

#include <memory>

#include <pto/host/tensor.hpp>

namespace pto::detail {

/// Points `layout` at new, dense memory, which lives in the queue's order as long as the result.
std::shared_ptr<void> borrow(Layout& layout, const Queue& queue);

/// A dense tensor with no set contents, for the launches queued during this object's life. Making
/// one neither waits for the device nor breaks a graph capture.
template <Element T>
class Workspace : public TensorView<T> {
 public:
  Workspace(const Queue& queue, const Dimensions& shape)
      : TensorView<T>({queue.device, T::dtype, nullptr, shape, {}}),
        memory_(borrow(this->layout_, queue)) {}

 private:
  std::shared_ptr<void> memory_;
};

}  // namespace pto::detail
