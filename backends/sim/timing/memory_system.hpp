// DDR and the L2 cache in front of it, which all cores share. Each serves requests in the order
// that they come, at its own rate.
#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>

#include "backends/sim/machine.hpp"

namespace pto::jit::sim {

/// Evenly spaced runs of bytes.
struct Footprint {
  std::uint64_t address = 0;
  std::int64_t stride = 0;
  std::int32_t runs = 0;
  std::int32_t run_bytes = 0;
};

struct MemoryUse {
  std::int64_t ddr_bytes = 0;
  std::int64_t lines_read = 0;
  std::int64_t lines_found = 0;  ///< Of those read, the ones that L2 had or was already fetching.

  MemoryUse& operator+=(const MemoryUse& other);
};

/// L2 starts empty, and evicts the line that came first. It fetches whole lines, and writes each
/// changed line back once, while the cores go on.
class MemorySystem {
 public:
  struct Service {
    double end = 0;
    bool waits_for_ddr = false;
  };

  explicit MemorySystem(const SharedMemory& figures);

  Service serve(const Footprint& footprint, bool reads, bool writes, double start);

  /// When DDR has done all that it was asked.
  [[nodiscard]] double drained() const { return ddr_free_; }
  [[nodiscard]] const MemoryUse& use() const { return use_; }

 private:
  struct Line {
    std::int64_t evicted_by = 0;  ///< It is gone once this many lines have come.
    double ready = 0;
    bool is_changed = false;
  };
  static constexpr std::uint64_t kLinesPerPage = 256;
  using Page = std::array<Line, kLinesPerPage>;

  Line& line_at(std::uint64_t number);
  /// Returns when the line's bytes are in L2.
  double access(Line& line, bool reads, bool writes, double start);
  double use_ddr(double start);

  SharedMemory figures_;
  int line_bits_;
  std::unordered_map<std::uint64_t, Page> pages_;
  std::pair<const std::uint64_t, Page>* last_page_ = nullptr;
  std::int64_t arrivals_ = 0;
  double ddr_free_ = 0, l2_free_ = 0;
  MemoryUse use_;
};

}  // namespace pto::jit::sim
