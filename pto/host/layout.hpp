// The untyped core of tensors and views, and the operations on it that the library compiles.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <pto/core/element.hpp>
#include <pto/core/site.hpp>
#include <pto/host/device.hpp>
#include <pto/host/dimensions.hpp>

namespace pto::detail {

struct Layout {
  Device device;
  DType dtype;
  void* data;
  Dimensions shape;
  Dimensions strides;  ///< In elements.
  bool writable = true;
};

/// Checks a view of the user's memory. Without `strides` it is dense and row-major.
Layout make_layout(const Device& device, DType dtype, const void* data, bool writable,
                   const Dimensions& shape, const std::optional<Dimensions>& strides,
                   const Site& site);

/// Points `layout` at new, dense, zeroed memory, which lives as long as the result.
std::shared_ptr<void> allocate(Layout& layout, const Site& site);

/// What an error says of a tensor that a launch cannot reach.
std::string on_another_device(const Device& tensor, const Device& launch);

std::int64_t element_count(const Dimensions& shape);
std::string to_string(const Dimensions& dimensions);

/// Whether they share a byte. Exact, except that a search which grows too long answers yes.
bool overlap(const Layout& a, const Layout& b);
/// False if each axis steps over all that the axes of smaller stride cover.
bool may_repeat_elements(const Layout& layout);

// `values` are the element type's host values, in row-major order.
void copy_from_host(const Layout& layout, const void* values, std::int64_t count, const Site& site);
void copy_to_host(const Layout& layout, void* values);
/// Waits for the device before and after.
void fill(const Layout& layout, const Literal& value, const Site& site);
// These two are ordered as launches on `queue` are.
void fill(const Queue& queue, const Layout& layout, const Literal& value);
void copy(const Queue& queue, const Layout& to, const Layout& from);
/// Points `layout` at a new, dense copy of `from`, which may be on any device.
std::shared_ptr<void> allocate_copy(Layout& layout, const Layout& from, const Site& site);
[[noreturn]] void does_not_fit(const Layout& layout, std::int64_t position, const Literal& value,
                               const Site& site);
[[noreturn]] void no_room_on_host(const Layout& layout, const Site& site);

Layout slice(const Layout& layout, int axis, std::int64_t start, std::int64_t stop,
             const Site& site);
Layout reshape(const Layout& layout, const Dimensions& shape, const Site& site);
Layout permute(const Layout& layout, const Dimensions& order, const Site& site);

}  // namespace pto::detail
