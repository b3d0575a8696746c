#include "tests/fuzz/kernels/tensors.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "jit/ir/number.hpp"
#include "jit/runtime/backend.hpp"
#include "tests/support/guarded_pages.hpp"

namespace pto::fuzz {
namespace {

using jit::Number;

Number small_number(Dice& dice, DType dtype) {
  if (is_float(dtype)) return Number::from_real(static_cast<double>(dice.between(-32, 32)) / 4);
  if (dtype == DType::Bool) return Number::from_integer(dice.between(0, 1));
  return Number::from_integer(dice.between(dtype == DType::UINT8 ? 0 : -8, 8));
}

Number any_number(Dice& dice, DType dtype) {
  if (dtype == DType::Bool) return small_number(dice, dtype);
  const Number bits =
      jit::reinterpret(Number::from_integer(static_cast<Int>(dice.bits())), DType::INT64, dtype);
  if (!is_float(dtype) || (dice.percent(20) && !std::isnan(bits.real()))) return bits;
  return jit::convert(Number::from_real(static_cast<double>(dice.between(-1e9, 1e9)) / 3e7),
                      DType::FP64, dtype);
}

Number extreme_number(Dice& dice, DType dtype) {
  if (is_float(dtype) && dice.percent(50))
    return Number::from_real(dice.among({std::nan(""), -0.0}));
  return jit::limit_of(dtype, dice.percent(50));
}

Number scaled_number(Dice& dice, const Parameter& tensor) {
  const double digits = std::ldexp(static_cast<double>(dice.bits()), -64);
  if (tensor.contents == Contents::Smooth)
    return jit::convert(Number::from_real((4 * digits) - 2), DType::FP64, tensor.dtype);
  const double factor = tensor.contents == Contents::Multiples
                            ? static_cast<double>(dice.between(-100, 100))
                            : (0.5 + digits) * (dice.percent(5) ? -1 : 1);
  return jit::convert(Number::from_real(factor * tensor.scale), DType::FP64, tensor.dtype);
}

Number fresh_number(Dice& dice, const Parameter& tensor) {
  if (tensor.contents > Contents::Any) return scaled_number(dice, tensor);
  return tensor.contents == Contents::Any ? any_number(dice, tensor.dtype)
                                          : small_number(dice, tensor.dtype);
}

/// Most are dense. The rest are permuted, padded, strided, reversed, broadcast or misaligned.
Int choose_strides(Dice& dice, const Parameter& tensor, Image& image) {
  const bool is_dense = dice.percent(55);
  std::vector<std::size_t> order;
  for (std::size_t axis = tensor.shape.size(); axis-- > 0;) order.push_back(axis);
  if (!is_dense && dice.percent(25))
    std::swap(order.front(), order[dice.between(0, std::ssize(order) - 1)]);

  image.strides = image.shape;
  image.origin = is_dense || dice.percent(50) ? 0 : dice.between(1, 9);
  Int step = !is_dense && dice.percent(12) ? dice.between(2, 3) : 1;
  Int last = image.origin;
  // A derivative is by each element apart.
  const bool may_repeat = !is_dense && !tensor.is_written() && tensor.contents < Contents::Smooth;
  for (const std::size_t axis : order) {
    const Int length = std::max<Int>(image.shape[axis], 1);
    if (tensor.only_binds_extents || (may_repeat && dice.percent(8))) {
      image.strides[axis] = 0;
      continue;
    }
    const bool is_reversed = !is_dense && dice.percent(10);
    image.strides[axis] = is_reversed ? -step : step;
    if (is_reversed) image.origin += (length - 1) * step;
    last += (length - 1) * step;
    step *= length;
    if (!is_dense) step = dice.percent(50) ? jit::round_up(step, 16) : step + dice.between(0, 3);
  }
  return last + 1;
}

template <class Visit>
void for_each_offset(const Image& image, std::size_t axis, Int offset, const Visit& visit) {
  if (axis == image.shape.size()) return visit(offset);
  const Int length =
      image.strides[axis] == 0 ? std::min<Int>(image.shape[axis], 1) : image.shape[axis];
  for (Int k = 0; k < length; ++k)
    for_each_offset(image, axis + 1, offset + (k * image.strides[axis]), visit);
}

}  // namespace

Image make_image(const Parameter& tensor) {
  Dice dice{tensor.seed, 0};
  Image image;
  for (const Side& side : tensor.shape) image.shape.push_back(side.length);
  const DType dtype = tensor.dtype;
  const int size = detail::bytes_of(dtype);
  image.bytes.assign(choose_strides(dice, tensor, image) * size, kCanary);
  image.ends_at_guard = dice.percent(50);

  // So few that most rows have none, since one NaN hides every other fault in its sum.
  const Int rarity = dice.among<Int>({20, 3 * image.shape.back() + 1});
  const Int width = image.shape.back();
  const Int masked_from = dice.between(-width, width);
  const Int run = tensor.contents == Contents::Rough ? dice.among({1, 1, 7, 50, 1 << 30}) : 1;
  Int position = 0;
  Number repeated;
  for_each_offset(image, 0, image.origin, [&](Int offset) {
    if (position % run == 0) repeated = fresh_number(dice, tensor);
    Number number = repeated;
    if (tensor.contents == Contents::Extremes && dice.between(1, rarity) == 1)
      number = extreme_number(dice, dtype);
    const Int col = position++ % width;
    if (tensor.contents == Contents::Masked && col >= masked_from && col < masked_from + width)
      number = jit::limit_of(dtype, false);
    jit::store_element(dtype, &image.bytes[offset * size], number);
  });
  return image;
}

Elements elements_of(const Image& image, DType dtype) {
  Elements elements;
  for_each_offset(image, 0, image.origin, [&](Int offset) {
    const Number number = jit::load_element(dtype, &image.bytes[offset * detail::bytes_of(dtype)]);
    elements.push_back(jit::convert(number, dtype, DType::FP64).real());
  });
  return elements;
}

void set_elements(Image& image, DType dtype, const std::function<double(std::size_t)>& element) {
  std::size_t position = 0;
  for_each_offset(image, 0, image.origin, [&](Int offset) {
    jit::store_element(dtype, &image.bytes[offset * detail::bytes_of(dtype)],
                       jit::convert(Number::from_real(element(position++)), DType::FP64, dtype));
  });
}

Placement::Placement(const Device& device, std::span<const Image> images)
    : device_(device), images_(images) {
  if (device.uses_host_memory()) {
    for (const Image& image : images) {
      const auto pages = std::make_shared<test::GuardedPages>(image.bytes.size());
      auto* const begin = static_cast<std::byte*>(pages->begin());
      auto* const end = static_cast<std::byte*>(pages->end());
      regions_.push_back({pages,
                          begin,
                          static_cast<std::size_t>(end - begin),
                          {static_cast<int>(starts_.size())}});
      starts_.push_back(image.ends_at_guard ? end - image.bytes.size() : begin);
    }
  } else {
    // All in one, because a shared GPU makes each transfer wait its turn.
    constexpr Int kMargin = 512;
    std::vector<Int> offsets{kMargin};
    for (const Image& image : images)
      offsets.push_back(jit::round_up(offsets.back() + std::ssize(image.bytes), kMargin) + kMargin);
    const std::shared_ptr<void> memory = device.backend().allocate(offsets.back());
    if (!memory) throw Error{"the device has no room for the tensors"};
    Region& region =
        regions_.emplace_back(memory, static_cast<std::byte*>(memory.get()), offsets.back());
    for (int k = 0; k < std::ssize(images); ++k) {
      starts_.push_back(region.begin + offsets[k]);
      region.images.push_back(k);
    }
  }
  for (const Region& region : regions_) fill(region);
}

void Placement::fill(const Region& region) const {
  std::vector<std::byte> bytes(region.size, kCanary);
  for (const int image : region.images)
    std::ranges::copy(images_[image].bytes, bytes.begin() + (starts_[image] - region.begin));
  if (!bytes.empty()) device_.backend().upload(region.begin, bytes.data(), bytes.size());
}

std::optional<std::vector<std::vector<std::byte>>> Placement::read_back() const {
  std::vector<std::vector<std::byte>> contents;
  for (const Region& region : regions_) {
    std::vector<std::byte> bytes(region.size);
    if (!bytes.empty()) device_.backend().download(bytes.data(), region.begin, bytes.size());
    for (const int image : region.images) {
      const std::span own{bytes.begin() + (starts_[image] - region.begin),
                          images_[image].bytes.size()};
      contents.emplace_back(own.begin(), own.end());
      std::ranges::fill(own, kCanary);
    }
    if (std::ranges::count(bytes, kCanary) != std::ssize(bytes)) return std::nullopt;
  }
  return contents;
}

}  // namespace pto::fuzz
