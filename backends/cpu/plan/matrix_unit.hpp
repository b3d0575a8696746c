// Which instructions multiply the factors of a product.
#pragma once

#include "backends/cpu/machine.hpp"
#include "jit/ir/access.hpp"

namespace pto::jit::cpu {

struct Unit {
  enum class Kind : std::uint8_t { MultiplyAdds, DotProducts, Tiles };

  Kind kind = Kind::MultiplyAdds;
  DType dtype = DType::FP32;  ///< What the factors are converted to.

  /// It depends on nothing but what two factors share, so one packed copy serves every product.
  static Unit choose(const Machine& machine, DType factor, std::int64_t depth);

  [[nodiscard]] DType sum_type() const;
  /// The elements along the depth that share a lane with one sum.
  [[nodiscard]] int group() const { return bytes_of(sum_type()) / bytes_of(dtype); }
  /// The elements along the depth that one instruction takes.
  [[nodiscard]] int depth_step() const { return group() * (kind == Kind::Tiles ? kTileSide : 1); }
  /// A dot product of bytes takes one signed and one unsigned factor. So the left one has its top
  /// bits flipped, which shifts each element by 128, and the product of that shift is subtracted.
  [[nodiscard]] bool flips_left() const { return kind == Kind::DotProducts && !is_float(dtype); }
};

/// Whether an Accumulate reads its right factor where it lies. Any other packs it.
bool streams_right(const Machine& machine, Value product, const NodeMap<int>& uses);

}  // namespace pto::jit::cpu
