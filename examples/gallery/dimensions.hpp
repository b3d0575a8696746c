// The named extents that the gallery's kernels share.
#pragma once

#include <pto/pto.hpp>

namespace gallery {

using namespace pto;

inline constexpr Dim<"B"> B;  ///< Sequences in a batch.
inline constexpr Dim<"T"> T;  ///< Steps in time, or tokens.
inline constexpr Dim<"H"> H;  ///< Attention heads.
inline constexpr Dim<"V"> V;  ///< Words in a vocabulary.
inline constexpr Dim<"G"> G;  ///< Groups of rows, or of weights that share a scale.
inline constexpr Dim<"M"> M;
inline constexpr Dim<"K"> K;
inline constexpr Dim<"N"> N;

}  // namespace gallery
