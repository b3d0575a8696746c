// The row kernels, for layers.py. Each function's last argument is the output that is checked.
#include <pto/kernels.hpp>

#include "bench/bridge.hpp"

using namespace pto;
using bench::Array;

/// Defines `bridge_<name>`, which runs `call` with T as the element type of `x`.
#define BRIDGE(name, parameters, ...)                                                              \
  extern "C" const char* bridge_##name parameters {                                                \
    return bench::with_element<FP32, FP16, BF16>(x, [&]<class T>(T /*element*/) { __VA_ARGS__; }); \
  }

BRIDGE(ce_hvp, (const Array& x, const Array& u, const Array& labels, const Array& out),
       kernels::ce_hvp(x.device(), x.as<T>(), u.as<T>(), labels.as<INT64>(), out.as<T>()))

BRIDGE(softmax_forward, (const Array& x, const Array& out),
       kernels::softmax(x.device(), x.as<T>(), out.as<T>()))

BRIDGE(softmax_backward, (const Array& x, const Array& dy, const Array& dx),
       kernels::softmax_backward(x.device(), x.as<T>(), dy.as<T>(), dx.as<T>()))

BRIDGE(log_softmax_forward, (const Array& x, const Array& out),
       kernels::log_softmax(x.device(), x.as<T>(), out.as<T>()))

BRIDGE(log_softmax_backward, (const Array& x, const Array& dy, const Array& dx),
       kernels::log_softmax_backward(x.device(), x.as<T>(), dy.as<T>(), dx.as<T>()))

BRIDGE(rms_norm_forward, (const Array& x, const Array& w, const Array& out),
       kernels::rms_norm(x.device(), x.as<T>(), w.as<T>(), out.as<T>()))

BRIDGE(rms_norm_backward,
       (const Array& x, const Array& w, const Array& dy, const Array& dw, const Array& dx),
       kernels::rms_norm_backward(x.device(), x.as<T>(), w.as<T>(), dy.as<T>(), dx.as<T>(),
                                  dw.as<T>()))

BRIDGE(add_rms_norm_forward,
       (const Array& x, const Array& residual, const Array& w, const Array& sum, const Array& out),
       kernels::add_rms_norm(x.device(), x.as<T>(), residual.as<T>(), w.as<T>(), sum.as<T>(),
                             out.as<T>()))

BRIDGE(add_rms_norm_backward,
       (const Array& x, const Array& w, const Array& dsum, const Array& dy, const Array& dw,
        const Array& dx),
       kernels::add_rms_norm_backward(x.device(), x.as<T>(), w.as<T>(), dsum.as<T>(), dy.as<T>(),
                                      dx.as<T>(), dw.as<T>()))

BRIDGE(layer_norm_forward, (const Array& x, const Array& w, const Array& b, const Array& out),
       kernels::layer_norm(x.device(), x.as<T>(), w.as<T>(), b.as<T>(), out.as<T>()))

BRIDGE(layer_norm_backward,
       (const Array& x, const Array& w, const Array& dy, const Array& dw, const Array& db,
        const Array& dx),
       kernels::layer_norm_backward(x.device(), x.as<T>(), w.as<T>(), dy.as<T>(), dx.as<T>(),
                                    dw.as<T>(), db.as<T>()))

BRIDGE(swiglu_forward, (const Array& x, const Array& up, const Array& out),
       kernels::swiglu(x.device(), x.as<T>(), up.as<T>(), out.as<T>()))

BRIDGE(swiglu_backward,
       (const Array& x, const Array& up, const Array& dy, const Array& dup, const Array& dx),
       kernels::swiglu_backward(x.device(), x.as<T>(), up.as<T>(), dy.as<T>(), dx.as<T>(),
                                dup.as<T>()))

BRIDGE(geglu_forward, (const Array& x, const Array& up, const Array& out),
       kernels::geglu(x.device(), x.as<T>(), up.as<T>(), out.as<T>()))

BRIDGE(geglu_backward,
       (const Array& x, const Array& up, const Array& dy, const Array& dup, const Array& dx),
       kernels::geglu_backward(x.device(), x.as<T>(), up.as<T>(), dy.as<T>(), dx.as<T>(),
                               dup.as<T>()))

BRIDGE(rope_forward,
       (bool interleaved, const Array& x, const Array& cos, const Array& sin, const Array& out),
       kernels::rope(x.device(), x.as<T>(), cos.as<FP32>(), sin.as<FP32>(), out.as<T>(),
                     {.interleaved = interleaved}))

BRIDGE(rope_backward,
       (bool interleaved, const Array& x, const Array& cos, const Array& sin, const Array& dx),
       kernels::rope_backward(x.device(), x.as<T>(), cos.as<FP32>(), sin.as<FP32>(), dx.as<T>(),
                              {.interleaved = interleaved}))

BRIDGE(cross_entropy_forward,
       (const Array& x, const Array& labels, const Array& saved, const Array& loss),
       kernels::cross_entropy(x.device(), x.as<T>(), labels.as<INT64>(), loss.as<FP32>(),
                              saved.as<FP32>()))

BRIDGE(cross_entropy_backward,
       (const Array& x, const Array& labels, const Array& saved, const Array& dy, const Array& dx),
       kernels::cross_entropy_backward(x.device(), x.as<T>(), labels.as<INT64>(), saved.as<FP32>(),
                                       dy.as<FP32>(), dx.as<T>()))

BRIDGE(paged_attention,
       (const Array& x, const Array& keys, const Array& values, const Array& table,
        const Array& lengths, const Array& out),
       kernels::paged_attention(x.device(), x.as<T>(), keys.as<T>(), values.as<T>(),
                                table.as<INT32>(), lengths.as<INT32>(), out.as<T>()))
