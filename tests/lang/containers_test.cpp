// Tiles in C++ containers, which can move them without telling the tracer.
#include <deque>
#include <memory>

#include "tests/support/test.hpp"

namespace pto::test {
namespace {

using Row = Tile<1, 4, FP32>;
using Rows = std::vector<Row>;

/// `step` is one trip's work on two vectors that start as ones, and the first is the result.
Values after_three_trips(const Device& device, const std::function<void(Rows&, Rows&)>& step) {
  const Tensor<FP32> result{device, {4}};
  kernel("trips", [&](Out<FP32, 4> out) {
    Rows a{full<1, 4, FP32>(1)};
    Rows b = a;
    for ([[maybe_unused]] const Index i : range(3)) step(a, b);
    store(a[0], {0}, out);
  })(device, result);
  return values_of(result);
}

DEVICE_TEST("a loop carries vectors of tiles that it swaps, moves or replaces", "[lang]") {
  const std::function<void(Rows&, Rows&)> doublings[] = {
      [](Rows& a, Rows& b) { b[0] = a[0] * 2, std::swap(a, b); },
      [](Rows& a, Rows& b) { b[0] = a[0] * 2, a.swap(b); },
      [](Rows& a, Rows& b) { b[0] = a[0] * 2, b = std::exchange(a, std::move(b)); },
      [](Rows& a, Rows&) { a.push_back(a[0] * 2), a[0] = a[1], a.pop_back(); },
      [](Rows& a, Rows&) { a = Rows{a[0] * 2}; },
      [](Rows& a, Rows&) { a = {a[0] * 2}; }};
  for (const auto& step : doublings) CHECK(is_equal(after_three_trips(device, step), 8));
}

DEVICE_TEST("a branch swaps vectors of scalars only if it is taken", "[lang]") {
  const auto order = kernel("order", [](Index first, Index second, Out<INT64, 1> out) {
    std::vector<Index> low{first};
    std::vector<Index> high{second};
    when(first > second, [&] { std::swap(low, high); });
    write(low[0], {0}, out);
  });
  const Tensor<INT64> out{device, {1}};
  for (const auto& [first, second] : {std::pair{3, 5}, {5, 3}}) {
    order(device, first, second, out);
    CHECK(is_equal(out, 3));
  }
}

TEST_CASE("a vector that a branch has moved from is empty") {
  const Device device{"ref"};
  const Tensor<FP32> result{device, {4}};
  kernel("refill", [](Index go, Out<FP32, 4> out) {
    Rows a{full<1, 4, FP32>(1)};
    when(go > 0, [&] {
      const Rows old = std::move(a);
      a.push_back(old[0] * 2);  // NOLINT(bugprone-use-after-move)
      store(a[0], {0}, out);
    });
  })(device, 1, result);
  CHECK(is_equal(result, 2));
}

TEST_CASE("a tile that a loop reads and then destroys is an error") {
  const auto refuses = [](const auto& body) {
    return throws([&] { return kernel("lost", body).ir(); },
                  {"range", "is read in this loop and then destroyed", "assign to it", __FILE__});
  };
  CHECK(refuses([](Out<FP32, 3, 4> out) {
    std::deque<Row> window{full<1, 4, FP32>(1)};
    for (const Index i : range(3)) {
      window.emplace_back(window.front() * 2);
      window.pop_front();
      store(window.front(), {i, 0}, out);
    }
  }));
  CHECK(refuses([](Out<FP32, 3, 4> out) {
    Rows a{full<1, 4, FP32>(1)};
    for (const Index i : range(3)) {
      const Rows old = std::move(a);
      a.push_back(old[0] * 2);  // NOLINT(bugprone-use-after-move)
      store(a[0], {i, 0}, out);
    }
  }));
  CHECK(refuses([](Out<FP32, 3, 4> out) {
    auto held = std::make_unique<Row>(full<1, 4, FP32>(1));
    for (const Index i : range(3)) {
      held = std::make_unique<Row>(*held * 2);
      store(*held, {i, 0}, out);
    }
  }));
}

TEST_CASE("containers that no loop has to carry move as they always do") {
  const Device device{"ref"};
  const Tensor<FP32> result{device, {3, 4}};
  kernel("plain", [](Out<FP32, 3, 4> out) {
    std::vector<Rows> unassigned;
    for (int k = 0; k < 5; ++k) unassigned.emplace_back(2);
    Rows scratch{zeros<1, 4, FP32>()};
    for (const Index i : range(3)) {
      scratch.clear();
      scratch.emplace_back(full<1, 4, FP32>(cast<FP32>(i)));
      Rows other(3);
      std::swap(scratch, other);
      store(other[0], {i, 0}, out);
    }
  })(device, result);
  CHECK(is_equal(result, tabulate(3, 4, [](Int row, Int) { return static_cast<double>(row); })));
}

}  // namespace
}  // namespace pto::test
