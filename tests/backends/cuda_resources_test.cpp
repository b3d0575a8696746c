// What the assembler makes of the tuned matrix kernels. It needs NVRTC, but no GPU.
#include "examples/gallery/attention.hpp"
#include "tests/support/gemm.hpp"
#include "tests/support/offline_cuda.hpp"

namespace pto::test {
namespace {

/// Dense views at addresses that nothing reads, far enough apart not to overlap.
class Addresses {
 public:
  explicit Addresses(const Device& device) : device_(device) {}

  template <class T = BF16>
  TensorView<T> take(const Dimensions& shape) {
    next_ += std::uintptr_t{1} << 32;
    return {device_, reinterpret_cast<void*>(next_), shape};  // NOLINT(performance-no-int-to-ptr)
  }

 private:
  Device device_;
  std::uintptr_t next_ = 0;
};

void check_resources(int capability, const std::function<void(const Device&, Addresses&)>& launch) {
  const std::string report = assembler_report(capability, [&](const Device& device) {
    Addresses addresses{device};
    launch(device, addresses);
  });
  CAPTURE(capability, report);
  CHECK(report.find(" 0 bytes spill stores, 0 bytes spill loads") != std::string::npos);
  CHECK(report.find("Performance Loss") == std::string::npos);
}

DEVICE_TEST("streamed products neither spill nor serialise", "[runtime]") {
  if (!is_stand_in(device)) skip("this is checked on a machine with NVRTC and no GPU");
  const Dimensions heads{64, 4096, 128};
  for (const auto& attention : {gallery::plain_attention, gallery::causal_attention,
                                gallery::alibi_attention, gallery::sigmoid_attention})
    for (const int capability : {80, 90})
      check_resources(capability, [&](const Device& gpu, Addresses& at) {
        attention(gpu, at.take(heads), at.take(heads), at.take(heads), at.take(heads));
      });
  const auto loss = [](const Device& gpu, Addresses& at) {
    gallery::vocabulary_loss(gpu, at.take({16896, 768}), at.take({50257, 768}),
                             at.take<INT64>({16896}), at.take<FP32>({16896}));
  };
  check_resources(90, loss);
  // The check of the labels does not keep the factors from TMA.
  CHECK(contains(generated_for(90,
                               [&](const Device& gpu) {
                                 Addresses at{gpu};
                                 loss(gpu, at);
                               }),
                 {"kProducerThreads = 128"}));
}

DEVICE_TEST("the tuned products neither spill nor serialise", "[runtime]") {
  // Beside a driver, NVRTC may answer from a cache of its own, with no report.
  if (!is_stand_in(device)) skip("this is checked on a machine with NVRTC and no GPU");
  const Dimensions square{4096, 4096};
  for (const int capability : {80, 90}) {
    check_resources(capability, [&](const Device& gpu, Addresses& at) {
      tiled<BF16, 128, 128, 64>()(gpu, at.take(square), at.take(square), at.take<FP32>(square));
    });
    check_resources(capability, [&](const Device& gpu, Addresses& at) {
      kernels::matmul(gpu, at.take(square), at.take(square), at.take(square));
    });
  }
  check_resources(90, [&](const Device& gpu, Addresses& at) {
    kernels::matmul(gpu, at.take(square), at.take(square), at.take<FP32>(square),
                    {.accumulate = true});
  });
  check_resources(90, [&](const Device& gpu, Addresses& at) {
    kernels::matmul(gpu, at.take(square), at.take(square).permute({1, 0}), at.take(square),
                    {.bias = at.take({4096}), .activation = kernels::Activation::gelu});
  });
  for (const Int head : {64, 128, 256}) {
    for (const auto causal : {kernels::Causal::none, kernels::Causal::top_left}) {
      const Dimensions heads{4, 16, 4096, head};
      check_resources(90, [&](const Device& gpu, Addresses& at) {
        kernels::attention(gpu, at.take(heads), at.take(heads), at.take(heads), at.take(heads),
                           {.causal = causal});
      });
    }
  }
}

DEVICE_TEST("attention stays on the tensor cores of a GPU with 99 KB of shared memory",
            "[runtime]") {
  if (!is_stand_in(device)) skip("this is checked on a machine with NVRTC and no GPU");
  for (const Int head : {128, 192, 256}) {
    CAPTURE(head);
    const Dimensions heads{1, 2, 512, head};
    const std::string source = generated_for(86, [&](const Device& gpu) {
      Addresses at{gpu};
      kernels::attention(gpu, at.take(heads), at.take(heads), at.take(heads), at.take(heads));
    });
    CHECK(contains(source, {"mma.sync"}));
  }
}

/// These take shapes too large for `ref`, so the other tests do not reach them without a GPU.
DEVICE_TEST("the kernels that the library picks for a GPU's large problems compile", "[runtime]") {
  if (!is_stand_in(device)) skip("this is checked on a machine with NVRTC and no GPU");
  const auto compiles = [](const std::function<void(const Device&, Addresses&)>& launch,
                           const Words& kernels) {
    return contains(assembler_report(90,
                                     [&](const Device& gpu) {
                                       Addresses at{gpu};
                                       launch(gpu, at);
                                     }),
                    kernels);
  };
  for (const Int rows : {16, 32, 64})
    CHECK(compiles(
        [&](const Device& gpu, Addresses& at) {
          kernels::matmul(gpu, at.take({rows, 4096}), at.take({4096, 4096}), at.take({rows, 4096}));
        },
        {"matmul"}));
  CHECK(compiles(
      [](const Device& gpu, Addresses& at) {
        kernels::matmul(gpu, at.take({1001, 1001}), at.take({1001, 1001}), at.take({1001, 1001}));
      },
      {"matmul"}));
  const Dimensions wide{4096, 32768};
  CHECK(compiles(
      [&](const Device& gpu, Addresses& at) {
        kernels::layer_norm_backward(gpu, at.take(wide), at.take({32768}), at.take(wide),
                                     at.take(wide), at.take({32768}), at.take({32768}));
      },
      {"layer_norm_backward"}));
}

DEVICE_TEST("a softmax divides no logit by its temperature, unless a comparison takes one",
            "[runtime]") {
  if (!is_stand_in(device)) skip("this is checked on a machine with NVRTC and no GPU");
  for (const bool compares : {false, true}) {
    const auto softmax =
        kernel("softmax", [=](In<FP32, N, V> x, Scalar<FP32> t, Out<FP32, N, V> out) {
          for (const Index i : grid(size(N))) {
            Tile z = load<1, V>(x, {i, 0}) / t;
            if (compares) z = where(z > 1, z, -kInf);
            const auto e = row_expand_expdif(z, row_max(z));
            store(row_expand_div(e, row_sum(e)), {i, 0}, out);
          }
        });
    const std::string source = generated_for(90, [&](const Device& gpu) {
      Addresses at{gpu};
      softmax(gpu, at.take<FP32>({64, 8192}), 0.7, at.take<FP32>({64, 8192}));
    });
    CHECK((source.find("const auto quotients") != std::string::npos) == compares);
  }
}

DEVICE_TEST("the library's longest kernel stays one function", "[runtime]") {
  if (!is_stand_in(device)) skip("this is checked on a machine with NVRTC and no GPU");
  const std::string source = generated_for(90, [](const Device& gpu) {
    Addresses at{gpu};
    const Dimensions heads{32, 32, 128}, pool{8192, 16, 8, 128};
    kernels::paged_attention(gpu, at.take<FP32>(heads), at.take<FP32>(pool), at.take<FP32>(pool),
                             at.take<INT32>({32, 256}), at.take<INT32>({32}), at.take<FP32>(heads));
  });
  CHECK_FALSE(contains(source, {"const auto stretch"}));
}

}  // namespace
}  // namespace pto::test
