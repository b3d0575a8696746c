// The gallery's attention beside loops written by hand, for gallery_attention.py.
#include <pto/ad.hpp>

#include "bench/bridge_kernel.hpp"
#include "bench/tiled_attention.hpp"

using namespace pto;

#define BRIDGE(name, ...)                                               \
  extern "C" const char* bridge_##name(bench::Addresses arguments) {    \
    static const auto bridged = __VA_ARGS__;                            \
    return bench::error_of([&] { bench::launch(bridged, arguments); }); \
  }
#define VARIANT(name, ...)                                      \
  BRIDGE(gallery_##name##_attention, gallery::name##_attention) \
  BRIDGE(tiled_##name##_attention, bench::tiled::attention({__VA_ARGS__}))

VARIANT(plain)
VARIANT(causal, .is_causal = true)
VARIANT(window, .is_causal = true, .has_window = true)
VARIANT(alibi, .is_causal = true, .has_alibi = true)
VARIANT(capped, .has_cap = true)
VARIANT(sigmoid, .has_sigmoid = true)
BRIDGE(gallery_attention_tangent, ad::jvp(gallery::plain_attention))
// Wider trips would not leave a GPU the registers for two sums.
BRIDGE(tiled_attention_tangent, ad::jvp(bench::tiled::attention<32>({})))
BRIDGE(gallery_vocabulary_loss, gallery::vocabulary_loss)
BRIDGE(tiled_vocabulary_loss, bench::tiled::vocabulary_loss)
