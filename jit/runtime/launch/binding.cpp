#include "jit/runtime/launch/binding.hpp"

#include <algorithm>

#include "jit/ir/number.hpp"
#include "jit/runtime/memory/overlap.hpp"
#include "jit/stages/line_accesses.hpp"

namespace pto::jit {
namespace {

using detail::Argument;
using detail::Layout;
using detail::to_string;
using jit::to_string;

class Binder {
 public:
  Binder(Binding& binding, const Signature& signature, const Queue& queue,
         std::span<const Argument> arguments)
      : binding_(binding), signature_(signature), queue_(queue), arguments_(arguments) {}

  void bind_all(const LineAccesses* lines) {
    bound_by_.fill(-1);
    // An extent that only absent tensors have is zero.
    std::fill_n(binding_.words.begin(), signature_.dims.size(), 0);
    for (int position = 0; position < std::ssize(arguments_); ++position) {
      binding_.storage[position] = static_cast<std::uint8_t>(position);
      if (!signature_.parameters[position].is_tensor())
        bind_scalar(position);
      else if (arguments_[position].tensor == nullptr)
        bind_absent(position);
      else
        bind_tensor(position);
    }
    for (int position = 0; position < std::ssize(arguments_); ++position) {
      const Layout* tensor = arguments_[position].tensor;
      binding_.transposed_axis[position] = static_cast<std::int8_t>(
          tensor != nullptr && lines != nullptr
              ? lines->transposed_axis(position, *tensor, binding_.words.data())
              : -1);
      if (tensor != nullptr) check_overlaps(position);
    }
  }

 private:
  template <class... Values>
  [[noreturn]] void fail(int position, fmt::format_string<Values...> what,
                         Values&&... values) const {
    jit::fail(signature_.kernel, {"launch", queue_.where}, "{} {}",
              signature_.argument_name(position),
              fmt::format(what, std::forward<Values>(values)...));
  }

  void bind_scalar(int position) {
    const Parameter& parameter = signature_.parameters[position];
    const Literal& given = arguments_[position].scalar;
    const std::optional<Number> number = from_literal(given, parameter.dtype);
    if (!number)
      fail(position, "is {}, which does not fit {}", to_string(given), name_of(parameter.dtype));
    binding_.words[parameter.word] = static_cast<std::int64_t>(encode(parameter.dtype, *number));
  }

  void bind_absent(int position) {
    const Parameter& parameter = signature_.parameters[position];
    if (!parameter.is_optional) fail(position, "is absent, but its parameter is not Optional");
    std::fill(&binding_.words[parameter.word], binding_.words.data() + parameter.end_word(), 0);
  }

  void bind_tensor(int position) {
    const Parameter& parameter = signature_.parameters[position];
    const Layout& tensor = *arguments_[position].tensor;
    if (!queue_.device.shares_memory_with(tensor.device))
      fail(position, "{}", detail::on_another_device(tensor.device, queue_.device));
    if (std::ssize(tensor.shape) != parameter.rank())
      fail(position, "has the shape {} of rank {}, but the kernel takes {} of rank {}",
           to_string(tensor.shape), tensor.shape.size(), signature_.to_string(parameter.extents),
           parameter.rank());

    binding_.words[parameter.word] = reinterpret_cast<std::int64_t>(tensor.data);
    if (parameter.is_optional) binding_.words[parameter.presence_word()] = 1;
    for (int axis = 0; axis < parameter.rank(); ++axis) {
      bind_extent(position, axis);
      binding_.words[parameter.stride_word(axis)] = tensor.strides[axis];
    }
    if (parameter.is_output()) check_output(position);
  }

  void bind_extent(int position, int axis) {
    const Parameter& parameter = signature_.parameters[position];
    const Dimensions& shape = arguments_[position].tensor->shape;
    const Size wanted = parameter.extents[axis];
    if (wanted.is_named() && bound_by_[wanted.dim] < 0) {
      bound_by_[wanted.dim] = position;
      binding_.words[wanted.dim] = shape[axis];
    }
    const std::int64_t expected = value_of(wanted, binding_.words.data());
    if (shape[axis] == expected) return;
    fail(position, "has the shape {}, but the kernel takes {}{}", to_string(shape),
         signature_.to_string(parameter.extents),
         wanted.is_named() ? fmt::format(", and {} makes {} = {}",
                                         signature_.argument_name(bound_by_[wanted.dim]),
                                         signature_.to_string(wanted), expected)
                           : "");
  }

  void check_output(int position) const {
    const Layout& tensor = *arguments_[position].tensor;
    if (!tensor.writable)
      fail(position, "is an output, but its view was made from a pointer to const");
    if (may_repeat_elements(tensor))
      fail(position,
           "is an output whose elements overlap, as a broadcast's do: shape {}, strides {}",
           to_string(tensor.shape), to_string(tensor.strides));
  }

  [[nodiscard]] bool is_copied(int position) const {
    return binding_.transposed_axis[position] >= 0 && !signature_.parameters[position].is_output();
  }

  void check_overlaps(int position) {
    const Layout& tensor = *arguments_[position].tensor;
    ranges_[position] = byte_range(tensor);
    for (int earlier = 0; earlier < position; ++earlier) {
      const Layout* other = arguments_[earlier].tensor;
      if (other == nullptr || !ranges_[position].intersects(ranges_[earlier])) continue;
      if (!signature_.parameters[position].is_output() &&
          !signature_.parameters[earlier].is_output())
        continue;
      if (is_same_view(tensor, *other)) {
        // Inputs that were unrelated until now are joined through this output.
        binding_.storage[position] =
            std::min(binding_.storage[position], binding_.storage[earlier]);
        binding_.storage[earlier] = binding_.storage[position];
        binding_.transposed_axis[earlier] = binding_.transposed_axis[position] = -1;
      } else if (is_copied(position) || is_copied(earlier)) {
        binding_.is_overwritten.set(is_copied(position) ? position : earlier);
      } else if (overlap(tensor, *other)) {
        fail(position,
             "partly overlaps {}, and one of them is an output; a kernel that can work in place "
             "needs the very same view",
             signature_.argument_name(earlier));
      }
    }
  }

  Binding& binding_;
  const Signature& signature_;
  const Queue& queue_;
  std::span<const Argument> arguments_;
  std::array<int, kMaxDims> bound_by_;
  std::array<ByteRange, kMaxParameters> ranges_;
};

}  // namespace

Binding::Binding(const Signature& signature, const Queue& queue,
                 std::span<const Argument> arguments, const LineAccesses* lines) {
  Binder{*this, signature, queue, arguments}.bind_all(lines);
}

}  // namespace pto::jit
