#include "tests/derivatives/checks.hpp"

#include <numeric>

namespace pto::test {
namespace {

constexpr int kResults = 7;

/// The value, J u, g J, and four times the Hessian of <g, f> times u.
template <class T>
auto all_derivatives(const BlockFunction<T>& f, bool only_value) {
  return kernel("derivatives", [=](In<T, 3, kRows, kCols> given, Out<T, kResults, kRows, kCols> out,
                                   Index rows, Index cols) {
    const Block<T> x = set_validshape(load<kRows, kCols>(given, {0, 0, 0}), rows, cols);
    const Block<T> u = set_validshape(load<kRows, kCols>(given, {1, 0, 0}), rows, cols);
    const Block<T> g = load<kRows, kCols>(given, {2, 0, 0}, {.fill = 0});
    const auto weighted = [&](const Block<T>& at) { return f(at) * g; };
    const auto gradient = [&](const Block<T>& at) { return ad::grad(weighted, at); };
    const auto slope = [&](const Block<T>& at) { return std::get<1>(ad::jvp(weighted, at, u)); };
    store(f(x), {0, 0, 0}, out);
    if (only_value) return;
    store(std::get<1>(ad::jvp(f, x, u)), {1, 0, 0}, out);
    store(std::get<1>(ad::vjp(f, x, g)), {2, 0, 0}, out);
    store(ad::hvp(weighted, x, u), {3, 0, 0}, out);
    store(ad::grad(slope, x), {4, 0, 0}, out);
    store(std::get<1>(ad::vjp(gradient, x, u)), {5, 0, 0}, out);
    store(std::get<1>(ad::jvp(slope, x, u)), {6, 0, 0}, out);
  });
}

template <class T, class K>
std::vector<Values> run(const K& derived, const Device& device, Values x, const Values& u,
                        const Values& g, Int rows, Int cols) {
  // Padding that reached a result would show.
  for (Int k = 0; k < std::ssize(x); ++k)
    if (k / kCols >= rows || k % kCols >= cols) x[k] = kNaN;
  for (const Values& more : {u, g}) x.insert(x.end(), more.begin(), more.end());
  const auto out = filled<T>(device, {kResults, kRows, kCols}, 0);
  derived(device, tensor_of<T>(device, {3, kRows, kCols}, x), out, rows, cols);
  std::vector<Values> planes;
  for (int k = 0; k < kResults; ++k) planes.push_back(values_of(out.slice(0, k, k + 1)));
  return planes;
}

Verdict is_near(const Values& got, const Values& want, double tolerance) {
  return is_close(got, want, tolerance * (1e-3 + std::sqrt(dot(want, want))));
}

}  // namespace

Values moved(const Values& x, double step, const Values& u) {
  Values result = x;
  for (std::size_t k = 0; k < x.size(); ++k) result[k] += step * u[k];
  return result;
}

double dot(const Values& a, const Values& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

Values differences(const std::function<Values(double step)>& at) {
  constexpr double kStep = 1e-6;
  Values slope = moved(at(kStep), -1, at(-kStep));
  for (double& element : slope) element /= 2 * kStep;
  return slope;
}

void check_derivatives(const Device& device, const BlockFunction<FP32>& f,
                       const BlockFunction<FP64>& exact) {
  const Device ref{"ref"};
  const Values x = normal(kRows * kCols, 1), u = normal(kRows * kCols, 2),
               g = normal(kRows * kCols, 3);
  const auto derived = all_derivatives<FP32>(f, false);
  const auto derived_exactly = all_derivatives<FP64>(exact, false);
  const auto plain = all_derivatives<FP64>(exact, true);
  for (const auto& [rows, cols] : {std::pair<Int, Int>{kRows, kCols}, {3, 6}}) {
    CAPTURE(rows, cols);
    const auto exactly = [&, rows = rows, cols = cols](const auto& which, int plane,
                                                       const Values& direction) {
      return differences([&](double step) {
        return run<FP64>(which, ref, moved(x, step, direction), u, g, rows, cols)[plane];
      });
    };
    const std::vector<Values> want = run<FP64>(derived_exactly, ref, x, u, g, rows, cols);
    CHECK(dot(want[1], want[1]) > 0);
    CHECK(is_near(want[1], exactly(plain, 0, u), 1e-6));
    const Values gradient = tabulate(kRows, kCols, [&](Int row, Int col) {
      Values unit(x.size());
      unit[(row * kCols) + col] = 1;
      return dot(g, exactly(plain, 0, unit));
    });
    CHECK(is_near(want[2], gradient, 1e-6));
    const Values curvature = exactly(derived_exactly, 2, u);
    for (const int plane : {3, 4, 5}) CHECK(is_near(want[plane], curvature, 1e-5));
    CHECK(is_near({dot(want[6], Values(x.size(), 1))}, {dot(curvature, u)}, 1e-5));

    const std::vector<Values> got = run<FP32>(derived, device, x, u, g, rows, cols);
    for (int plane = 0; plane < kResults; ++plane) {
      CAPTURE(plane);
      CHECK(is_near(got[plane], want[plane], 1e-4));
    }
  }
}

}  // namespace pto::test
