// What a fragment of C++ in the manual may take for granted.
#pragma once

#include <cmath>
#include <cstdio>
#include <iostream>

#include <pto/ad.hpp>
#include <pto/kernels.hpp>
#include <pto/pto.hpp>
#include <pto/sim.hpp>
#include <pto/testing.hpp>

using namespace pto;

inline constexpr Dim<"M"> M;
inline constexpr Dim<"N"> N;
inline constexpr Dim<"K"> K;
inline constexpr Dim<"V"> V;
