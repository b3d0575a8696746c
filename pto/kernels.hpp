// Ready kernels, written in the tile language. Each works over the last dimension, takes any
// strides, and computes 16-bit inputs in FP32.
#pragma once

#include <pto/kernels/ce_hvp.hpp>
#include <pto/kernels/softmax.hpp>
#include <pto/pto.hpp>
