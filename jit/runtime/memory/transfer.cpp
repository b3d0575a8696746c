// Setting and reading the elements of a view of any strides on any device.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>
#include <vector>

#include <pto/host/layout.hpp>
#include <pto/temporary.hpp>

#include "jit/ir/number.hpp"
#include "jit/runtime/backend.hpp"
#include "jit/runtime/float_mode.hpp"
#include "jit/runtime/memory/axes.hpp"
#include "jit/runtime/memory/on_device.hpp"
#include "jit/runtime/memory/overlap.hpp"
#include "jit/runtime/memory/put_off_work.hpp"

namespace pto::detail {
namespace {

using jit::Number;

DType host_type(DType dtype) { return is_narrow_float(dtype) ? DType::FP32 : dtype; }

enum class Direction : std::uint8_t { ToHost, FromHost };

/// Calls `visit(address, position)` for each element in row-major order. Memory that the host
/// cannot address is staged around the visits.
template <class Visit>
void for_each_element(const Layout& layout, Direction direction, const Visit& visit) {
  const jit::StandardFloatMode mode;
  jit::Backend& backend = layout.device.backend();
  const std::int64_t bytes = bytes_of(layout.dtype);
  const std::int64_t below =
      reinterpret_cast<std::int64_t>(layout.data) - jit::byte_range(layout).begin;
  auto* origin = static_cast<std::byte*>(layout.data);
  std::byte* const lowest = origin - below;
  jit::settle(jit::byte_range(layout));
  std::vector<std::byte> staged;
  if (!backend.uses_host_memory()) {
    staged.resize(jit::byte_range(layout).end - jit::byte_range(layout).begin);
    if (direction == Direction::ToHost || !is_dense(layout))
      backend.download(staged.data(), lowest, staged.size());
    origin = staged.data() + below;
  }

  const std::size_t last = layout.shape.size() - 1;
  const std::int64_t width = layout.shape[last];
  const std::int64_t rows = element_count(layout.shape) / width;
  for (std::int64_t row = 0; row < rows; ++row) {
    std::int64_t offset = 0;
    std::int64_t rest = row;
    for (std::size_t axis = last; axis-- > 0; rest /= layout.shape[axis])
      offset += rest % layout.shape[axis] * layout.strides[axis];
    for (std::int64_t col = 0; col < width; ++col)
      visit(origin + ((offset + col * layout.strides[last]) * bytes), (row * width) + col);
  }
  if (direction == Direction::FromHost && !staged.empty())
    backend.upload(lowest, staged.data(), staged.size());
}

void require_writable(const Layout& layout, const Site& site) {
  if (!layout.writable) jit::fail({}, site, "this view was made from a pointer to const");
}

void require_on_device(const Queue& queue, const Layout& layout, std::string_view what,
                       const Site& site) {
  if (!queue.device.shares_memory_with(layout.device))
    jit::fail({}, site, "{} {}", what, on_another_device(layout.device, queue.device));
}

/// Waits for launches that may still use the memory. False if there is nothing to write.
bool prepare_to_write(const Layout& layout, const Site& site) {
  require_writable(layout, site);
  layout.device.synchronize();
  return element_count(layout.shape) > 0;
}

/// Data less than a step above a 16-bit type's largest number is rounded as `cast` rounds it, so
/// BF16 takes every float.
constexpr float kPastFP16 = 65536;

void require_range(const Layout& layout, std::span<const float> values, const Site& site) {
  const jit::StandardFloatMode mode;
  const auto fits = [&](float value) {
    return is_fp8(layout.dtype) ? jit::from_literal(value, layout.dtype).has_value()
                                : std::fabs(value) < kPastFP16 || !std::isfinite(value);
  };
  for (const float& value : values)
    if (!fits(value)) does_not_fit(layout, &value - values.data(), value, site);
}

std::optional<Number> as_element(const Literal& value, DType dtype) {
  const double range = dtype == DType::FP16 ? kPastFP16 : 0x1p128;
  if (is_half(dtype) && !value.integral && std::fabs(value.real) < range)
    return jit::convert(Number::from_real(value.real), DType::FP64, dtype);
  return jit::from_literal(value, dtype);
}

std::uint64_t bits_to_fill(const Layout& layout, const Literal& value, const Site& site) {
  const jit::StandardFloatMode mode;
  const std::optional<Number> number = as_element(value, layout.dtype);
  if (!number)
    jit::fail({}, site, "the number {} does not fit {}", jit::to_string(value),
              name_of(layout.dtype));
  require_writable(layout, site);
  return jit::encode(layout.dtype, *number);
}

}  // namespace

void copy_from_host(const Layout& layout, const void* values, std::int64_t count,
                    const Site& site) {
  if (count != element_count(layout.shape))
    jit::fail({}, site, "the shape {} needs {} values, not {}", to_string(layout.shape),
              element_count(layout.shape), count);
  if (layout.dtype == DType::FP16 || is_fp8(layout.dtype))
    require_range(layout, {static_cast<const float*>(values), static_cast<std::size_t>(count)},
                  site);
  if (!prepare_to_write(layout, site)) return;
  const DType host = host_type(layout.dtype);
  if (host == layout.dtype && is_dense(layout)) {
    layout.device.backend().upload(layout.data, values, count * bytes_of(host));
    return;
  }
  for_each_element(layout, Direction::FromHost, [&](std::byte* address, std::int64_t position) {
    const Number value = jit::load_element(
        host, static_cast<const std::byte*>(values) + (position * bytes_of(host)));
    jit::store_element(layout.dtype, address, value);
  });
}

void copy_to_host(const Layout& layout, void* values) {
  layout.device.synchronize();
  const std::int64_t count = element_count(layout.shape);
  if (count == 0) return;
  const DType host = host_type(layout.dtype);
  if (host == layout.dtype && is_dense(layout)) {
    layout.device.backend().download(values, layout.data, count * bytes_of(host));
    return;
  }
  for_each_element(layout, Direction::ToHost, [&](const std::byte* address, std::int64_t position) {
    jit::store_element(host, static_cast<std::byte*>(values) + (position * bytes_of(host)),
                       jit::load_element(layout.dtype, address));
  });
}

void does_not_fit(const Layout& layout, std::int64_t position, const Literal& value,
                  const Site& site) {
  jit::fail({}, site, "value {} is {}, which does not fit {}", position, jit::to_string(value),
            name_of(layout.dtype));
}

void no_room_on_host(const Layout& layout, const Site& site) {
  jit::fail({}, site, "out of memory on the host: it has no room for a copy of {} {}",
            name_of(layout.dtype), to_string(layout.shape));
}

void fill(const Layout& layout, const Literal& value, const Site& site) {
  const std::uint64_t bits = bits_to_fill(layout, value, site);
  if (!prepare_to_write(layout, site)) return;
  fill_on_device(layout.device, layout, bits);
  layout.device.synchronize();
}

void fill(const Queue& queue, const Layout& layout, const Literal& value) {
  const Site site{"fill", queue.where};
  require_on_device(queue, layout, "this view", site);
  fill_on_device(queue, layout, bits_to_fill(layout, value, site));
}

void copy(const Queue& queue, const Layout& to, const Layout& from) {
  const Site site{"copy_from", queue.where};
  require_writable(to, site);
  require_on_device(queue, to, "this view", site);
  require_on_device(queue, from, "the source", site);
  if (to.shape != from.shape)
    jit::fail({}, site, "the source has the shape {}, but this view has {}", to_string(from.shape),
              to_string(to.shape));
  if (may_repeat_elements(to))
    jit::fail({}, site, "this view's elements overlap, as a broadcast's do: shape {}, strides {}",
              to_string(to.shape), to_string(to.strides));
  if (!overlap(to, from)) return copy_on_device(queue, to, from);
  Layout between = to;
  const std::shared_ptr<void> memory = borrow(between, queue, /*zeroed=*/false);
  copy_on_device(queue, between, from);
  copy_on_device(queue, to, between);
}

std::shared_ptr<void> allocate_copy(Layout& layout, const Layout& from, const Site& site) try {
  std::shared_ptr<void> memory = allocate(layout, site);
  from.device.synchronize();
  if (layout.device.shares_memory_with(from.device)) {
    copy_on_device(layout.device, layout, from);
    layout.device.synchronize();
    return memory;
  }
  const std::int64_t count = element_count(layout.shape);
  std::vector<std::byte> values(count * bytes_of(host_type(layout.dtype)));
  copy_to_host(from, values.data());
  copy_from_host(layout, values.data(), count, site);
  return memory;
} catch (const std::bad_alloc&) {
  no_room_on_host(layout, site);
}

}  // namespace pto::detail
