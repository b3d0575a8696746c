// Each operation's rule, in both modes and at second order.
#include "tests/derivatives/checks.hpp"

namespace pto::test {
namespace {

using detail::Op;

/// Any operation of the table, on operands that are in its domain.
template <class X>
X by_code(Op op, const X& x) {
  const X a = x * x + 0.5;
  const X b = sin(x) + 2;
  const detail::Site site{"by_code", std::source_location::current()};
  const DType dtype = X::form.dtype;
  const int arity = info(op).arity;
  const auto record = [&](std::initializer_list<detail::ValueId> operands) {
    return X{detail::record::elementwise(op, dtype, operands, site), site};
  };
  if (arity == 1) return record({a.record(site)}) * x;
  return arity == 2 ? record({a.record(site), b.record(site)})
                    : record({a.record(site), b.record(site), x.record(site)});
}

DEVICE_TEST("every float operation in the table has a rule", "[derivatives]") {
  int checked = 0;
  for (int code = 0; code < std::ssize(detail::kOpTable); ++code) {
    const auto op = static_cast<Op>(code);
    const detail::OpInfo& row = info(op);
    if (row.arity == 0 || !accepts(op, DType::FP32) || row.yields == detail::Yields::Boolean)
      continue;
    // Only a pass makes this one, and NVRTC is too slow for them all.
    if (op == Op::ExpDiff || (is_stand_in(device) && code % 8 != 0)) continue;
    check_derivatives(device, row.name, [op](const auto& x) { return by_code(op, x); });
    ++checked;
  }
  CHECK(checked >= (is_stand_in(device) ? 3 : 26));
}

#define CHECK_RULE(...)                   \
  check_derivatives(device, #__VA_ARGS__, \
                    []<class T>(const Block<T>& x) -> Block<T> { return __VA_ARGS__; })

DEVICE_TEST("reductions and broadcasts have derivatives", "[derivatives]") {
  CHECK_RULE(row_expand_mul(x, row_sum(sin(x))) + col_expand_mul(x, col_sum(x)));
  CHECK_RULE(row_expand_mul(x, row_max(x)) + col_expand_div(x, col_min(x)));
  CHECK_RULE(row_expand_add(x, row_prod(x)) * col_expand(x, col_prod(x)));
  CHECK_RULE(x * item(col_sum(row_sum(x * x))));
  CHECK_RULE(
      row_expand_div(row_expand_expdif(x, row_max(x)), row_sum(row_expand_expdif(x, row_max(x)))));
  CHECK_RULE(row_expand_expdif(x, row_max(x)));
}

DEVICE_TEST("padding and partial tiles have derivatives", "[derivatives]") {
  CHECK_RULE(sin(fillpad(x, item(col_max(row_sum(x))))));
  CHECK_RULE(part_mul(set_validshape(x, 2, 5), sin(x)));
  CHECK_RULE(row_expand_mul(x, row_sum(set_validshape(x * x, valid_rows(x), 3))));
  CHECK_RULE(where(x > 0, relu(x) * x, clamp(x, -1, -0.25) * abs(x)));
}

template <class T>
Block<T> product_with_itself(const Block<T>& x) {
  return matmul_acc(sin(x), matmul(x, transpose(cos(x))), x);
}

DEVICE_TEST("products have derivatives", "[derivatives]") { CHECK_RULE(product_with_itself(x)); }

template <Extent R, Extent C>
Tile<R, C, INT32> some_indices(int below) {
  return ((row_index<R, C>() * 5) + (col_index<R, C>() * col_index<R, C>())) % below;
}

DEVICE_TEST("elements that change places take their derivatives with them", "[derivatives]") {
  CHECK_RULE(x * row_shift(x, 2, 0.5) * col_shift(x, -1, item(col_sum(row_sum(x)))));
  CHECK_RULE(sin(
      concat(slice<4, 4>(fillpad(x), {0, 4}), slice<4, 4>(fillpad(x), {0, 7}, {.col_step = -2}))));
  CHECK_RULE(sin(assemble(x, slice<2, 3>(x, {1, 2}) * read(x, {2, 5}), {0, 1})));
  CHECK_RULE(fillpad(x) * reshape<4, 8>(transpose(fillpad(x))));
  CHECK_RULE(sin(scatter_mask<MaskPattern::odd>(x, gather_mask<MaskPattern::even>(x))));
}

DEVICE_TEST("gathers and scatters have derivatives, with indices that repeat or not",
            "[derivatives]") {
  CHECK_RULE(x * row_gather(x, some_indices<4, 8>(6)));
  CHECK_RULE(x * row_gather(x, (col_index<4, 8>() + 1) % 6));
  CHECK_RULE(row_expand_mul(x, row_gather(exp(x), some_indices<4, 1>(6))));
  CHECK_RULE(sin(gather(fillpad(x), some_indices<4, 8>(32))));
  CHECK_RULE(sin(scatter(fillpad(x), slice<2, 5>(x * x, {0, 0}), some_indices<2, 5>(7))));
  CHECK_RULE(sin(scatter_update(x, some_indices<3, 1>(2), slice<3, 8>(cos(x), {0, 0}))));
}

template <class T>
Block<T> recurrence(const Block<T>& x, bool reversed) {
  const auto step = [](const auto& a, const auto& h, const auto& b, const auto& y) {
    return std::tuple{a * b, fma(b, h, y)};
  };
  return std::get<1>(row_scan(std::tuple{Block<T>{sigmoid(x)}, x}, step, {.reversed = reversed}));
}

template <class T>
Block<T> with_captured_rate(const Block<T>& x) {
  const Scalar<T> rate = 0.01 * item(col_sum(row_sum(x)));
  return col_scan(x, [&](const auto& a, const auto& b) { return a + b + (rate * a * b); });
}

DEVICE_TEST("scans and sorts have derivatives", "[derivatives]") {
  CHECK_RULE(sin(row_cumsum(x)) * col_cumsum(x, {.reversed = true}));
  CHECK_RULE(recurrence(x, false) * recurrence(x, true));
  CHECK_RULE(with_captured_rate(x));
  CHECK_RULE(x * row_scan(x, [](const auto& a, const auto& b) { return maximum(a, b); }));
  CHECK_RULE(row_expand_mul(
      x, row_reduce(x, 0, [](const auto& a, const auto& b) { return a + b + (a * b); })));
  CHECK_RULE(x * row_sort(x).values);
  CHECK_RULE(row_expand_mul(x, row_sum(sin(row_topk<3>(x).values))));
  CHECK_RULE(x * sort32(x, col_index<4, 8>()).values);
}

template <class T>
Block<T> with_branches(const Block<T>& x) {
  Block<T> y = x;
  when(
      valid_cols(x) < kCols, [&] { y = sin(y) * x; },
      [&] { when(valid_rows(x) > 0, [&] { y = where(x > 0, sqrt(x), y); }); });
  return y * y;
}

template <class T>
Block<T> with_loops(const Block<T>& x) {
  Block<T> sum = x * x;
  const Block<T> y = tanh(x);
  Scalar<T> power = 1;
  for (Index k : range(valid_rows(x))) {
    power *= 0.5;
    when(k != 1, [&] { sum -= sin(y * power); });
    for (Index j : range(k)) sum = fma(x, y + cast<T>(j), sum);
  }
  return sin(sum);
}

template <class T>
Block<T> with_own_rule(const Block<T>& x) {
  const auto softplus = ad::with_jvp([](const auto& a) { return log1p(exp(a)); },
                                     [](const auto& a, const auto& u) { return sigmoid(a) * u; });
  const auto dot = ad::with_jvp(
      [](const auto& a, const auto& b) { return row_sum(a * b); },
      [](const auto& at, const auto& u) {
        return row_sum((std::get<0>(at) * std::get<1>(u)) + (std::get<1>(at) * std::get<0>(u)));
      });
  return row_expand_mul(softplus(x), dot(x, softplus(x)));
}

DEVICE_TEST("branches, sums in loops and users' rules have derivatives", "[derivatives]") {
  CHECK_RULE(with_branches(x));
  CHECK_RULE(with_loops(x));
  CHECK_RULE(with_own_rule(x));
}

}  // namespace
}  // namespace pto::test
