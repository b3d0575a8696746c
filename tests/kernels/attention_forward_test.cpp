// The options of attention's forward pass: windows, decoding and dropout.
#include "tests/kernels/attention_trial.hpp"

namespace pto::test::attention_trial {
namespace {

DEVICE_TEST("attention's windows, aligned at either corner", "[attention]") {
  for (const Causal causal : {Causal::top_left, Causal::bottom_right})
    check_orders<BF16>(
        device,
        {.queries = 40, .keys = 300, .causal = causal, .window = {17, 9}, .forward_only = true});
}

DEVICE_TEST("a single query shares its keys among heads and among cores", "[attention]") {
  Setting decoding{1, 4, 1, 1, 2100, 64};
  decoding.forward_only = true;
  check_orders<BF16>(device, decoding);
  decoding.causal = Causal::bottom_right;
  decoding.window.left = 1500;
  decoding.key_lengths = {2000};
  decoding.bias = {1, 4, 1, 2100};
  check_orders<FP32>(device, decoding);
  decoding.query_lengths = {0};
  check_orders<FP32>(device, decoding);
}

DEVICE_TEST("attention drops weights evenly, and by its seed", "[attention]") {
  const Setting setting{.batch = 2, .heads = 2, .queries = 100, .keys = 128, .dropout = 0.5};
  const Values kept = find_kept(device, setting, 1),
               other = find_kept(device, setting, 1 + (1LL << 32));
  CHECK(kept == find_kept(Device{"ref"}, setting, 1));
  // A key, a query, a head and a sequence away. Each mean has a deviation under 0.01.
  for (const Int distance : {1, 128, 12800, 25600}) {
    double mean = 0, with_neighbour = 0, with_other = 0;
    for (Int n = 0; n < 25600; ++n) {
      mean += (kept[n + distance] - 1) / 25600;
      with_neighbour += (kept[n] - 1) * (kept[n + distance] - 1) / 25600;
      with_other += (kept[n + distance] - 1) * (other[n + distance] - 1) / 25600;
    }
    CHECK(is_close({mean, with_neighbour, with_other}, 0, 0.03));
  }
}

}  // namespace
}  // namespace pto::test::attention_trial
