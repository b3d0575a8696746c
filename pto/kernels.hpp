// Ready kernels, written in the tile language. Each works over the last dimension, takes any
// strides, and computes 16-bit inputs in FP32. For a kernel `f` and for `f_backward`, the one with
// `_jvp` after its name gives the tangents of its outputs. A tangent that is left out is zero.
#pragma once

#include <pto/kernels/attention.hpp>
#include <pto/kernels/ce_hvp.hpp>
#include <pto/kernels/cross_entropy.hpp>
#include <pto/kernels/glu.hpp>
#include <pto/kernels/matmul.hpp>
#include <pto/kernels/norm.hpp>
#include <pto/kernels/paged_attention.hpp>
#include <pto/kernels/rope.hpp>
#include <pto/kernels/softmax.hpp>
#include <pto/pto.hpp>
