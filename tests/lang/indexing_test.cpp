// Gathers and scatters, on tiles and on tensors.
#include "tests/lang/planes.hpp"

namespace pto::test {
namespace {

/// A matrix of `width` columns after writing `value(i, j)` to element `place(i, j)`, in order.
/// Negative places are skipped.
Formula overwritten(const Formula& before, Int width, Int rows, Int cols, const Formula& place,
                    const Formula& value) {
  return [=](Int row, Int col) {
    double element = before(row, col);
    for (Int i = 0; i < rows; ++i)
      for (Int j = 0; j < cols; ++j)
        if (place(i, j) == static_cast<double>((row * width) + col)) element = value(i, j);
    return element;
  };
}

/// Each of 120 places once; or only 17 of them, many times.
Int place_of(Int i, Int j, bool repeats) { return ((i * 20) + j) * 7 % (repeats ? 17 : 120); }

/// Indices that are wild wherever they are not valid.
Tensor<INT32> places_in(const Device& device, Int rows, Int cols, bool repeats) {
  return matrix_of<INT32>(device, 6, 20, [=](Int i, Int j) {
    return i < rows && (j < cols || j == 0) ? place_of(i, j, repeats) : 1 << 30;
  });
}

template <class T>
void index_tiles(In<T, 6, 20> left, In<T, 6, 20> right, In<INT32, 6, 20> indices, Index rows,
                 Index cols, PlanesOut<T> out) {
  const auto x = load_ragged<6, 20>(left, rows, cols);
  const auto y = load<6, 20>(right, {0, 0});
  const auto places = load_ragged<6, 20>(indices, rows, cols);
  const auto firsts = load_ragged<6, 1>(indices, rows, 1);
  store_planes(out, gather(y, places), row_gather(set_validshape(y, rows, 20), places % 20),
               gatherb(y, firsts % 80 * detail::bytes_of(T::dtype)), scatter(y, x, places),
               scatter_update(set_validshape(y, 6, cols), firsts / 3 % 6, x));
}

DEVICE_TEST("tiles of every type are gathered and scattered, and the last duplicate stays",
            "[lang]") {
  for_all_types(device, [&]<class T>(T) {
    const Formula x = samples(T::dtype, 1);
    const Formula y = samples(T::dtype, 2);
    const auto flat_y = [&](Int place) { return y(place / 20, place % 20); };
    const auto k = kernel("index_tiles", index_tiles<T>);
    for (const auto& region : kRegions) {
      for (const bool repeats : {false, true}) {
        const Int rows = region.first;
        const Int cols = region.second;
        CAPTURE(rows, cols, repeats);
        const auto place = [&](Int i, Int j) { return place_of(i, j, repeats); };
        Planes<T> out{device, 5};
        k(device, matrix_of<T>(device, 6, 20, x), matrix_of<T>(device, 6, 20, y),
          places_in(device, rows, cols, repeats), rows, cols, out);
        CHECK(out.next_is(rows, cols, [&](Int i, Int j) { return flat_y(place(i, j)); }));
        CHECK(out.next_is(rows, cols, [&](Int i, Int j) { return y(i, place(i, j) % 20); }));
        CHECK(out.next_is(rows, 32 / detail::bytes_of(T::dtype),
                          [&](Int i, Int j) { return flat_y((place(i, 0) % 80) + j); }));
        CHECK(out.next_is(6, 20, overwritten(y, 20, rows, cols, place, x)));
        CHECK(out.next_is(6, cols,
                          overwritten(
                              y, 20, rows, cols,
                              [&](Int i, Int j) { return (place(i, 0) / 3 % 6 * 20) + j; }, x)));
      }
    }
  });
}

template <class T>
void index_tensors(In<T, 6, 20> left, In<T, 6, 20> right, In<INT32, 6, 20> indices, Index rows,
                   Index cols, PlanesOut<T> out, Out<T, 6, 20> elements, InOut<T, 6, 20> sums) {
  const auto x = load_ragged<6, 20>(left, rows, cols);
  const auto places = load_ragged<6, 20>(indices, rows, cols);
  const auto picks = load_ragged<6, 1>(indices, rows, 1) / 3 % 6;
  store_planes(out, mgather(right, places), gather_rows<24>(right, {0, 20 - cols}, picks));
  scatter_rows(x, {2, 1, 3}, picks, out);
  mscatter(x, places, elements);
  if constexpr (T::dtype != DType::Bool) {
    const auto ones = expands(x, 1);
    mscatter_add(ones, places, sums);
    atomic_add_rows(ones, picks, sums);
  }
}

DEVICE_TEST("tensors of every type are gathered, scattered and added to", "[lang]") {
  for_all_types(device, [&]<class T>(T) {
    const Formula x = samples(T::dtype, 1);
    const Formula y = samples(T::dtype, 2);
    const auto k = kernel("index_tensors", index_tensors<T>);
    for (const auto& region : kRegions) {
      for (const bool repeats : {false, true}) {
        const Int rows = region.first;
        const Int cols = region.second;
        CAPTURE(rows, cols, repeats);
        const auto place = [&](Int i, Int j) { return place_of(i, j, repeats); };
        const auto pick = [&](Int i) { return place(i, 0) / 3 % 6; };
        Planes<T> out{device, 3};
        const auto elements = matrix_of<T>(device, 6, 20, y);
        const Tensor<T> sums{device, {6, 20}};
        k(device, matrix_of<T>(device, 6, 20, x), matrix_of<T>(device, 6, 20, y),
          places_in(device, rows, cols, repeats), rows, cols, out, elements, sums);
        CHECK(out.next_is(rows, cols,
                          [&](Int i, Int j) { return y(place(i, j) / 20, place(i, j) % 20); }));
        CHECK(out.next_is(rows, cols, [&](Int i, Int j) { return y(pick(i), 20 - cols + j); }));
        CHECK(out.next_is(
            kPlaneRows, kPlaneCols,
            overwritten([](Int, Int) { return Planes<T>::kMark; }, kPlaneCols, rows, cols,
                        [&](Int i, Int j) { return ((pick(i) + 1) * kPlaneCols) + j + 3; }, x)));
        CHECK(is_equal(elements, tabulate(6, 20, overwritten(y, 20, rows, cols, place, x))));
        Values counts(120);
        for (Int i = 0; i < rows && T::dtype != DType::Bool; ++i)
          for (Int j = 0; j < cols; ++j) ++counts[place(i, j)], ++counts[(pick(i) * 20) + j];
        CHECK(is_equal(sums, counts));
      }
    }
  });
}

DEVICE_TEST("each policy says what an index outside a tensor does", "[lang]") {
  const auto policies = kernel("policies", [](In<FP32, N, 3> in, In<INT64, 5> indices,
                                              PlanesOut<FP32> out, Out<FP32, 3, 4, 3> stored) {
    const auto picks = load<1, 5>(indices, {0});
    int plane = 0;
    for (const OutOfRange policy : {OutOfRange::clamp, OutOfRange::wrap, OutOfRange::zero}) {
      store(mgather<3>(in, picks, policy), {2 * plane, 0, 0}, out);
      store(mgather(permute<1, 0>(in), picks, policy), {(2 * plane) + 1, 0, 0}, out);
      scatter_rows(cast<FP32>(row_index<5, 3>() + 1), {plane++, 0, 0}, picks, stored, policy);
    }
  });
  const std::vector<Int> picks = {-1, 2, 13, std::numeric_limits<Int>::min(),
                                  std::numeric_limits<Int>::max() - 1};
  const auto resolved = [&](int policy, Int k, Int size) -> Int {
    if (size == 0) return -1;
    if (policy == 0) return std::clamp<Int>(picks[k], 0, size - 1);
    if (policy == 1) return ((picks[k] % size) + size) % size;
    return picks[k] >= 0 && picks[k] < size ? picks[k] : -1;
  };
  const Formula x = [](Int i, Int j) { return (i * 3) + j + 1; };
  for (const Int height : {5, 0}) {
    Planes<FP32> out{device, 6};
    const Tensor<FP32> stored{device, {3, 4, 3}};
    policies(device, matrix_of<FP32>(device, height, 3, x), Tensor<INT64>{device, {5}, picks}, out,
             stored);
    for (int policy = 0; policy < 3; ++policy) {
      CAPTURE(height, policy);
      CHECK(out.next_is(5, 3, [&](Int i, Int j) {
        const Int row = resolved(policy, i, height);
        return row < 0 ? 0 : x(row, j);
      }));
      CHECK(out.next_is(1, 5, [&](Int, Int j) {
        const Int place = resolved(policy, j, 3 * height);
        return place < 0 ? 0 : x(place % height, place / height);
      }));
      CHECK(is_equal(
          stored.slice(0, policy, policy + 1),
          tabulate(4, 3,
                   overwritten([](Int, Int) { return 0; }, 3, 5, 3,
                               [&](Int i, Int j) { return (resolved(policy, i, 4) * 3) + j; },
                               [](Int i, Int) { return i + 1; }))));
    }
  }
}

DEVICE_TEST("an index that names nothing fails the launch before anything is written", "[lang]") {
  const auto mistakes =
      kernel("mistakes", [](Index which, Scalar<INT32> index, InOut<FP32, 6, 20> t) {
        const auto x = load_ragged<6, 20>(t, 4, 13);
        const auto ones = full<2, 20, FP32>(1);
        const auto picks = row_index<2, 1>() * index;
        when(which == 0, [&] { store(gather(x, picks) + 1, {0, 0}, t); });
        when(which == 1, [&] { store(row_gather(ones, picks), {0, 0}, t); });
        when(which == 2, [&] { store(gatherb(x, picks) + 1, {0, 0}, t); });
        when(which == 3, [&] { store(scatter_update(x, picks, ones), {0, 0}, t); });
        when(which == 4, [&] { store(gather_rows<20>(t, picks) + 1, {0, 0}, t); });
        when(which == 5, [&] { atomic_add_rows(ones, picks, t); });
        when(which == 6, [&] { mscatter(full<2, 1, FP32>(1), picks, t); });
      });
  const Tensor<FP32> t{device, {6, 20}};
  const auto fails = [&](int which, int index, const Words& words) {
    return faults(device, [&] { mistakes(device, which, index, t); }, words);
  };
  CHECK(fails(0, 33, {"gather", "index 33", "[4, 13]", "indexing_test.cpp"}));
  CHECK(fails(0, 80, {"gather", "index 80"}));
  CHECK(fails(1, -1, {"row_gather", "index -1", "20 valid columns"}));
  CHECK(fails(2, 6, {"gatherb", "offset 6", "4 bytes"}));
  CHECK(fails(3, 4, {"scatter_update", "index 4", "4 valid rows"}));
  CHECK(fails(4, 6, {"gather_rows", "index 6", "6 rows of argument 3", "OutOfRange"}));
  CHECK(fails(5, -2, {"atomic_add_rows", "index -2"}));
  CHECK(fails(6, 120, {"mscatter", "index 120", "120 elements"}));
  CHECK(is_equal(t, 0));
}

DEVICE_TEST("indexing follows a named extent, and works in place", "[lang]") {
  const auto shuffle = kernel("shuffle", [](In<FP32, 3, V> table, In<INT32, 2> picks,
                                            InOut<FP32, 2, V> out, InOut<FP32, V> turned) {
    const auto backward = cast<INT32>(size(V) - 1) - col_index<2, V>();
    store(row_gather(gather_rows<V>(table, load<2, 1>(picks, {0})), backward), {0, 0}, out);
    const auto next = (col_index<1, V>() + 1) % size(V);
    mscatter(mgather(turned, next), col_index<1, V>() / 2, turned);
  });
  for (const Int width : kSomeWidths) {
    CAPTURE(width);
    const Formula table = [&](Int i, Int j) { return (i * width) + j; };
    const Tensor<FP32> out{device, {2, width}};
    const auto turned = tensor_of<FP32>(device, {width}, counting(width));
    shuffle(device, matrix_of<FP32>(device, 3, width, table), tensor_of<INT32>(device, {2}, {2, 0}),
            out, turned);
    CHECK(is_equal(
        out, tabulate(2, width, [&](Int i, Int j) { return table(2 - (2 * i), width - 1 - j); })));
    CHECK(is_equal(turned, tabulate(1, width, [&](Int, Int j) {
                     return 2 * j < width ? (std::min((2 * j) + 1, width - 1) + 1) % width : j;
                   })));
  }
}

DEVICE_TEST("gathered rows and windows are factors of products", "[matrix]") {
  const auto paged =
      kernel("paged", [](In<FP16, N, 32> pool, In<INT32, V> pages, Out<FP32, 16, 16> out) {
        const auto keys = gather_rows<32>(pool, load<16, 1>(pages, {0}));
        store(matmul(extract<16, 16>(keys, 0, 16, MemorySpace::Left),
                     transpose_view(gather_rows<16>(pool, load<1, 16>(pages, {0})))),
              {0, 0}, out);
      });
  const Formula pool = samples(DType::FP16, 3);
  const auto page = [](Int k) { return k * 5 % 23; };
  const auto out = filled<FP32>(device, {16, 16}, -1);
  paged(device, matrix_of<FP16>(device, 23, 32, pool),
        tensor_of<INT32>(device, {11}, tabulate(1, 11, [&](Int, Int k) { return page(k); })), out);
  CHECK(is_equal(out, tabulate(16, 16, [&](Int i, Int j) {
                   double sum = 0;
                   for (Int k = 0; k < 16; ++k) sum += pool(page(i), 16 + k) * pool(page(j), k);
                   return i < 11 && j < 11 ? sum : -1;
                 })));
}

}  // namespace
}  // namespace pto::test
