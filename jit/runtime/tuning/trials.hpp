// Times kernels on a launch's arguments without changing them.
#pragma once

#include <deque>
#include <memory>
#include <span>
#include <vector>

#include <pto/host/launch.hpp>

#include "jit/ir/signature.hpp"

namespace pto::jit {

/// Each output is replaced by a copy with the same strides and alignment, as is every input that is
/// the same view. A kernel cannot write the other inputs, so those are used where they are.
class Trials {
 public:
  Trials(const Signature& signature, const Queue& queue,
         std::span<const detail::Argument> arguments);
  Trials(const Trials&) = delete;
  Trials& operator=(const Trials&) = delete;
  ~Trials() = default;

  /// The seconds of one launch, from fresh copies and with cold caches. Throws if it fails.
  double time(KernelState& kernel);

 private:
  struct Copy {
    detail::Layout layout;
    std::shared_ptr<void> memory;
    void* first_byte;
    const void* original;
    std::size_t bytes;
  };

  const detail::Layout* copy_of(const detail::Layout& tensor);
  std::shared_ptr<void> allocate(std::size_t bytes);

  const Signature& signature_;
  Queue queue_;
  Backend& backend_;
  std::vector<detail::Argument> arguments_;
  std::deque<Copy> copies_;
  std::size_t eviction_bytes_;
  std::shared_ptr<void> eviction_memory_;
};

}  // namespace pto::jit
