#include "backends/sim/timing/memory_system.hpp"

#include <algorithm>
#include <bit>

namespace pto::jit::sim {

MemoryUse& MemoryUse::operator+=(const MemoryUse& other) {
  ddr_bytes += other.ddr_bytes;
  lines_read += other.lines_read;
  lines_found += other.lines_found;
  return *this;
}

MemorySystem::MemorySystem(const SharedMemory& figures)
    : figures_(figures),
      line_bits_(std::countr_zero(static_cast<std::uint64_t>(figures.line_bytes))) {}

MemorySystem::Line& MemorySystem::line_at(std::uint64_t number) {
  if (last_page_ == nullptr || last_page_->first != number / kLinesPerPage)
    last_page_ = &*pages_.try_emplace(number / kLinesPerPage).first;
  return last_page_->second[number % kLinesPerPage];
}

double MemorySystem::use_ddr(double start) {
  use_.ddr_bytes += figures_.line_bytes;
  return ddr_free_ = std::max(ddr_free_, start) +
                     (static_cast<double>(figures_.line_bytes) / figures_.ddr_bytes_per_cycle);
}

double MemorySystem::access(Line& line, bool reads, bool writes, double start) {
  const bool is_there = arrivals_ < line.evicted_by;
  if (!is_there)
    line = {++arrivals_ + (figures_.l2_bytes >> line_bits_), reads ? use_ddr(start) : 0};
  if (writes && !std::exchange(line.is_changed, true)) use_ddr(start);
  if (!reads) return 0;
  ++use_.lines_read;
  use_.lines_found += is_there ? 1 : 0;
  return line.ready;
}

MemorySystem::Service MemorySystem::serve(const Footprint& footprint, bool reads, bool writes,
                                          double start) {
  const std::int64_t found_before = use_.lines_found - use_.lines_read;
  double ready = 0;
  std::uint64_t unseen = 0;  // Runs that are close together share lines.
  for (std::int64_t run = 0; run < footprint.runs; ++run) {
    const std::uint64_t first = footprint.address + (run * footprint.stride);
    const std::uint64_t last_line = (first + footprint.run_bytes - 1) >> line_bits_;
    for (unseen = std::max(unseen, first >> line_bits_); unseen <= last_line; ++unseen)
      ready = std::max(ready, access(line_at(unseen), reads, writes, start));
  }
  const double bytes = static_cast<double>(footprint.runs) * footprint.run_bytes;
  l2_free_ = std::max(l2_free_, start) + (bytes / figures_.l2_bytes_per_cycle);
  const bool has_missed = use_.lines_found - use_.lines_read < found_before;
  return {std::max(ready, l2_free_), has_missed || ready > start};
}

}  // namespace pto::jit::sim
