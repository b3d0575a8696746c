// The losses of examples/losses/losses.hpp, as --loss names them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace example {

enum class Loss : std::uint8_t {
  CrossEntropy,
  SoftCapped,
  ZLoss,
  Focal,
  Entropy,
  ReverseKl,
  Brier
};

/// In the order of `Loss`.
inline constexpr std::array<std::string_view, 7> kLossNames = {
    "cross-entropy", "soft-capped", "z-loss", "focal", "entropy", "reverse-kl", "brier"};

constexpr std::string_view loss_name(Loss loss) {
  return kLossNames[static_cast<std::size_t>(loss)];
}

}  // namespace example
