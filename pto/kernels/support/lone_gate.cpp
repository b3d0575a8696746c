#include <pto/kernels/support/instantiate.hpp>
#include <pto/kernels/support/lone_gate.hpp>

namespace pto::detail {
namespace {

using namespace rows;

struct GateFeatures {
  std::string_view name;
  Gate gate;
  int order;
  bool is_flat = false;

  friend bool operator==(const GateFeatures&, const GateFeatures&) = default;
};

template <class T>
auto gate_kernel(const GateFeatures& features) {
  using Given = Optional<RowsIn<T>>;
  const auto body = [features](RowsIn<T> x, Given vector, Given d_x, Given d_vector,
                               RowsOut<T> out) {
    const auto activated = [&](const Wide<T>& at) -> Wide<T> {
      return at * distribution_of<T>(at, features.gate);
    };
    const auto times_slope = [&](const Wide<T>& at, const Wide<T>& along) {
      return std::get<1>(ad::jvp(activated, at, along));
    };
    for (Index number : grid(Row::count(features.is_flat))) {
      const Row row{number, features.is_flat};
      const Wide<T> at = row.load(x);
      if (features.order == 0)
        row.store(activated(at), out);
      else if (features.order == 1)
        row.store(times_slope(at, row.load<V, T>(vector)), out);
      else
        row.store(std::get<1>(
                      ad::jvp(times_slope, std::tuple{at, row.load<V, T>(vector)},
                              std::tuple{row.load_tangent<T>(d_x), row.load_tangent<T>(d_vector)})),
                  out);
    }
  };
  return named(kernel(features.name, body), {"x", "vector", "d_x", "d_vector", "out"});
}

}  // namespace

template <class T>
void activate(const Queue& queue, Gate gate, const TensorView<T>& x,
              const kernels::OptionalView<T>& vector, const kernels::OptionalView<T>& d_x,
              const kernels::OptionalView<T>& d_vector, const TensorView<T>& out) {
  const int order = d_x || d_vector ? 2 : static_cast<int>(vector.has_value());
  launch_on_rows<gate_kernel<T>>(GateFeatures{"activation", gate, order}, queue, x, vector, d_x,
                                 d_vector, out);
}

PTO_FOR_FLOAT_TYPES(activate);

}  // namespace pto::detail
