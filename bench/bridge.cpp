// The row kernels, for peers.py.
#include "bench/bridge.hpp"

#include <pto/kernels.hpp>

using namespace pto;
using bench::Array;
using bench::with_element;

extern "C" const char* bridge_softmax(const Array& x, const Array& out) {
  return with_element<FP32, BF16>(
      x, [&]<class T>(T /*element*/) { kernels::softmax(x.device(), x.as<T>(), out.as<T>()); });
}

extern "C" const char* bridge_ce_hvp(const Array& logits, const Array& tangent, const Array& labels,
                                     const Array& out) {
  return with_element<FP32, BF16>(logits, [&]<class T>(T /*element*/) {
    kernels::ce_hvp(logits.device(), logits.as<T>(), tangent.as<T>(), labels.as<INT64>(),
                    out.as<T>());
  });
}
