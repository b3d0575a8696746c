// Bitwise operations, PyPTO's short forms, and tiles made from their positions.
#include <bit>

#include "tests/lang/planes.hpp"

namespace pto::test {
namespace {

template <class T>
void bitwise(In<T, V> left, In<T, V> right, Out<T, 11, V> out) {
  const auto a = load<1, V>(left, {0});
  const auto b = load<1, V>(right, {0});
  Tile mixed = a;
  mixed ^= b;
  mixed <<= 2;
  mixed >>= 1;
  const Tile<1, V, T> results[] = {xor_(a, b), not_(a),   shl(a, b),  shr(a, b),
                                   ands(a, 6), ors(a, 6), xors(a, 6), shls(a, 3),
                                   shrs(a, 3), 1 << b,    mixed};
  for (int row = 0; row < 11; ++row) store(results[row], {row, 0}, out);
}

DEVICE_TEST("a shift by a negative or too large a count shifts every bit out", "[elementwise]") {
  for_types<INT8, UINT8, INT32, INT64>(device, [&]<class T>(T) {
    using Host = typename T::host;
    using Limits = std::numeric_limits<Host>;
    constexpr Int kBits = 8 * sizeof(Host);
    const auto shl = [](Host a, Int count) {
      return static_cast<Host>(count < 0 || count >= kBits ? 0 : Int{a} << count);
    };
    const auto shr = [](Host a, Int count) {
      return static_cast<Host>(Int{a} >> (count < 0 || count >= kBits ? 63 : count));
    };
    std::vector<Host> left;
    std::vector<Host> right;
    const std::vector<Int> edges = {
        0, 1, -1, 5, 7, 8, 31, 32, 63, 64, -90, Limits::min(), Limits::max()};
    for (const Int a : edges) {
      left.insert(left.end(), edges.size(), static_cast<Host>(a));
      right.insert(right.end(), edges.begin(), edges.end());
    }
    const Int count = std::ssize(left);
    const Tensor<T> out{device, {11, count}};
    kernel("bitwise", bitwise<T>)(device, Tensor<T>{device, {count}, left},
                                  Tensor<T>{device, {count}, right}, out);
    std::vector<Host> want(11 * count);
    for (Int k = 0; k < count; ++k) {
      const Host a = left[k];
      const Host b = right[k];
      Int row = 0;
      for (const Int result :
           std::initializer_list<Int>{a ^ b, ~a, shl(a, b), shr(a, b), a & 6, a | 6, a ^ 6,
                                      shl(a, 3), shr(a, 3), shl(1, b), shr(shl(a ^ b, 2), 1)})
        want[(row++ * count) + k] = static_cast<Host>(result);
    }
    CHECK(out.to_vector() == want);
  });
}

template <class T>
void short_forms(In<T, 6, 20> left, In<T, 6, 20> right, Index rows, Index cols, PlanesOut<T> out) {
  const auto a = load_ragged<6, 20>(left, rows, cols);
  const auto whole = load<6, 20>(right, {0, 0});
  const auto b = set_validshape(whole, rows, cols);
  store_planes(out, adds(a, 2), subs(b * b, 1), muls(a, 2), divs(a * 2, 2), rems(a, 3), fmods(a, 3),
               maximums(a, 2), minimums(a, 2), rem(a, b), fmod(a, b), addc(a, b, b), addsc(a, 2, b),
               subc(a + b, b, b), subsc(a + 1, 1, b), lrelu(a, 2), prelu(a, b),
               sel(cmp(a, b, CmpMode::lt), a, b), sels(cmps(a, 2, CmpMode::ne) ^ ~cmp(a, b), a, 9),
               part_add(a, whole), part_mul(whole, a), part_min(a, whole),
               col_expand(a, load<1, 20>(right, {2, 0}, {.valid_cols = cols})),
               ci<7, T>(cast<T>(min(rows, 5))), ci<7, T>(9, {.descending = true}),
               tri<6, 20, T>(max(cols - 15, -2)), tri<6, 20, T>(1, {.upper = true}));
}

/// The leading results of `short_forms`, for one element of each operand.
Values of_pair(double x, double y) {
  return {x + 2,
          (y * y) - 1,
          x * 2,
          x,
          x - (3 * std::floor(x / 3)),
          std::fmod(x, 3),
          std::max(x, 2.0),
          std::min(x, 2.0),
          x - (y * std::floor(x / y)),
          std::fmod(x, y),
          x + y + y,
          x + 2 + y,
          x + y,
          x + y,
          x > 0 ? x : 2 * x,
          x > 0 ? x : x * y,
          std::min(x, y),
          (x != 2) != (x != y) ? x : 9};
}

DEVICE_TEST("PyPTO's short forms, on every type and valid region", "[elementwise]") {
  for_number_types(device, [&]<class T>(T) {
    const double shift = T::dtype == DType::UINT8 ? 0 : 5;
    const Formula a = [&](Int i, Int j) {
      return std::fmod(samples(T::dtype, 1)(i, j), 11) - shift;
    };
    const Formula b = [&](Int i, Int j) {
      return (1 + ((i + j) % 4)) * (shift > 0 && j % 3 == 0 ? -1 : 1);
    };
    const auto k = kernel("short_forms", short_forms<T>);
    for (const auto& region : kRegions) {
      const Int rows = region.first;
      const Int cols = region.second;
      CAPTURE(rows, cols);
      Planes<T> out{device, 26};
      k(device, matrix_of<T>(device, 6, 20, a), matrix_of<T>(device, 6, 20, b), rows, cols, out);
      for (std::size_t plane = 0; plane < of_pair(1, 1).size(); ++plane) {
        CAPTURE(plane);
        CHECK(out.next_is(rows, cols,
                          [&](Int i, Int j) { return of_pair(a(i, j), b(i, j))[plane]; }));
      }
      const auto a_or = [&](Int i, Int j, double identity) {
        return i < rows && j < cols ? a(i, j) : identity;
      };
      CHECK(out.next_is(6, 20, [&](Int i, Int j) { return a_or(i, j, 0) + b(i, j); }));
      CHECK(out.next_is(6, 20, [&](Int i, Int j) { return a_or(i, j, 1) * b(i, j); }));
      CHECK(out.next_is(6, 20, [&](Int i, Int j) { return std::min(a_or(i, j, kInf), b(i, j)); }));
      CHECK(out.next_is(rows, cols, [&](Int, Int j) { return b(2, j); }));
      CHECK(out.next_is(1, 7, [&](Int, Int j) { return std::min<Int>(rows, 5) + j; }));
      CHECK(out.next_is(1, 7, [](Int, Int j) { return 9 - j; }));
      CHECK(
          out.next_is(6, 20, [&](Int i, Int j) { return j <= i + std::max<Int>(cols - 15, -2); }));
      CHECK(out.next_is(6, 20, [](Int i, Int j) { return j >= i + 1; }));
    }
  });
}

DEVICE_TEST("bitcast keeps the bits of tiles and scalars", "[elementwise]") {
  const auto cast_bits =
      kernel("cast_bits", [](In<FP32, 4> in, Scalar<FP64> wide, Out<INT32, 4> bits,
                             Out<FP32, 4> doubled, Out<INT64, 1> wide_bits, Out<BF16, 4> halves) {
        const auto x = load<1, 4>(in, {0});
        store(bitcast<INT32>(x), {0}, bits);
        store(bitcast<FP32>(bitcast<INT32>(x) + (1 << 23)), {0}, doubled);
        write(bitcast<INT64>(wide), {0}, wide_bits);
        store(bitcast<BF16>(cast<FP16>(x)), {0}, halves);
      });
  const Tensor<INT32> bits{device, {4}};
  const Tensor<FP32> doubled{device, {4}};
  const Tensor<INT64> wide_bits{device, {1}};
  const Tensor<BF16> halves{device, {4}};
  cast_bits(device, tensor_of<FP32>(device, {4}, {1, -2, 0.5, 3}), -0.1, bits, doubled, wide_bits,
            halves);
  CHECK(is_equal(bits, {0x3f800000, -0x40000000, 0x3f000000, 0x40400000}));
  CHECK(is_equal(doubled, {2, -4, 1, 6}));
  CHECK(wide_bits.to_vector()[0] == std::bit_cast<Int>(-0.1));
  CHECK(is_equal(halves, {0x1p-7, -2, 0x1p-15, 32}));
}

DEVICE_TEST("random gives Philox's known answers, and counts on from the counter",
            "[elementwise]") {
  const auto draw =
      kernel("draw", [](In<INT64, 6> seed, Out<INT32, 2, V> out, Out<INT32, 4> short_out) {
        const auto word = [&](int k) { return read(seed, {k}); };
        store(random<2, V>(word(0), word(1), word(2), word(3), word(4), word(5)), {0, 0}, out);
        store(random<1, 4>(0, 0, 0, 0, 0, 0, {.rounds = 7}), {0}, short_out);
      });
  using Words32 = std::vector<std::uint32_t>;
  const Tensor<INT32> seven{device, {4}};
  const auto drawn = [&](const std::vector<Int>& seed, Int width, Int first) {
    const Tensor<INT32> out{device, {2, width}};
    draw(device, Tensor<INT64>{device, {6}, seed}, out, seven);
    const auto all = out.to_vector();
    return Words32(all.begin() + first, all.begin() + first + 4);
  };
  const Words32 of_zeros = {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8};
  CHECK(drawn({0, 0, 0, 0, 0, 0}, 5, 0) == of_zeros);
  CHECK(drawn({-1, -1, -1, -1, -1, -1}, 5, 0) ==
        Words32{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd});
  CHECK(drawn({0xa4093822, 0x299f31d0, 0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 5, 0) ==
        Words32{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
  // The carry runs through all four words, in a block that straddles two rows.
  CHECK(drawn({0, 0, -1, -1, -1, -1}, 5, 4) == of_zeros);
  CHECK(drawn({0, 0, -9000, -1, -1, -1}, 20001, 36000) == of_zeros);
  const auto shorter = seven.to_vector();
  CHECK(Words32(shorter.begin(), shorter.end()) ==
        Words32{0x5f6fb709, 0x0d893f64, 0x4f121f81, 0x4f730a48});
}

DEVICE_TEST("blocks number the iterations of a grid", "[lang]") {
  const auto number = kernel("number", [](Out<INT64, 3, 4> out) {
    for (const auto [i, j] : grid(range(2, -1, -1), range(1, 11, 3)))
      write((get_block_num() * 100) + get_block_idx() + get_subblock_idx(), {i, j / 3}, out);
  });
  const Tensor<INT64> out{device, {3, 4}};
  number(device, out);
  CHECK(is_equal(out, tabulate(3, 4, [](Int i, Int j) { return 1200 + ((2 - i) * 4) + j; })));
  const auto gridless =
      kernel("gridless", [](Out<INT64, 3, 4> t) { write(get_block_idx(), {0, 0}, t); });
  CHECK(throws([&] { gridless(device, out); }, {"get_block_idx", "grid"}));
}

DEVICE_TEST("batched, vector and restarting products", "[matrix]") {
  const auto forms = kernel(
      "forms", [](In<FP32, 6, 20> left, In<FP32, 20, 8> right, Index rows, PlanesOut<FP32> out) {
        const auto b = load<20, 8>(right, {0, 0});
        const std::array as = {load_ragged<3, 20>(left, rows, 20), load<3, 20>(left, {3, 0})};
        const auto products = batch_matmul(as, std::array{b});
        const auto doubled = batch_matmul_acc(products, as, std::array{b, b});
        const auto row = load<1, 20>(left, {0, 0});
        const auto bias = full<1, 8, FP32>(5);
        store_planes(out, products[0], doubled[1], gemv(row, b), gemv_acc(bias, row, b),
                     gemv_bias(row, b, bias), matmul_acc(products[0], as[0], b, rows == 3));
      });
  const Formula a = samples(DType::FP32, 1);
  const Formula b = samples(DType::FP32, 2);
  const auto product = [&](Int first, double times, double bias) {
    return [=](Int i, Int j) {
      double sum = bias;
      for (Int k = 0; k < 20; ++k) sum += times * a(first + i, k) * b(k, j);
      return sum;
    };
  };
  for (const Int rows : {3, 2, 0}) {
    CAPTURE(rows);
    Planes<FP32> out{device, 6};
    forms(device, matrix_of<FP32>(device, 6, 20, a), matrix_of<FP32>(device, 20, 8, b), rows, out);
    CHECK(out.next_is(rows, 8, product(0, 1, 0)));
    CHECK(out.next_is(3, 8, product(3, 2, 0)));
    for (const double bias : {0, 5, 5}) CHECK(out.next_is(1, 8, product(0, 1, bias)));
    CHECK(out.next_is(rows, 8, product(0, rows == 3 ? 1 : 2, 0)));
  }
}

}  // namespace
}  // namespace pto::test
