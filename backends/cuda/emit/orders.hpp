// Calls of device/scan.cuh and device/sort.cuh.
#pragma once

#include "backends/cuda/emit/writer.hpp"

namespace pto::jit::cuda {

// For the first of sibling scans, in this order.

/// Before the loop over the scanned axis: the item, the combiner and the carry.
void declare_scan(Writer& out, Value scan);
/// Within that loop.
void declare_items(Writer& out, Value scan);
/// In a loop over lanes that has computed the scan's tiles.
void collect_item(Writer& out, Value scan);
void scan_items(Writer& out, Value scan);

/// In a later loop over lanes, the value of `scan`.
std::string scanned_element(Value scan, Value first_sibling);

void emit_sort(Writer& out, Value sort);

}  // namespace pto::jit::cuda
