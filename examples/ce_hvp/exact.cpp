// Each gradient is in closed form, and dual numbers take its derivative.
#include "examples/ce_hvp/exact.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>

namespace example::exact {
namespace {

using Duals = std::vector<Dual>;

template <class Element>
auto tabulate(std::size_t size, const Element& element) {
  std::vector<decltype(element(size))> elements(size);
  for (std::size_t k = 0; k < size; ++k) elements[k] = element(k);
  return elements;
}

struct Softmax {
  Duals p;
  Duals log_p;
  Dual log_sum_exp;

  explicit Softmax(const Duals& x) {
    const double top = std::ranges::max(x, {}, [](const Dual& y) { return y.at.value; }).at.value;
    Dual total;
    for (const Dual& logit : x) total = total + exp(logit - top);
    const Dual log_total = log(total);
    log_p = tabulate(x.size(), [&](std::size_t k) { return x[k] - top - log_total; });
    p = tabulate(x.size(), [&](std::size_t k) { return exp(log_p[k]); });
    log_sum_exp = top + log_total;
  }

  /// The gradient at the logits, of a loss whose gradient at `p` is `at_p(k)`.
  template <class Gradient>
  [[nodiscard]] Duals pull_back(const Gradient& at_p) const {
    const Duals g = tabulate(p.size(), at_p);
    const Dual mean = std::inner_product(p.begin(), p.end(), g.begin(), Dual{});
    return tabulate(p.size(), [&](std::size_t k) { return p[k] * (g[k] - mean); });
  }
};

Duals cross_entropy_gradient(const Softmax& softmax, std::int64_t label) {
  Duals gradient = softmax.p;
  gradient[label] = gradient[label] - 1;
  return gradient;
}

Duals soft_capped_gradient(const Duals& x, std::int64_t label) {
  constexpr double kCap = 30;
  const Duals t = tabulate(x.size(), [&](std::size_t k) { return tanh(1 / kCap * x[k]); });
  const Softmax capped{tabulate(x.size(), [&](std::size_t k) { return kCap * t[k]; })};
  const Duals g = cross_entropy_gradient(capped, label);
  return tabulate(x.size(), [&](std::size_t k) { return g[k] * (1 - t[k] * t[k]); });
}

Duals z_loss_gradient(const Softmax& softmax, std::int64_t label) {
  const Duals g = cross_entropy_gradient(softmax, label);
  const Dual penalty = 0.02 * softmax.log_sum_exp;
  return tabulate(g.size(), [&](std::size_t k) { return g[k] + penalty * softmax.p[k]; });
}

Duals focal_gradient(const Softmax& softmax, std::int64_t label) {
  const Duals g = cross_entropy_gradient(softmax, label);
  const Dual miss = 1 - softmax.p[label];
  const Dual focus = miss * (miss - 2 * softmax.p[label] * softmax.log_p[label]);
  return tabulate(g.size(), [&](std::size_t k) { return focus * g[k]; });
}

// In the next two, the gradient at `p` lacks a constant, which `pull_back` would cancel.

Duals entropy_gradient(const Softmax& softmax) {
  return softmax.pull_back([&](std::size_t k) { return -1 * softmax.log_p[k]; });
}

Duals reverse_kl_gradient(const Softmax& softmax, const Softmax& teacher) {
  return softmax.pull_back([&](std::size_t k) { return softmax.log_p[k] - teacher.log_p[k]; });
}

Duals brier_gradient(const Softmax& softmax, std::int64_t label) {
  const Duals distance = cross_entropy_gradient(softmax, label);
  return softmax.pull_back([&](std::size_t k) { return 2 * distance[k]; });
}

Duals gradient_of(Loss loss, const Duals& x, const Row& row) {
  switch (loss) {
    case Loss::CrossEntropy: return cross_entropy_gradient(Softmax{x}, row.label);
    case Loss::SoftCapped: return soft_capped_gradient(x, row.label);
    case Loss::ZLoss: return z_loss_gradient(Softmax{x}, row.label);
    case Loss::Focal: return focal_gradient(Softmax{x}, row.label);
    case Loss::Entropy: return entropy_gradient(Softmax{x});
    case Loss::ReverseKl:
      return reverse_kl_gradient(Softmax{x},
                                 Softmax{Duals(row.teacher.begin(), row.teacher.end())});
    case Loss::Brier: break;
  }
  return brier_gradient(Softmax{x}, row.label);
}

}  // namespace

std::vector<Sum> ce_hvp(const Row& row) {
  std::vector<double> p = row.logits;
  const std::vector<double>& u = row.tangent;
  const double top = *std::ranges::max_element(p);
  double total = 0;
  for (double& value : p) {
    value = std::exp(value - top);
    total += value;
  }
  double mean = 0;
  for (std::size_t k = 0; k < p.size(); ++k) {
    p[k] /= total;
    mean += p[k] * u[k];
  }
  return tabulate(p.size(), [&](std::size_t k) {
    return Sum{p[k] * (u[k] - mean), p[k] * std::max(std::abs(u[k]), std::abs(mean))};
  });
}

std::vector<Sum> hvp(Loss loss, const Row& row) {
  const Duals x = tabulate(row.logits.size(), [&](std::size_t k) {
    return Dual{Sum::of(row.logits[k]), Sum::of(row.tangent[k])};
  });
  const Duals gradient = gradient_of(loss, x, row);
  return tabulate(x.size(), [&](std::size_t k) { return gradient[k].slope; });
}

}  // namespace example::exact
