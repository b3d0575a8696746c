// A 64 x 64 tile of which only 40 columns hold data. Reductions use valid elements alone, so the
// softmax needs no padding. `fillpad` makes the other 24 columns count, with the value asked for.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <vector>

#include <pto/pto.hpp>
#include <pto/testing.hpp>

#include "examples/support/example.hpp"
#include "examples/support/host.hpp"

using namespace pto;

namespace {

constexpr std::size_t kSide = 64;
constexpr std::size_t kValid = 40;
constexpr float kUnwritten = -1;

/// `pad` is an ordinary C++ value, frozen when the kernel is traced.
auto softmax_padded_with(PadValue pad) {
  return kernel("padded_softmax",
                [pad](In<FP32, 64, 64> a, Out<FP32, 64, 1> maxima, Out<FP32, 64, 64> out) {
                  auto x = fillpad(load<64, 64>(a, {0, 0}, {.valid_cols = kValid}), pad);
                  auto top = row_max(x);
                  auto e = row_expand_expdif(x, top);
                  store(top, {0, 0}, maxima);
                  store(row_expand_div(e, row_sum(e)), {0, 0}, out);
                });
}

struct Padding {
  PadValue pad;
  const char* name;
  std::size_t width;  ///< How many columns are valid afterwards.
  float value;
  const char* effect;
};

constexpr std::array<Padding, 4> kPaddings = {{
    {PadValue::null, "null", kValid, 0, "right, and columns 40 to 63 are left unwritten"},
    {PadValue::min, "min", kSide, -INFINITY, "right, and columns 40 to 63 become zero"},
    {PadValue::zero, "zero", kSide, 0, "24 zeros join each row and outweigh its data"},
    {PadValue::max, "max", kSide, INFINITY, "inf - inf is NaN; this padding is for row_min"},
}};

void check_row(const Padding& padding, std::vector<float> row, float top,
               const std::vector<float>& result) {
  row.resize(kValid);
  row.resize(padding.width, padding.value);
  const host::Matrix p =
      host::softmax({1, static_cast<int>(row.size()), [&](int, int j) { return row[j]; }});
  std::vector<double> expected(p.begin(), p.end());
  expected.resize(kSide, kUnwritten);
  testing::assert_close(std::array{top}, {*std::ranges::max_element(row)}, {.atol = 0});
  testing::assert_close(result, expected, {.rtol = 1e-5});
}

void show_paddings(const Device& device) {
  // The data is all negative, and past it lies rubbish that would win every maximum.
  std::vector<float> values = testing::randn<FP32>(device, {kSide, kSide}).to_vector();
  for (std::size_t k = 0; k < values.size(); ++k)
    values[k] = k % kSide < kValid ? -1 - std::abs(values[k]) : 1000;
  const Tensor<FP32> a{device, {kSide, kSide}, values};
  const Tensor<FP32> maxima{device, {kSide, 1}};
  const Tensor<FP32> out{device, {kSide, kSide}};

  std::puts("The first row, under each PadValue:\npadding  row_max  sum of 40  the softmax");
  for (const Padding& padding : kPaddings) {
    out.fill(kUnwritten);
    softmax_padded_with(padding.pad)(device, a, maxima, out);

    const std::vector<float> tops = maxima.to_vector();
    for (int row = 0; row < int{kSide}; ++row)
      check_row(padding, a.slice(0, row, row + 1).to_vector(), tops[row],
                out.slice(0, row, row + 1).to_vector());

    double sum = 0;
    for (const float p : out.slice(0, 0, 1).slice(1, 0, kValid).to_vector()) sum += p;
    std::printf("%-7s  %7.3f  %9.3f  %s\n", padding.name, tops[0], std::abs(sum), padding.effect);
  }
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, "A softmax over 40 valid columns, under each PadValue",
                      show_paddings);
}
