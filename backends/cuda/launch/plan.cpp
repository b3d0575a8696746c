#include "backends/cuda/launch/plan.hpp"

namespace pto::jit::cuda {
namespace {

pto_launch_number number_of(Size size) { return {size.number, size.dim}; }

pto_launch_map describe(const TensorMap& map) {
  pto_launch_map described{map.tensor.word,
                           bytes_of(map.panel.dtype),
                           map.panel.rounds_to_tf32 ? 1 : 0,
                           map.panel.swizzle,
                           map.panel.lines,
                           {},
                           {}};
  for (int k = 0; k < detail::kMaxRank; ++k) {
    const bool is_used = k < std::ssize(map.axes);
    described.sizes[k] = number_of(is_used ? map.tensor.extents[map.axes[k]] : Size{});
    described.strides[k] = {0, is_used ? map.tensor.stride_word(map.axes[k]) : -1};
  }
  return described;
}

}  // namespace

LaunchPlan::LaunchPlan(const GeneratedKernel& kernel) {
  const Layout& layout = kernel.layout;
  for (const Type& type : layout.workspace)
    tiles_.push_back(
        {number_of(type.shape.rows), number_of(type.shape.cols), bytes_of(type.dtype)});
  for (const TensorMap& map : kernel.pipeline.maps) maps_.push_back(describe(map));
  pto_launch_plan::operator=(
      {.threads = layout.block_threads() + (kWarp * kernel.pipeline.producer_warps),
       .shared_bytes = static_cast<int>(kernel.pipeline.shared_bytes),
       .working_threads = layout.block_threads(),
       .blocks = layout.blocks,
       .groups = layout.groups,
       .mail_bytes = static_cast<int>(layout.mail_bytes()),
       .must_be_resident =
           kernel.pipeline.dealing != Dealing::ByHardware || layout.link == Link::Team ? 1 : 0,
       .draws_tickets = kernel.pipeline.dealing == Dealing::ByTickets ? 1 : 0,
       .stage_bytes = static_cast<int>(layout.stage_bytes),
       .most_stages = layout.most_stages,
       .tile_count = static_cast<int>(tiles_.size()),
       .map_count = static_cast<int>(maps_.size()),
       .tiles = tiles_.data(),
       .maps = maps_.data()});
}

}  // namespace pto::jit::cuda
