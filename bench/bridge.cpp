// The library's kernels as C functions, so that peers.py can time them on PyTorch's own tensors.
// Each returns null, or an error's message.
#include <cstdint>
#include <string>

#include <pto/kernels.hpp>

namespace {

using namespace pto;

template <class Call>
const char* with_element(bool is_bf16, const Call& call) {
  static std::string message;
  try {
    if (is_bf16)
      call(BF16{});
    else
      call(FP32{});
    return nullptr;
  } catch (const Error& error) {
    message = error.what();
    return message.c_str();
  }
}

}  // namespace

extern "C" const char* bridge_softmax(const char* device_name, bool is_bf16, std::int64_t rows,
                                      std::int64_t width, void* x, void* out) {
  return with_element(is_bf16, [&]<class T>(T /*element*/) {
    const Device device{device_name};
    kernels::softmax<T>(device, {device, x, {rows, width}}, {device, out, {rows, width}});
  });
}

extern "C" const char* bridge_ce_hvp(const char* device_name, bool is_bf16, std::int64_t rows,
                                     std::int64_t width, void* logits, void* tangent, void* labels,
                                     void* out) {
  return with_element(is_bf16, [&]<class T>(T /*element*/) {
    const Device device{device_name};
    const Dimensions shape{rows, width};
    kernels::ce_hvp<T>(device, {device, logits, shape}, {device, tangent, shape},
                       {device, labels, {rows}}, {device, out, shape});
  });
}
