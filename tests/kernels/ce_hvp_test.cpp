#include "tests/support/headline.hpp"
#include "tests/support/test.hpp"

namespace pto::test {
namespace {

constexpr int kIgnored = -100;
constexpr Int kVocabularies[] = {1, 7, 100, 50257, 130000, 1100000};

const auto headline = kernel("ce_hvp", headline_ce_hvp);

/// Random logits and tangents, labels of 0, and an output full of a number that is never right.
template <class T = FP32>
struct Problem {
  static constexpr double kUnwritten = 7;
  Int width;
  Tensor<T> logits, tangent, out;
  Tensor<INT64> labels;

  Problem(const Device& device, const Dimensions& shape)
      : width(shape.back()),
        logits(tensor_of<T>(device, shape, normal(detail::element_count(shape), 1, 3))),
        tangent(tensor_of<T>(device, shape, normal(logits.size(), 2))),
        out(filled<T>(device, shape, kUnwritten)),
        labels(device, std::vector(shape.begin(), shape.end() - 1)) {}

  void run(const kernels::CeHvpOptions& options = {}) const {
    kernels::ce_hvp(out.device(), logits, tangent, labels, out, options);
  }

  /// The answer when only the rows that are not in `ignored` count.
  [[nodiscard]] Values expected(const std::vector<Int>& ignored = {}) const {
    const auto counted = static_cast<double>(labels.size() - std::ssize(ignored));
    Values want = host_hvp(values_of(logits), values_of(tangent), width, 1 / counted);
    for (const Int row : ignored) std::fill_n(want.begin() + (row * width), width, 0);
    return want;
  }
};

/// The norm is the whole output's: in FP32 a row with one p near 1 cancels, whatever computes it.
Verdict is_accurate(const Numbers& got, const Values& want) {
  const Verdict absolute = is_close(got, want, 1e-5);
  return absolute ? is_close_in_norm(got, want, std::ssize(want), 1e-5) : absolute;
}

DEVICE_TEST("the headline source and kernels::ce_hvp match FP64", "[kernels]") {
  for (const Int width : kVocabularies) {
    CAPTURE(width);
    const Int rows = width < 1000 ? 37 : 2;
    const Problem problem{device, {rows, width}};
    const Values want = problem.expected();
    headline(device, problem.logits, problem.tangent, 1 / static_cast<float>(rows), problem.out);
    CHECK(is_accurate(problem.out, want));
    problem.out.fill(kNaN);
    problem.run();
    CHECK(is_accurate(problem.out, want));
  }
}

DEVICE_TEST("ce_hvp is within one rounding in every float type", "[kernels]") {
  for_types<FP64, FP16, BF16>(device, [&]<class T>(T) {
    for (const Int width : kVocabularies) {
      CAPTURE(width);
      const Problem<T> problem{device, {width < 1000000 ? 2 : 1, width}};
      problem.run();
      const Values want = problem.expected();
      const Values p = host_softmax(values_of(problem.logits), width);
      // u - sum(p * u) can cancel, so the arithmetic's own error goes with p, not with the result.
      const double arithmetic = T::dtype == DType::FP64 ? 1e-12 : 1e-5;
      CHECK(is_within(problem.out, want,
                      [&](Int k) { return (ulp(want[k], T::dtype) / 2) + (arithmetic * p[k]); }));
    }
  });
}

DEVICE_TEST("ce_hvp matches a Hessian obtained by differencing the loss", "[kernels]") {
  constexpr Int kWidth = 5;
  const std::vector<Int> labels = {4, kIgnored, 0};
  const Problem problem{device, {3, kWidth}};
  problem.labels.assign(labels);
  problem.run();

  const Values logits = values_of(problem.logits);
  const Values tangent = values_of(problem.tangent);
  const auto loss_moved = [&](Int i, double along_i, Int j, double along_j) {
    Values x = logits;
    x[i] += along_i;
    x[j] += along_j;
    const Values p = host_softmax(x, kWidth);
    return -(std::log(p[labels[0]]) + std::log(p[(2 * kWidth) + labels[2]])) / 2;
  };
  constexpr double kStep = 1e-3;
  Values want(logits.size());
  for (Int i = 0; i < std::ssize(want); ++i) {
    for (Int j = 0; j < std::ssize(want); ++j) {
      const double difference = loss_moved(i, kStep, j, kStep) - loss_moved(i, kStep, j, -kStep) -
                                loss_moved(i, -kStep, j, kStep) + loss_moved(i, -kStep, j, -kStep);
      want[i] += difference / (4 * kStep * kStep) * tangent[j];
    }
  }
  CHECK(is_close(problem.out, want, 1e-6));
}

DEVICE_TEST("ignored rows are exact zeros whatever they hold", "[kernels]") {
  for (const Int width : {7, 100, 50257, 130000}) {
    CAPTURE(width);
    const Problem problem{device, {4, width}};
    problem.labels.assign({0, kIgnored, width - 1, 0});
    problem.logits.slice(0, 1, 2).fill(kNaN);
    problem.tangent.slice(0, 1, 2).fill(kInf);
    problem.run();
    CHECK(is_accurate(problem.out, problem.expected({1})));
    CHECK(is_identical(problem.out.slice(0, 1, 2), 0));
  }
}

DEVICE_TEST("an ignored row may lie in memory that cannot be read", "[kernels]") {
  require_host_memory(device);
  const GuardedPages pages{1};
  const TensorView<FP32> rows{device, static_cast<float*>(pages.end()) - 100, {2, 100}};
  const auto out = filled<FP32>(device, {2, 100}, 7);
  kernels::ce_hvp(device, rows, rows, Tensor<INT64>{device, {2}, {0, kIgnored}}, out);
  CHECK(is_equal(out, 0));
}

DEVICE_TEST("ce_hvp gives zeros when nothing counts", "[kernels]") {
  const Problem problem{device, {2, 5}};
  problem.labels.fill(kIgnored);
  problem.run();
  CHECK(is_identical(problem.out, 0));
  CHECK_NOTHROW(Problem{device, {0, 5}}.run());

  const Problem single{device, {3, 1, 5}};
  single.run({.shift = true});
  CHECK(is_identical(single.out, 0));
}

DEVICE_TEST("shift takes the next label and ignores the last position", "[kernels]") {
  const Problem problem{device, {2, 4, 7}};
  // The first label of a sequence is never used, so it need not be in range.
  problem.labels.assign({99, 1, kIgnored, 2, kIgnored, 3, 4, kIgnored});
  problem.run({.shift = true});
  CHECK(is_accurate(problem.out, problem.expected({1, 3, 6, 7})));

  const Problem flat{device, {4, 7}};
  flat.labels.assign({0, kIgnored, 1, 2});
  flat.run({.shift = true});
  CHECK(is_accurate(flat.out, flat.expected({0, 3})));
}

DEVICE_TEST("ce_hvp counts many positions afresh at each call", "[kernels]") {
  const Problem problem{device, {3, 700, 7}};
  std::vector<Int> labels(2100);
  for (Int k = 0; k < 2100; ++k) labels[k] = k % 7;
  problem.labels.assign(labels);
  for (const Int ignore_index : {3, 0}) {
    std::vector<Int> ignored;
    for (Int k = ignore_index; k < 2100; k += 7) ignored.push_back(k);
    problem.run({.ignore_index = ignore_index});
    CHECK(is_accurate(problem.out, problem.expected(ignored)));
  }
}

DEVICE_TEST("ce_hvp divides by a count that it is given", "[kernels]") {
  for (const Int rows : {3, 300}) {
    const Problem problem{device, {rows, 7}};
    const Tensor<INT64> count{device, {1}, {1000}};
    problem.run({.count = count});
    CHECK(is_accurate(problem.out,
                      host_hvp(values_of(problem.logits), values_of(problem.tangent), 7, 1e-3)));
  }
}

DEVICE_TEST("the output may be the tangent or the logits", "[kernels]") {
  for (const Int width : {100, 50257, 1100000}) {
    CAPTURE(width);
    const Problem problem{device, {2, width}};
    const Values want = problem.expected();
    const Tensor<FP32> tangent = problem.tangent;
    kernels::ce_hvp(device, problem.logits, tangent, problem.labels, tangent);
    CHECK(is_accurate(tangent, want));
    kernels::ce_hvp(device, problem.logits, problem.tangent, problem.labels, problem.logits);
    CHECK(is_accurate(problem.logits, want));
  }
}

DEVICE_TEST("ce_hvp takes sliced, transposed and broadcast views", "[kernels]") {
  for (const Int width : {7, 4099}) {
    CAPTURE(width);
    const auto wide = tensor_of<FP32>(device, {2, 4, width + 3}, normal(8 * (width + 3), 1, 3));
    const auto logits = wide.slice(1, 0, 3).slice(2, 1, width + 1);
    const auto row = tensor_of<FP32>(device, {width}, normal(width, 2));
    const TensorView<FP32> tangent{device, row.data(), {2, 3, width}, {0, 0, 1}};
    const Tensor<INT64> labels{device, {3, 2}};
    const Tensor<FP32> storage{device, {width, 3, 2}};
    const auto out = storage.permute({2, 1, 0});
    kernels::ce_hvp(device, logits, tangent, labels.permute({1, 0}), out);
    CHECK(is_accurate(out, host_hvp(values_of(logits), values_of(tangent), width, 1.0 / 6)));
  }
}

DEVICE_TEST("ce_hvp of a masked row and of a constant tangent", "[kernels]") {
  const Problem masked{device, {1, 4096}};
  masked.logits.assign(tabulate(1, 4096, [](Int, Int col) { return col < 4094 ? -kInf : 0; }));
  masked.tangent.fill(0);
  masked.tangent.slice(1, 4094, 4096).assign({1, 3});
  masked.labels.fill(4095);
  masked.run();
  CHECK(is_equal(masked.out.slice(1, 0, 4094), 0));
  CHECK(is_close(masked.out.slice(1, 4094, 4096), {-0.5, 0.5}, 1e-6));

  const Problem flat{device, {8, 50304}};
  flat.logits.fill(0);
  flat.tangent.fill(1);
  flat.run();
  CHECK(is_close(flat.out, 0, 1e-6 / 50304));
}

DEVICE_TEST("a label out of range is reported and nothing is written", "[kernels]") {
  const Problem p{device, {300, 5}};
  for (const Int bad : {Int{5}, Int{-4}, Int{1} << 32}) {
    p.labels.slice(0, 299, 300).fill(bad);
    const Words words = {"label " + std::to_string(bad), "position 299", "[0, 5)", line(1)};
    const auto launch = [&] { kernels::ce_hvp(device, p.logits, p.tangent, p.labels, p.out); };
    CHECK(faults(device, launch, words));
    CHECK(is_equal(p.out, Problem<>::kUnwritten));
  }
  p.labels.fill(4);
  p.run();
  CHECK(is_accurate(p.out, p.expected()));

  // So few labels are checked by the launch that writes the output.
  const Problem few{device, {2, 3, 5}};
  few.labels.assign({0, 1, 2, 3, 4, 5});
  CHECK(faults(device, [&] { few.run(); }, {"label 5 at position 2 of sequence 1"}));
  CHECK(is_equal(few.out, Problem<>::kUnwritten));
}

DEVICE_TEST("ce_hvp refuses arguments that do not fit and writes nothing", "[kernels]") {
  const Problem p{device, {4, 6}};
  using View = const TensorView<FP32>&;
  const std::string call = line(2);
  const auto refuses = [&](View x, View u, const TensorView<INT64>& y, View out, Words words) {
    const auto launch = [&] { kernels::ce_hvp(device, x, u, y, out); };
    words.insert(words.end(), {"ce_hvp", call});
    return throws(launch, words);
  };
  const TensorView<FP32> row{device, p.out.data(), {6}};
  const TensorView<FP32> broadcast{device, p.out.data(), {4, 6}, {0, 1}};
  const TensorView<FP32> shifted{device, p.out.data() + 1, {3, 6}};
  const auto three = p.out.slice(0, 0, 3);
  CHECK(refuses(row, row, p.labels, row, {"[N, V]", "[6]"}));
  CHECK(refuses(p.logits, three, p.labels, p.out, {"tangent", "[4, 6]", "[3, 6]"}));
  CHECK(refuses(p.logits, p.tangent, p.labels.slice(0, 0, 3), p.out, {"labels", "[4]", "[3]"}));
  CHECK(refuses(p.logits, p.tangent, p.labels, three, {"out", "[4, 6]", "[3, 6]"}));
  CHECK(refuses(p.logits, p.tangent, p.labels, broadcast, {"broadcast"}));
  CHECK(refuses(three, three, p.labels.slice(0, 0, 3), shifted, {"overlap"}));
  CHECK(is_equal(p.out, Problem<>::kUnwritten));
}

}  // namespace
}  // namespace pto::test
