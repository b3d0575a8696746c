#include <pto/temporary.hpp>

#include "tests/support/test.hpp"

namespace pto::test {
namespace {

/// Runs `number` on the first `width` columns of a tensor, whose other columns must stay zero.
template <class T>
void check_streamed(const Device& device, const auto& number, const Dimensions& shape, Int width,
                    const auto& expected) {
  const Tensor<T> storage{device, shape};
  const TensorView<T> out = storage.slice(1, 0, width);
  CHECK(contains(number.source(device, out), {"nontemporal"}));
  number(device, out);

  const Int rows = shape[0], pitch = shape[1];
  Int wrong = 0;
  const auto* element = storage.data();
  for (Int i = 0; i < rows; ++i)
    for (Int j = 0; j < pitch; ++j) wrong += *element++ != (j < width ? expected(i, j) : 0) ? 1 : 0;
  CHECK(wrong == 0);
}

template <class T>
void number_columns(Out<T, N, V> out) {
  for (const Index i : grid(size(N)))
    store(cast<T>((col_index<1, V>() + cast<INT32>(i)) & 127), {i, 0}, out);
}

DEVICE_TEST("an output too large for the caches is right at every alignment", "[runtime]") {
  if (device.name() != "cpu") skip("only the CPU streams stores");
  for_types<UINT8, INT32>(device, [&]<class T>(T) {
    // An odd pitch starts the rows at every alignment, and the width leaves each a ragged end.
    constexpr Int kPitch = 4099, kWidth = 4097;
    const Int rows = ((64 << 20) / (kWidth * detail::bytes_of(T::dtype))) + 1;
    check_streamed<T>(device, kernel("number_columns", number_columns<T>), {rows, kPitch}, kWidth,
                      [](Int i, Int j) { return (i + j) & 127; });
  });
}

void number_blocks(Out<INT32, N, V> out) {
  for (const Index i : grid(range(0, size(N), 5)))
    store(row_index<5, V>() + col_index<5, V>() + cast<INT32>(i), {i, 0}, out);
}

DEVICE_TEST("a large output is right when stored several short rows at a time", "[runtime]") {
  if (device.name() != "cpu") skip("only the CPU streams stores");
  // One row in sixteen is whole cache lines.
  constexpr Int kPitch = 65, kWidth = 64, kRows = (1 << 18) + 2;
  check_streamed<INT32>(device, kernel("number_blocks", number_blocks), {kRows, kPitch}, kWidth,
                        [](Int i, Int j) { return i + j; });
}

DEVICE_TEST("random bits in a large output do not depend on its alignment", "[runtime]") {
  if (device.name() != "cpu") skip("only the CPU streams stores");
  const auto draw = kernel("draw", [](Out<INT32, N, V> out) {
    for (const Index i : grid(size(N))) store(random<1, V>(1, 2, 0, 0, 0, 0), {i, 0}, out);
  });
  constexpr Int kPitch = 4099, kWidth = 4097, kRows = 4096;
  const Tensor<INT32> first{Device{"ref"}, {1, kWidth}};
  draw(first.device(), first);
  check_streamed<INT32>(device, draw, {kRows, kPitch}, kWidth,
                        [bits = first.to_vector()](Int /*row*/, Int col) { return bits[col]; });
}

DEVICE_TEST("large temporaries stay apart, and are zeroed when they are used again", "[runtime]") {
  if (device.name() != "cpu") skip("only the CPU keeps a spare block");
  constexpr Int kCount = 40 << 20;
  const auto count_of = [](const TensorView<UINT8>& tensor, int value) {
    return std::count(tensor.data(), tensor.data() + tensor.size(), value);
  };
  for (const Int count : {kCount, kCount, 2 * kCount, kCount}) {
    const auto first = TemporaryTensor<UINT8>::zeros(device, {count});
    CHECK(count_of(first, 0) == count);
    first.fill(1);
    const auto second = TemporaryTensor<UINT8>::zeros(device, {count});
    CHECK(count_of(second, 0) == count);
    second.fill(2);
    CHECK(count_of(first, 1) == count);
  }
}

}  // namespace
}  // namespace pto::test
