// Products, positions of extremes, running sums, searches and sorts.
#include <numeric>
#include <tuple>

#include "tests/lang/planes.hpp"

namespace pto::test {
namespace {

/// The columns of a row's first `count` elements, with each `run` of them in descending order.
std::vector<Int> order_of(const Formula& x, Int row, Int count, Int run) {
  std::vector<Int> cols(count);
  std::iota(cols.begin(), cols.end(), 0);
  const auto key = [&](Int col) {
    const bool is_number = !std::isnan(x(row, col));
    return std::tuple{col / run, is_number, is_number ? -x(row, col) : 0, col};
  };
  std::ranges::sort(cols, {}, key);
  return cols;
}

Int first_extreme(Int count, double sign, const std::function<double(Int)>& element) {
  Int best = count > 0 ? 0 : -1;
  for (Int k = 1; k < count && !std::isnan(element(best)); ++k)
    if (std::isnan(element(k)) || sign * element(k) > sign * element(best)) best = k;
  return best;
}

/// Many ties. Floats also get a row with NaNs, and one with infinities.
Formula with_ties(DType dtype) {
  return [=](Int i, Int j) {
    if (detail::is_float(dtype) && i == 1 && j % 7 == 5) return kNaN;
    if (detail::is_float(dtype) && i == 2) return j == 9 ? kInf : -kInf;
    return std::fmod(samples(dtype, 1)(i, j), 9) -
           (dtype == DType::UINT8 || dtype == DType::Bool ? 0 : 4);
  };
}

template <class T>
void rank(In<T, 6, 20> in, Index rows, Index cols, PlanesOut<T> values, PlanesOut<INT32> indices) {
  const auto x = load_ragged<6, 20>(in, rows, cols);
  store_planes(indices, row_argmax(x), row_argmin(x, create_tile<6, 20, T>()), col_argmax(x),
               col_argmin(x));
  if constexpr (T::dtype != DType::Bool) {
    const auto sorted = row_sort(x);
    const auto top = row_topk<5>(x);
    store(sorted.indices, {4, 0, 0}, indices);
    store(top.indices, {5, 0, 0}, indices);
    store_planes(values, sorted.values, top.values);
  }
}

DEVICE_TEST("extremes and sorts see valid elements only, NaN first and ties by index", "[lang]") {
  for_all_types(device, [&]<class T>(T) {
    const Formula x = with_ties(T::dtype);
    const auto k = kernel("rank", rank<T>);
    for (const auto& region : kRegions) {
      const Int rows = region.first;
      const Int cols = region.second;
      CAPTURE(rows, cols);
      Planes<T> values{device, 6};
      Planes<INT32> indices{device, 6};
      k(device, matrix_of<T>(device, 6, 20, x), rows, cols, values, indices);
      for (const double sign : {1, -1})
        CHECK(indices.next_is(rows, 1, [&](Int i, Int) {
          return first_extreme(cols, sign, [&](Int j) { return x(i, j); });
        }));
      for (const double sign : {1, -1})
        CHECK(indices.next_is(1, cols, [&](Int, Int j) {
          return first_extreme(rows, sign, [&](Int i) { return x(i, j); });
        }));
      if (T::dtype == DType::Bool) continue;
      for (const Int count : {cols, std::min<Int>(cols, 5)}) {
        CHECK(indices.next_is(rows, count,
                              [&](Int i, Int j) { return order_of(x, i, cols, cols)[j]; }));
        CHECK(values.next_is(rows, count,
                             [&](Int i, Int j) { return x(i, order_of(x, i, cols, cols)[j]); }));
      }
    }
  });
}

template <class T>
void accumulate(In<T, 6, 20> in, Index rows, Index cols, PlanesOut<accum_t<T>> out,
                PlanesOut<INT32> found) {
  const auto x = load_ragged<6, 20>(in, rows, cols);
  store_planes(out, row_cumsum(x), col_cumsum(x), row_prod(x), col_prod(x));
  if constexpr (T::dtype != DType::Bool) {
    const auto matches = gather_compare<8>(x, 2, CmpMode::ge, 100);
    store_planes(found, matches.indices, matches.count);
  }
}

DEVICE_TEST("running sums, products and searches see valid elements only", "[lang]") {
  for_all_types(device, [&]<class T>(T) {
    const Formula x = [](Int i, Int j) {
      return T::dtype == DType::Bool ? (i + j) % 19 != 18 : 1 + (((i * i) + (j * j)) % 5 % 2);
    };
    const auto k = kernel("accumulate", accumulate<T>);
    for (const auto& region : kRegions) {
      const Int rows = region.first;
      const Int cols = region.second;
      CAPTURE(rows, cols);
      Planes<accum_t<T>> out{device, 4};
      Planes<INT32> found{device, 4};
      k(device, matrix_of<T>(device, 6, 20, x), rows, cols, out, found);
      const auto row = [&](Int i, Int count) {
        return tabulate(1, count, [&](Int, Int j) { return x(i, j); });
      };
      const auto col = [&](Int j, Int count) {
        return tabulate(count, 1, [&](Int i, Int) { return x(i, j); });
      };
      const auto sum = [](const Values& line) { return std::reduce(line.begin(), line.end()); };
      const auto product = [](const Values& line) {
        return std::reduce(line.begin(), line.end(), 1.0, std::multiplies{});
      };
      CHECK(out.next_is(rows, cols, [&](Int i, Int j) { return sum(row(i, j + 1)); }));
      CHECK(out.next_is(rows, cols, [&](Int i, Int j) { return sum(col(j, i + 1)); }));
      CHECK(out.next_is(rows, 1, [&](Int i, Int) { return product(row(i, cols)); }));
      CHECK(out.next_is(1, cols, [&](Int, Int j) { return product(col(j, rows)); }));
      if (T::dtype == DType::Bool) continue;
      CHECK(found.next_is(rows, 8, [&](Int i, Int nth) -> Int {
        for (Int j = 0; j < cols; ++j)
          if (x(i, j) >= 2 && nth-- == 0) return 100 + j;
        return -1;
      }));
      CHECK(
          found.next_is(rows, 1, [&](Int i, Int) { return std::ranges::count(row(i, cols), 2); }));
    }
  });
}

DEVICE_TEST("sort32 and mrgsort order runs, and keep the indices they are given", "[lang]") {
  const auto merge =
      kernel("merge", [](In<FP32, 2, 200> in, Index cols, Out<FP32, 4, 2, 200> values,
                         Out<INT32, 4, 2, 200> indices) {
        const auto part = [&]<int Count>(int first) {
          return sort32(load<2, Count>(in, {0, first}, {.valid_cols = cols - first}),
                        col_index<2, Count>() + (1000 + first));
        };
        int plane = 0;
        const auto keep = [&](const auto& sorted) {
          store(sorted.values, {plane, 0, 0}, values);
          store(sorted.indices, {plane++, 0, 0}, indices);
        };
        const auto runs = part.operator()<200>(0);
        keep(runs);
        keep(mrgsort(runs, 32));
        keep(mrgsort(runs, 3));
        keep(mrgsort(part.operator()<32>(0), part.operator()<8>(32), part.operator()<24>(40)));
      });
  const Formula x = with_ties(DType::FP32);
  for (const Int cols : {200, 150, 37, 0}) {
    const auto values = filled<FP32>(device, {4, 2, 200}, -9);
    const auto indices = filled<INT32>(device, {4, 2, 200}, -9);
    merge(device, matrix_of<FP32>(device, 2, 200, x), cols, values, indices);
    for (int plane = 0; const Int run : {32, 128, 12, 64}) {
      CAPTURE(cols, run);
      const Int count = plane == 3 ? std::min(cols, run) : cols;
      std::vector<Int> orders[2];
      for (const Int i : {0, 1}) {
        const std::vector<Int> first = order_of(x, i, count, plane == 3 ? run : 32);
        for (const Int k : order_of([&](Int, Int j) { return x(i, first[j]); }, i, count, run))
          orders[i].push_back(first[k]);
      }
      CHECK(is_equal(values.slice(0, plane, plane + 1), tabulate(2, 200, [&](Int i, Int j) {
                       return j < count ? x(i, orders[i][j]) : -9;
                     })));
      // Runs of 12 cut across those of 32, whose ties are then not in the order of their columns.
      if (run != 12)
        CHECK(is_equal(indices.slice(0, plane, plane + 1), tabulate(2, 200, [&](Int i, Int j) {
                         return j < count ? 1000 + orders[i][j] : -9;
                       })));
      ++plane;
    }
  }
}

DEVICE_TEST("the order of a row of any length", "[lang]") {
  const auto sample =
      kernel("sample", [](In<FP32, N, V> in, Out<FP32, N, V> sums, Out<INT32, N, 44> best) {
        for (const Index row : grid(size(N))) {
          const auto x = load<1, V>(in, {row, 0});
          store(row_cumsum(x), {row, 0}, sums);
          store(row_argmax(x), {row, 0}, best);
          store(row_topk<3>(x).indices, {row, 1}, best);
          store(row_topk<40>(x).indices, {row, 4}, best);
        }
      });
  const Formula x = [](Int i, Int j) { return ((j * j * 31) + (i * 7)) % 1009 - 504; };
  for (const Int width : {1, 7, 781, 9000}) {
    CAPTURE(width);
    const Tensor<FP32> sums{device, {2, width}};
    const auto best = filled<INT32>(device, {2, 44}, -9);
    sample(device, matrix_of<FP32>(device, 2, width, x), sums, best);
    double sum = 0;
    CHECK(is_equal(sums, tabulate(2, width, [&](Int i, Int j) {
                     return sum = (j == 0 ? 0 : sum) + x(i, j);
                   })));
    const std::vector<Int> orders[] = {order_of(x, 0, width, width), order_of(x, 1, width, width)};
    CHECK(is_equal(best, tabulate(2, 44, [&](Int i, Int j) {
                     const Int nth = j < 4 ? std::max<Int>(j - 1, 0) : j - 4;
                     return nth < width ? orders[i][nth] : -9;
                   })));
  }
}

}  // namespace
}  // namespace pto::test
