// Copies and fills that stay on their device, in the order of a queue. Their arguments are checked.
#pragma once

#include <pto/host/layout.hpp>

namespace pto::detail {

/// The two have one shape, and do not overlap.
void copy_on_device(const Queue& queue, const Layout& to, const Layout& from);
void fill_on_device(const Queue& queue, const Layout& layout, std::uint64_t bits);

}  // namespace pto::detail
