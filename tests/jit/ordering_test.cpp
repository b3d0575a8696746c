// Fusing and reordering work must not show. Each body edits two rows in place, at every width.
#include <numeric>

#include "tests/support/test.hpp"

namespace pto::test {
namespace {

using Row = Tile<1, V, FP32>;

/// The two rows that one grid iteration owns.
struct Rows {
  InOut<FP32, N, 2, V> tensor;
  Index i;

  [[nodiscard]] Row get(int row, const Index& col = 0) const {
    return load<1, V>(tensor, {i, row, col});
  }
  void set(int row, const Row& value, const Index& col = 0) const {
    store(value, {i, row, col}, tensor);
  }
};

double top_of(const Values& row) { return *std::ranges::max_element(row); }

void add_to(Values& row, double addend) {
  for (double& element : row) element += addend;
}

void check_edit(const Device& device, void (*edit)(const Rows&), void (*host)(Values&, Values&)) {
  const auto in_place = kernel("in_place", [=](InOut<FP32, N, 2, V> tensor) {
    for (const Index i : grid(size(N))) edit({tensor, i});
  });
  for (const Int width : {7, 781, 4096, 50257, 300000, 1100000}) {
    CAPTURE(width);
    const Int count = width < 1000 ? 9 : 1;
    Values before;
    Values after;
    for (unsigned seed = 0; seed < count; ++seed) {
      Values a = small_integers(width, 2 * seed);
      Values b = small_integers(width, (2 * seed) + 1);
      // Only a reduction over the whole row finds these.
      a[width / 2] = 11;
      b.back() = 13;
      for (const Values* row : {&a, &b}) before.insert(before.end(), row->begin(), row->end());
      host(a, b);
      for (const Values* row : {&a, &b}) after.insert(after.end(), row->begin(), row->end());
    }
    const auto tensor = tensor_of<FP32>(device, {count, 2, width}, before);
    in_place(device, tensor);
    CHECK(is_equal(tensor, after));
  }
}

DEVICE_TEST("two rows swap", "[passes]") {
  check_edit(
      device,
      [](const Rows& rows) {
        const Row a = rows.get(0);
        rows.set(0, rows.get(1));
        rows.set(1, a);
      },
      [](Values& a, Values& b) { a.swap(b); });
}

DEVICE_TEST("a loaded row outlives the store that overwrites it", "[passes]") {
  check_edit(
      device,
      [](const Rows& rows) {
        const Row a = rows.get(0);
        rows.set(0, a + 1);
        rows.set(1, row_expand_add(a, row_max(a)));
      },
      [](Values& a, Values& b) {
        b = a;
        add_to(b, top_of(a));
        add_to(a, 1);
      });
}

DEVICE_TEST("rows shift left and right in place", "[passes]") {
  check_edit(
      device,
      [](const Rows& rows) {
        rows.set(0, rows.get(0, 1));
        rows.set(1, rows.get(1), 1);
      },
      [](Values& a, Values& b) {
        std::copy(a.begin() + 1, a.end(), a.begin());
        std::copy_backward(b.begin(), b.end() - 1, b.end());
      });
}

DEVICE_TEST("a load sees an earlier store, and the later of two stores wins", "[passes]") {
  check_edit(
      device,
      [](const Rows& rows) {
        const Row b = rows.get(1);
        rows.set(0, row_expand_add(b, row_max(b)));
        rows.set(0, b, 3);
        rows.set(1, rows.get(0, 2));
      },
      [](Values& a, Values& b) {
        a = b;
        add_to(a, top_of(b));
        std::copy(b.begin(), b.end() - 3, a.begin() + 3);
        std::copy(a.begin() + 2, a.end(), b.begin());
      });
}

DEVICE_TEST("single elements and rows see each other's writes", "[passes]") {
  check_edit(
      device,
      [](const Rows& rows) {
        const Index last = size(V) - 1;
        const Row b = rows.get(1);
        rows.set(0, rows.get(0) + read(rows.tensor, {rows.i, 0, last}));
        write(read(rows.tensor, {rows.i, 0, last}) + 50, {rows.i, 1, 2}, rows.tensor);
        rows.set(1, row_expand_add(b, row_max(rows.get(1))));
      },
      [](Values& a, Values& b) {
        add_to(a, a.back());
        add_to(b, a.back() + 50);
      });
}

DEVICE_TEST("a loaded row outlives a loop and a branch that overwrite it", "[passes]") {
  check_edit(
      device,
      [](const Rows& rows) {
        const Row a = rows.get(0);
        for (const Index k : range(1, 3)) rows.set(0, rows.get(0), k);
        const Row b = rows.get(1);
        when(item(row_max(b)) > 0, [&] { rows.set(1, a); });
        rows.set(0, rows.get(0) + b);
      },
      [](Values& a, Values& b) {
        const Values old_a = a;
        for (const int k : {1, 2}) std::copy_backward(a.begin(), a.end() - k, a.end());
        std::ranges::transform(a, b, a.begin(), std::plus{});
        b = old_a;
      });
}

DEVICE_TEST("a carried row is used after its next value is known", "[passes]") {
  check_edit(
      device,
      [](const Rows& rows) {
        Row a = rows.get(0);
        Row b = rows.get(1);
        for ([[maybe_unused]] const Index trip : range(2)) {
          const Row old_a = a;
          a = b + 1;
          b = row_expand_add(old_a, row_max(a));
        }
        rows.set(0, a);
        rows.set(1, b);
      },
      [](Values& a, Values& b) {
        for (int trip = 0; trip < 2; ++trip) {
          a.swap(b);
          add_to(a, 1);
          add_to(b, top_of(a));
        }
      });
}

DEVICE_TEST("an atomic addition is ordered with the loads and stores around it", "[passes]") {
  check_edit(
      device,
      [](const Rows& rows) {
        const Row b = rows.get(1);
        rows.set(0, b);
        atomic_add(b, {rows.i, 0, 1}, rows.tensor);
        rows.set(1, rows.get(0));
      },
      [](Values& a, Values& b) {
        std::adjacent_difference(b.begin(), b.end(), a.begin(), std::plus{});
        b = a;
      });
}

DEVICE_TEST("a fixed tile transposes in place through one view or two", "[passes]") {
  const auto flip = kernel("flip", [](In<FP32, 40, 40> in, Out<FP32, 40, 40> out) {
    store(load<40, 40>(permute<1, 0>(in), {0, 0}), {0, 0}, out);
    const auto flipped = load<40, 40>(in, {0, 0});
    store(flipped + transpose(flipped) * 2, {0, 0}, out);
  });
  const Values x = counting(1600);
  const auto in = tensor_of<FP32>(device, {40, 40}, x);
  const Tensor<FP32> out{device, {40, 40}};
  flip(device, in, out);
  CHECK(is_equal(out, tabulate(40, 40, [&](Int i, Int j) {
                   return x[(i * 40) + j] + (2 * x[(j * 40) + i]);
                 })));
  flip(device, in, in);
  CHECK(is_equal(
      in, tabulate(40, 40, [&](Int i, Int j) { return x[(j * 40) + i] + (2 * x[(i * 40) + j]); })));
}

DEVICE_TEST("several rows of a named width share one softmax", "[passes]") {
  const auto blocked = kernel("blocked", [](In<FP32, N, V> in, Out<FP32, N, V> out) {
    for (const Index i : grid(range(0, size(N), 4))) {
      const auto x = load<4, V>(in, {i, 0});
      const auto e = row_expand_expdif(x, row_max(x));
      store(row_expand_div(e, row_sum(e)), {i, 0}, out);
    }
  });
  for (const Int width : {7, 781, 4096, 130000}) {
    CAPTURE(width);
    Values x = normal(5 * width, 1, 3);
    std::fill_n(x.begin() + width, width - 1, -kInf);
    const auto tensor = tensor_of<FP32>(device, {5, width}, x);
    blocked(device, tensor, tensor);
    CHECK(is_close(tensor, host_softmax(x, width), 0, 1e-5));
  }
}

DEVICE_TEST("a softmax down the columns of a whole matrix", "[passes]") {
  const auto by_column = kernel("by_column", [](In<FP32, N, V> in, Out<FP32, N, V> out) {
    const auto x = load<N, V>(in, {0, 0});
    const auto e = col_expand_expdif(x, col_max(x));
    store(col_expand_div(e, col_sum(e)), {0, 0}, out);
  });
  const auto in = tensor_of<FP32>(device, {781, 37}, normal(781 * 37, 1, 3));
  const Tensor<FP32> out{device, {781, 37}};
  by_column(device, in, out);
  CHECK(is_close(out.permute({1, 0}), host_softmax(values_of(in.permute({1, 0})), 781), 0, 1e-5));
}

}  // namespace
}  // namespace pto::test
