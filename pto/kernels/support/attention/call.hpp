// One call of attention or of a derivative of it, on the host: its checks and its launches.
#pragma once

#include <vector>

#include <pto/kernels/attention.hpp>
#include <pto/kernels/support/arguments.hpp>
#include <pto/kernels/support/attention/parameters.hpp>

namespace pto::detail::flash {

template <class T>
class Call {
 public:
  using Options = kernels::AttentionOptions<T>;

  /// Refuses arguments that do not fit one another.
  Call(std::string_view function, const Queue& on, const TensorView<T>& queries,
       const TensorView<T>& keys, const TensorView<T>& values, const Options& options);
  /// For a derivative.
  Call(std::string_view function, const Queue& on, const kernels::SavedAttention<T>& saved,
       const Options& options);

  void vary(const kernels::OfAttentionInputs<T>& tangents);
  /// With a single query, makes the heads that share its keys the rows of one product.
  void pack_heads();
  /// An output of the same call.
  template <class U>
  [[nodiscard]] TensorView<U> packed(const TensorView<U>& view) const {
    if (!features.packs_heads) return view;
    Layout layout = layout_of(view);
    layout.shape[1] = k.shape()[1];
    layout.shape[2] = view.shape()[1] / k.shape()[1];
    layout.strides[2] = layout.strides[1];
    layout.strides[1] *= layout.shape[2];
    return TensorView<U>{layout};
  }

  [[nodiscard]] Dimensions per_query() const { return {q.shape()[0], q.shape()[1], q.shape()[2]}; }

  // A derivative takes several launches, so it checks every tensor before the first: the inputs,
  // and then the outputs.
  template <class U>
  void note_input(std::string_view name, const std::optional<TensorView<U>>& view,
                  const Dimensions& shape) {
    require_shape(features.function, queue, name, view, shape);
    if (view) note(name, layout_of(*view));
  }
  template <class U>
  void note_output(std::string_view name, const std::optional<TensorView<U>>& view,
                   const Dimensions& shape) {
    if (view) note_output(name, layout_of(*view), shape);
  }

  /// The features of a kernel whose rows are queries, or keys.
  [[nodiscard]] Features by_queries(const Holdings& held) const { return tiled(held, false); }
  [[nodiscard]] Features by_keys(const Holdings& held) const { return tiled(held, true); }

  template <class Kernel, class... Own>
  void launch(const Kernel& kernel, const Own&... own) const {
    kernel(queue, q, k, v, bias_, mask_, options_.query_lengths, options_.key_lengths, tangents_.q,
           tangents_.k, tangents_.v, tangents_.bias, options_.seed_offset, scale_,
           options_.softcap.value_or(0), options_.dropout < 1 ? 1 / (1 - options_.dropout) : 0,
           window_.left, window_.right,
           static_cast<std::int64_t>(options_.dropout * kDropoutLevels), options_.seed, own...);
  }

  const Queue& queue;
  TensorView<T> q, k, v;
  Features features;

 private:
  void check_heads() const;
  void check_numbers() const;
  template <class U>
  [[nodiscard]] std::optional<TensorView<U>> for_each_score(
      std::string_view name, const std::optional<TensorView<U>>& view) const;
  [[nodiscard]] std::int64_t usually_seen(std::int64_t all) const;
  [[nodiscard]] Features tiled(const Holdings& held, bool has_keys_for_rows) const;
  void note(std::string_view name, const Layout& layout);
  void note_output(std::string_view name, const Layout& layout, const Dimensions& shape);

  const Options& options_;
  double scale_ = 0;
  kernels::AttentionWindow window_;
  std::optional<TensorView<T>> bias_;
  std::optional<TensorView<Bool>> mask_;
  kernels::OfAttentionInputs<T> tangents_;
  std::vector<std::pair<std::string_view, Layout>> noted_;
};

}  // namespace pto::detail::flash
