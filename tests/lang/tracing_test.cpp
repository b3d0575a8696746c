// The rules that are enforced while a kernel is traced, and what the C++ types promise.
#include "tests/support/test.hpp"

namespace pto::test {
namespace {

static_assert(std::is_same_v<Tile<64, 64U, FP32>, Tile<std::size_t{64}, 64, FP32>>);
static_assert(!std::is_same_v<Tile<1, V, FP32>, Tile<1, N, FP32>>);
static_assert(std::is_same_v<Index, Scalar<INT64>>);
static_assert(std::is_same_v<accum_t<BF16>, FP32> && std::is_same_v<accum_t<FP16>, FP32>);
static_assert(std::is_same_v<accum_t<INT8>, INT32> && std::is_same_v<accum_t<FP64>, FP64>);
static_assert(!std::is_convertible_v<Scalar<Bool>, bool>);
static_assert(std::is_base_of_v<std::exception, Error>);

using Vector = InOut<FP32, 8>;
using Row = Tile<1, 8, FP32>;

/// Whether tracing `body` fails with `words`, at every use, and before anything is written.
Verdict is_rejected(const std::function<void(Vector)>& body, Words words) {
  const auto mistaken = kernel("mistaken", [&](Vector x) { body(x); });
  const Device device{"ref"};
  const auto x = filled<FP32>(device, {8}, 5);
  words.emplace_back("'mistaken'");
  for (int use = 0; use < 2; ++use)
    if (Verdict verdict = throws([&] { mistaken(device, x); }, words); !verdict) return verdict;
  return is_equal(x, 5);
}

TEST_CASE("a value cannot escape its loop or branch") {
  const auto index_escapes = [](Vector x) {
    std::vector<Index> kept;
    for (const Index k : range(4)) kept.push_back(k);
    write(1, {kept[0]}, x);
  };
  CHECK(is_rejected(index_escapes, {"escaped", line(-3), line(-2)}));

  const auto tile_escapes = [](Vector x) {
    std::vector<Row> kept;
    when(read(x, {0}) > 0, [&] { kept.push_back(load<1, 8>(x, {0})); });
    store(kept[0], {0}, x);
  };
  CHECK(is_rejected(tile_escapes, {"escaped", line(-3), line(-2)}));
}

TEST_CASE("break and return cannot leave a traced loop") {
  const auto breaks = [](Vector x) {
    for (const Index k : range(4)) {
      write(1, {k}, x);
      break;
    }
  };
  CHECK(is_rejected(breaks, {"break", line(-5)}));

  const auto returns = [](Vector x) {
    for (const Index k : grid(4)) return write(1, {k}, x);
  };
  CHECK(is_rejected(returns, {"return", line(-2)}));
}

TEST_CASE("there is at most one grid and it is at the top level") {
  const auto twice = [](Vector x) {
    for (const Index k : grid(4)) write(1, {k}, x);
    for (const Index k : grid(4)) write(2, {k}, x);
  };
  CHECK(is_rejected(twice, {"at most one grid", line(-3), line(-2)}));

  const auto nested = [](Vector x) {
    for (const Index i : range(2))
      for (const Index k : grid(4)) write(1, {i + k}, x);
  };
  CHECK(is_rejected(nested, {"top level", line(-2)}));
}

TEST_CASE("nothing is stored outside a grid or carried across it") {
  const auto before = [](Vector x) {
    write(1, {7}, x);
    for (const Index k : grid(4)) write(1, {k}, x);
  };
  CHECK(is_rejected(before, {"outside the grid", line(-3)}));

  const auto after = [](Vector x) {
    for (const Index k : grid(4)) write(1, {k}, x);
    write(1, {7}, x);
  };
  CHECK(is_rejected(after, {"outside the grid", line(-2)}));

  const auto carries = [](Vector x) {
    Scalar<FP32> sum = 0;
    for (const Index k : grid(4)) sum += read(x, {k});
  };
  CHECK(is_rejected(carries, {"carried across a grid", line(-2)}));
}

TEST_CASE("a variable is assigned on every path before it is read") {
  const auto one_arm = [](Vector x) {
    Row row;
    when(read(x, {0}) > 0, [&] { row = zeros<1, 8, FP32>(); });
    store(row, {0}, x);
  };
  CHECK(is_rejected(one_arm, {"before every path", line(-2)}));
}

TEST_CASE("impossible numbers and extents are rejected early") {
  const auto pads = [](Vector x) { fillpad(cast<INT32>(load<1, 16>(x, {0})), 1LL << 40); };
  CHECK(is_rejected(pads, {"1099511627776", "INT32", line(-1)}));
  const auto unbound = [](Vector x) { store(zeros<1, V, FP32>(), {0}, x); };
  CHECK(is_rejected(unbound, {"extent V", line(-1)}));
  const auto huge = [](Vector x) { store(row_sum(zeros<65536, 65536, FP32>()), {0}, x); };
  CHECK(is_rejected(huge, {"[65536, 65536]", "Dim", line(-1)}));
}

constexpr FixedDim<"Width"> W;

TEST_CASE("a FixedDim gives the kernel that its number would") {
  const auto fixed = [](Int width) {
    return kernel("total", [width](Vector x) {
      fix_size(W, width);
      store(row_sum(load<1, W>(x, {0})), {0}, x);
    });
  };
  const Device device{"ref"};
  for (const Int width : {1, 3}) {
    const Tensor<FP32> x = tensor_of<FP32>(device, {8}, counting(8, 1));
    fixed(width)(device, x);
    CHECK(values_of(x)[0] == (width == 1 ? 1 : 6));
  }
  CHECK(fixed(3).ir().find("FP32[1, 3] = load_tile") != std::string::npos);
}

TEST_CASE("a FixedDim has one size, given before it is used") {
  const auto unfixed = [](Vector x) { store(load<1, W>(x, {0}), {0}, x); };
  CHECK(is_rejected(unfixed, {"Width", "fix_size", line(-1)}));
  CHECK(is_rejected([](Vector /*x*/) { fix_size(W, 0); }, {"Width", "not 0", line()}));
  const auto twice = [](Vector /*x*/) {
    fix_size(W, 4);
    fix_size(W, 5);
  };
  CHECK(is_rejected(twice, {"already 4", "5", line(-2)}));
}

TEST_CASE("tiles exist only inside a kernel") {
  CHECK(throws([] { zeros<1, 8, FP32>(); }, {"inside a kernel", line()}));
}

TEST_CASE("a kernel is traced once, on first use, which freezes its captures") {
  int traces = 0;
  float addend = 1;
  const auto add_captured = kernel("add_captured", [&](Vector x) {
    ++traces;
    store(load<1, 8>(x, {0}) + addend, {0}, x);
  });
  CHECK(traces == 0);
  const Device device{"ref"};
  const Tensor<FP32> x{device, {8}};
  for (const float next : {2.0F, 100.0F}) {
    addend = next;
    add_captured(device, x);
  }
  CHECK(is_equal(x, 4));
  CHECK(contains(add_captured.ir(), {"load", "add", "store", "tracing_test.cpp:"}));
  CHECK(traces == 1);
}

}  // namespace
}  // namespace pto::test
