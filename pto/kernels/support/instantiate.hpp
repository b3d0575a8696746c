#pragma once

/// Instantiates a function template of the library for every float type.
#define PTO_FOR_FLOAT_TYPES(function)               \
  template decltype(function<FP64>) function<FP64>; \
  template decltype(function<FP32>) function<FP32>; \
  template decltype(function<FP16>) function<FP16>; \
  template decltype(function<BF16>) function<BF16>

/// The same for a template whose second type is `SameOrWide`.
#define PTO_FOR_MIXED_FLOAT_TYPES(function)                     \
  template decltype(function<FP64, FP64>) function<FP64, FP64>; \
  template decltype(function<FP32, FP32>) function<FP32, FP32>; \
  template decltype(function<FP16, FP16>) function<FP16, FP16>; \
  template decltype(function<FP16, FP32>) function<FP16, FP32>; \
  template decltype(function<BF16, BF16>) function<BF16, BF16>; \
  template decltype(function<BF16, FP32>) function<BF16, FP32>
