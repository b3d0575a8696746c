#include <pto/kernels/support/arguments.hpp>
#include <pto/kernels/support/labels.hpp>

namespace pto::detail::labelled {

void require_labels(std::string_view function, const Queue& queue, const Dimensions& logits,
                    const TensorView<INT64>& labels) {
  if (logits.size() != 2 && logits.size() != 3)
    refuse(function, queue, "logits must be [N, V] or [B, T, V], not " + to_string(logits));
  require_shape(function, queue, "labels", labels.shape(),
                std::span{logits.begin(), logits.size() - 1});
  require_device(function, queue, "labels", labels.device());
}

Census::Census(const Labels& labels, const Index& shift, const Index& ignore_index,
               const Index& vocabulary) {
  const auto label = load<B, S>(labels, {0, shift}, {.fill = ignore_index});
  const auto counts = label != ignore_index;
  const auto is_bad = counts & ((label < 0) | (label >= vocabulary));
  const auto place = (cast<INT64>(row_index<B, S>()) << 32) + cast<INT64>(col_index<B, S>());
  counted = sum_of<INT64>(cast<INT64>(counts));
  first_bad = item(col_min(row_min(where(is_bad, place + shift, INT64_MAX))));
  are_valid = first_bad == INT64_MAX;
}

Index count_checked(const Labels& labels, const Index& shift, const Index& ignore_index,
                    const Index& vocabulary) {
  const Census census{labels, shift, ignore_index, vocabulary};
  when(!census.are_valid, [&] {
    const Index b = census.first_bad >> 32, t = census.first_bad & 0xffffffff;
    check(false,
          "label {} at position {} of sequence {} is neither ignore_index ({}) nor in [0, {})",
          read(labels, {b, t}), t, b, ignore_index, vocabulary);
  });
  return census.counted;
}

}  // namespace pto::detail::labelled
