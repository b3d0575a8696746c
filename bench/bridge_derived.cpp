// The kernels that pto::ad derives, for derived.py. Each takes its own arguments, in their order.
#include <pto/kernels/ce_hvp.hpp>

#include "bench/bridge_kernel.hpp"
#include "examples/losses/layers.hpp"
#include "examples/losses/losses.hpp"

using namespace pto;
using bench::Array;

/// Defines `bridge_derived_<name>`, which launches `derivation` with T as the element type.
#define DERIVED(name, derivation)                                               \
  extern "C" const char* bridge_derived_##name(bench::Addresses arguments) {    \
    const Array& model = bench::first_tensor(arguments);                        \
    return bench::with_element<FP32, BF16>(model, [&]<class T>(T /*element*/) { \
      static const auto derived = derivation;                                   \
      bench::launch(derived, arguments);                                        \
    });                                                                         \
  }
#define LOSS(name)                                                         \
  DERIVED(name##_gradient, losses::gradient_kernel<T>(losses::name<FP32>)) \
  DERIVED(name##_hvp, losses::hvp_kernel<T>(losses::name<FP32>))
#define LAYER(name) DERIVED(name##_vjp, ad::vjp(kernel(#name, layers::name<T>)))

LOSS(brier)
LOSS(cross_entropy)
LOSS(entropy)
LOSS(focal)
LOSS(reverse_kl)
LOSS(soft_capped)
LOSS(z_loss)

LAYER(geglu)
LAYER(layer_norm)
LAYER(log_softmax)
LAYER(rms_norm)
LAYER(softmax)
LAYER(swiglu)

/// The library's product, divided by `count` in place of the number of rows.
extern "C" const char* bridge_ce_hvp_over(const Array& count, const Array& x, const Array& u,
                                          const Array& labels, const Array& out) {
  return bench::with_element<FP32, BF16>(x, [&]<class T>(T /*element*/) {
    kernels::ce_hvp(x.device(), x.as<T>(), u.as<T>(), labels.as<INT64>(), out.as<T>(),
                    {.count = count.as<INT64>()});
  });
}
