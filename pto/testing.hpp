// Helpers for testing kernels: random tensors, comparisons, and .npy files.
#pragma once

#include <pto/pto.hpp>
#include <pto/testing/compare.hpp>
#include <pto/testing/npy.hpp>
#include <pto/testing/random.hpp>
