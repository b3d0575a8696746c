// Elements change places without leaving the core, and long rows take few passes.
#include <pto/testing.hpp>

#include "tests/backends/sim/kernels.hpp"

namespace pto::test {
namespace {

/// Of a kernel that reads one tensor and writes another, whose result is checked against `ref`.
template <class Body>
sim::Profile checked_profile(const Dimensions& shape, Body body) {
  const Device device{"sim"};
  const auto in = tensor_of<FP32>(device, shape, small_integers(detail::element_count(shape), 1));
  const Tensor<FP32> got{device, shape};
  const Tensor<FP32> want{device, shape};
  const auto moves = kernel("moves", body);
  moves(Device{"ref"}, in, want);
  sim::Profile profile = sim::profile([&] { moves(device, in, got); }, {.timeline = true});
  CHECK(is_close(got, want, 1e-7, 1e-5));
  return profile;
}

bool runs(const sim::Profile& profile, const std::string& pipe, const std::string& name) {
  return std::ranges::any_of(profile.timeline, [&](const sim::Event& event) {
    return event.pipe == pipe && event.name == name;
  });
}

/// One load and one store, with `instruction` on the vector unit between them.
void check_on_chip(const sim::Profile& profile, Int elements, const std::string& instruction) {
  CAPTURE(instruction);
  CHECK(profile.bytes_moved("DDR", "Vec") == 4 * elements);
  CHECK(profile.bytes_moved("Vec", "DDR") == 4 * elements);
  CHECK(runs(profile, "V", instruction));
  CHECK(profile.busy_share("S") < 0.25);
}

template <class Function>
void check_square(const std::string& instruction, Function function) {
  const auto body = [=](In<FP32, 64, 64> in, Out<FP32, 64, 64> out) {
    store(function(load<64, 64>(in, {0, 0})), {0, 0}, out);
  };
  check_on_chip(checked_profile({64, 64}, body), 4096, instruction);
}

TEST_CASE("transposes, slices, gathers, scans and sorts stay on chip") {
  using Square = Tile<64, 64, FP32>;
  check_square("transpose", [](const Square& x) { return transpose(x); });
  check_square("extract", [](const Square& x) {
    return concat(slice<64, 32>(x, {0, 32}), slice<64, 32>(x, {0, 0}));
  });
  check_square("gather", [](const Square& x) { return row_gather(x, 63 - col_index<64, 64>()); });
  check_square("restride", [](const Square& x) { return row_cumsum(x); });
  check_square("mrgsort", [](const Square& x) { return row_sort(x).values; });
  check_square("sort32", [](const Square& x) { return cast<FP32>(row_sort(x).indices); });
  check_square("gather", [](const Square& x) { return sort32(x, col_index<64, 64>()).values; });
}

TEST_CASE("a row that is held whole is sorted and gathered on chip") {
  const auto body = [](In<FP32, N, V> in, Out<FP32, N, V> out) {
    for (const Index i : grid(size(N))) {
      const auto x = load<1, V>(in, {i, 0});
      store(row_gather(x, row_sort(-x).indices), {i, 0}, out);
    }
  };
  check_on_chip(checked_profile({3, 1000}, body), 3000, "mrgsort");
}

TEST_CASE("a streamed scan carries its result from chunk to chunk, in either direction") {
  const bool reversed = GENERATE(false, true);
  const auto body = [=](In<FP32, 2, V> in, Out<FP32, 2, V> out) {
    store(row_cumsum(load<2, V>(in, {0, 0}), {.reversed = reversed}), {0, 0}, out);
  };
  check_on_chip(checked_profile({2, 9001}, body), 18002, "restride");
}

template <int Kept>
void check_top(Int length) {
  const sim::Profile profile =
      checked_profile({2, length}, [](In<FP32, N, V> in, Out<FP32, N, V> out) {
        for (const Index i : grid(size(N))) {
          const auto [values, columns] = row_topk<Kept>(load<1, V>(in, {i, 0}));
          store(values, {i, 0}, out);
          store(cast<FP32>(columns), {i, Kept}, out);
        }
      });
  CHECK(profile.bytes_moved("DDR", "Vec") == 4 * 2 * length);
  CHECK(profile.bytes_moved("Vec", "DDR") == 4 * 2 * 2 * Kept);
}

TEST_CASE("a top-k reads its row once, even one that is too long to hold") {
  check_top<3>(1000);
  check_top<50>(1000);
  check_top<1500>(9001);
}

TEST_CASE("a factor is sliced and transposed on its way out of Mat") {
  const sim::Profile profile =
      checked_profile({64, 64}, [](In<FP32, 64, 64> in, Out<FP32, 64, 64> out) {
        const auto x = load<64, 64>(in, {0, 0});
        store(matmul(slice<64, 32>(x, {0, 32}), transpose(slice<64, 32>(x, {0, 0}))), {0, 0}, out);
      });
  CHECK(runs(profile, "MTE1", "extract"));
  CHECK(profile.bytes_moved("DDR", "Mat") == 4 * 4096);
  CHECK(profile.vector_cores == 0);
}

TEST_CASE("a tile with no room beside its transpose still goes through DDR") {
  const sim::Profile profile =
      checked_profile({192, 192}, [](In<FP32, 192, 192> in, Out<FP32, 192, 192> out) {
        store(transpose(load<192, 192>(in, {0, 0})), {0, 0}, out);
      });
  CHECK(profile.bytes_moved("Vec", "DDR") == 2 * 4 * 192 * 192);
}

template <int Rows>
void check_softmax_passes() {
  const sim::Profile profile =
      checked_profile({Rows, 9001}, [](In<FP32, Rows, V> in, Out<FP32, Rows, V> out) {
        // Whole chunks are -inf, and the maximum then grows with each.
        const Tile column = cast<FP32>(col_index<Rows, V>());
        const Tile x = where(column < 4500, -INFINITY, load<Rows, V>(in, {0, 0}) + column / 1024);
        const Tile e = row_expand_expdif(x, row_max(x));
        store(row_expand_div(e, row_sum(e)) * 1000, {0, 0}, out);
      });
  CHECK(profile.bytes_moved("DDR", "Vec") == 2 * 4 * Rows * 9001);
}

TEST_CASE("a streamed softmax takes two passes") {
  check_softmax_passes<1>();
  check_softmax_passes<3>();
}

}  // namespace
}  // namespace pto::test
