// Copying elements between the host and a view of any strides on any device.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>
#include <vector>

#include <pto/host/layout.hpp>

#include "jit/ir/number.hpp"
#include "jit/runtime/backend.hpp"
#include "jit/runtime/float_mode.hpp"
#include "jit/runtime/memory/overlap.hpp"

namespace pto::detail {
namespace {

using jit::Number;

bool is_dense(const Layout& layout) {
  std::int64_t step = 1;
  for (std::size_t axis = layout.shape.size(); axis-- > 0; step *= layout.shape[axis])
    if (layout.shape[axis] != 1 && layout.strides[axis] != step) return false;
  return true;
}

DType host_type(DType dtype) { return is_half(dtype) ? DType::FP32 : dtype; }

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

/// Waits for launches that may still use the memory. False if there is nothing to write.
bool prepare_to_write(const Layout& layout, const Site& site) {
  if (!layout.writable) jit::fail({}, site, "this view was made from a pointer to const");
  layout.device.synchronize();
  return element_count(layout.shape) > 0;
}

/// Data less than a step above a 16-bit type's largest number is rounded as `cast` rounds it, so
/// BF16 takes every float. Only FP16 has a range that a float can pass.
constexpr float kPastFP16 = 65536;

void require_range_of_fp16(const Layout& layout, std::span<const float> values, const Site& site) {
  for (const float& value : values)
    if (std::fabs(value) >= kPastFP16 && std::isfinite(value))
      does_not_fit(layout, &value - values.data(), value, site);
}

std::optional<Number> as_element(const Literal& value, DType dtype) {
  const double range = dtype == DType::FP16 ? kPastFP16 : 0x1p128;
  if (is_half(dtype) && !value.integral && std::fabs(value.real) < range)
    return jit::convert(Number::from_real(value.real), DType::FP64, dtype);
  return jit::from_literal(value, dtype);
}

}  // namespace

void copy_from_host(const Layout& layout, const void* values, std::int64_t count,
                    const Site& site) {
  if (count != element_count(layout.shape))
    jit::fail({}, site, "the shape {} needs {} values, not {}", to_string(layout.shape),
              element_count(layout.shape), count);
  if (layout.dtype == DType::FP16)
    require_range_of_fp16(
        layout, {static_cast<const float*>(values), static_cast<std::size_t>(count)}, site);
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

void fill(const Layout& layout, const Literal& value, const Site& site) try {
  const jit::StandardFloatMode mode;
  const std::optional<Number> number = as_element(value, layout.dtype);
  if (!number)
    jit::fail({}, site, "the number {} does not fit {}", jit::to_string(value),
              name_of(layout.dtype));
  if (!prepare_to_write(layout, site)) return;
  const std::uint64_t bits = jit::encode(layout.dtype, *number);
  const std::size_t bytes = bytes_of(layout.dtype);
  if (!is_dense(layout)) {
    for_each_element(layout, Direction::FromHost,
                     [&](std::byte* address, std::int64_t) { std::memcpy(address, &bits, bytes); });
    return;
  }
  const std::size_t total = element_count(layout.shape) * bytes;
  std::vector<std::byte> pattern(std::min<std::size_t>(total, std::size_t{1} << 22));
  for (std::size_t at = 0; at < pattern.size(); at += bytes)
    std::memcpy(&pattern[at], &bits, bytes);
  for (std::size_t at = 0; at < total; at += pattern.size())
    layout.device.backend().upload(static_cast<std::byte*>(layout.data) + at, pattern.data(),
                                   std::min(pattern.size(), total - at));
} catch (const std::bad_alloc&) {
  no_room_on_host(layout, site);
}

}  // namespace pto::detail
