#include <span>

#include <pto/host/dlpack.hpp>

#include "jit/support.hpp"

namespace pto::detail {
namespace {

/// kDLBool, which headers before DLPack 0.8 lack.
constexpr std::uint8_t kBoolCode = 6;
/// kDLFloat8_e4m3fn and kDLFloat8_e5m2, from DLPack 1.1.
constexpr std::uint8_t kE4M3Code = 10;
constexpr std::uint8_t kE5M2Code = 12;

DLDataType dlpack_type(DType dtype) {
  std::uint8_t code = is_float(dtype) ? kDLFloat : kDLInt;
  if (dtype == DType::BF16) code = kDLBfloat;
  if (dtype == DType::UINT8) code = kDLUInt;
  if (dtype == DType::Bool) code = kBoolCode;
  if (is_fp8(dtype)) code = dtype == DType::FP8_E4M3 ? kE4M3Code : kE5M2Code;
  return {code, static_cast<std::uint8_t>(8 * bytes_of(dtype)), 1};
}

Device device_of(const DLDevice& device, const Site& site) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost)
    return Device{Device::available("cpu") ? "cpu" : "ref"};
  if (device.device_type != kDLCUDA && device.device_type != kDLCUDAManaged)
    jit::fail({}, site, "DLPack device type {} is neither CPU nor CUDA memory",
              static_cast<int>(device.device_type));
  return Device{fmt::format("cuda:{}", device.device_id)};
}

struct Export {
  DLManagedTensor managed{};
  Layout layout;
  std::shared_ptr<void> owner;
};

}  // namespace

std::optional<DType> dtype_of(const DLDataType& type) {
  for (int index = 0; index <= static_cast<int>(kLastElement); ++index) {
    const auto dtype = static_cast<DType>(index);
    const DLDataType known = dlpack_type(dtype);
    if (type.code == known.code && type.bits == known.bits && type.lanes == 1) return dtype;
  }
  return std::nullopt;
}

Layout import_dlpack(const DLTensor& tensor, DType dtype, const Site& site) {
  const DLDataType wanted = dlpack_type(dtype);
  if (dtype_of(tensor.dtype) != dtype)
    jit::fail({}, site,
              "{} is DLPack type code {} with {} bits, but the tensor has code {} with {} bits and "
              "{} lanes",
              name_of(dtype), wanted.code, wanted.bits, tensor.dtype.code, tensor.dtype.bits,
              tensor.dtype.lanes);
  if (tensor.ndim < 1 || tensor.ndim > kMaxRank)
    jit::fail({}, site, "a tensor has 1 to {} dimensions, not {}", kMaxRank, tensor.ndim);
  const auto rank = static_cast<std::size_t>(tensor.ndim);
  std::optional<Dimensions> strides;
  if (tensor.strides != nullptr) strides = std::span{tensor.strides, rank};
  return make_layout(device_of(tensor.device, site), dtype,
                     static_cast<std::byte*>(tensor.data) + tensor.byte_offset, true,
                     std::span{tensor.shape, rank}, strides, site);
}

DLManagedTensor* export_dlpack(const Layout& layout, std::shared_ptr<void> owner) {
  DLDevice device{kDLCPU, 0};
  if (!layout.device.uses_host_memory()) {
    const std::string name = layout.device.name();
    device = {kDLCUDA, std::stoi(name.substr(name.find(':') + 1))};
  }
  auto* exported = new Export{{}, layout, std::move(owner)};
  exported->managed.dl_tensor = {layout.data,
                                 device,
                                 static_cast<int>(layout.shape.size()),
                                 dlpack_type(layout.dtype),
                                 &exported->layout.shape[0],
                                 &exported->layout.strides[0],
                                 0};
  exported->managed.manager_ctx = exported;
  exported->managed.deleter = [](DLManagedTensor* managed) {
    delete static_cast<Export*>(managed->manager_ctx);
  };
  return &exported->managed;
}

}  // namespace pto::detail
