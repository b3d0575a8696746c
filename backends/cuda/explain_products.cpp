#include "backends/cuda/explain_products.hpp"

#include "backends/cuda/plan/matrix/actions.hpp"

namespace pto::jit::cuda {
namespace {

Note of_loop(Value product) {
  const DType dtype = product->operands[0]->dtype();
  return {product->site,
          fmt::format("{} runs on the CUDA cores, and not on the tensor cores.",
                      product->site.operation),
          bytes_of(dtype) > 2 && dtype != DType::FP32
              ? "use factors of 16 or 8 bits, or FP32 with the option .tf32."
              : "give the result 2 to 512 rows, an even number of columns up to 256 and at most "
                "65536 elements, with factors that fit shared memory. Exact FP32 also needs 16 or "
                "more of each extent."};
}

/// Why a GPU that has wgmma does not use it, and what to do about that.
std::pair<std::string, std::string> against_wgmma(WgmmaObstacle obstacle) {
  switch (obstacle) {
    case WgmmaObstacle::FewRows: return {"wgmma takes 64 rows at a time", ""};
    case WgmmaObstacle::TurnedFactor:
      return {"wgmma turns only 16-bit factors",
              "load both factors from tensors that are contiguous along the summed axis."};
    case WgmmaObstacle::UnroundedFactor:
      return {"only TMA rounds to TF32 for wgmma",
              "load both factors from tensors that are aligned to 16 bytes."};
    default:
      return {"its sum takes too many registers for wgmma", "use fewer columns, or fewer warps."};
  }
}

Note of_panels(Value product, const GeneratedKernel& kernel, const Target& target,
               const KernelOptions& options) {
  const std::string what = fmt::format("{} runs on", product->site.operation);
  const std::string how =
      fmt::format("in {}, at a depth of {}", counted(kernel.layout.fragments.warps, "warp"),
                  product->operands[0]->shape().cols.number);
  if (is_exact_fp32(product, options))
    return {product->site,
            fmt::format("{} the CUDA cores, {}. Exact FP32 is not on the tensor cores.", what, how),
            "use factors of 16 or 8 bits, or the option .tf32, for the tensor cores."};
  const WgmmaObstacle obstacle = find_wgmma_obstacle(product, kernel.layout, kernel.pipeline);
  if (obstacle == WgmmaObstacle::None || !target.has_hopper_units())
    return {product->site, fmt::format("{} the tensor cores, {}, by {}.", what, how,
                                       target.has_hopper_units() ? "wgmma" : "mma.sync")};
  const auto [reason, remedy] = against_wgmma(obstacle);
  return {product->site,
          fmt::format("{} the tensor cores, {}, by mma.sync, since {}.", what, how, reason),
          remedy};
}

Note of_load(Value load, const Buffer& buffer, const GeneratedKernel& kernel,
             const Target& target) {
  const std::string what = what_moves(kernel.program, load);
  if (!kernel.pipeline.producer_code)
    return {load->site, what + " only when its product needs it.",
            "let no offset, loop, branch or check depend on a tile, or on what the kernel writes."};
  const std::string stages = counted(buffer.stages, "stage");
  if (buffer.map >= 0) return {load->site, fmt::format("{} by TMA, through {}.", what, stages)};
  return {load->site, fmt::format("{} by threads that run ahead, through {}.", what, stages),
          target.has_hopper_units() && !buffer.panel.is_line()
              ? "for TMA, make one axis contiguous, the tensor's "
                "start and other strides multiples of 16 bytes, "
                "and the tile's depth a multiple of 32."
              : ""};
}

}  // namespace

void note_products(Notes& notes, const Program& traced, const GeneratedKernel& kernel,
                   const Target& target, const KernelOptions& options) {
  const std::vector<Value> products = find_all(kernel.program.body, Op::Accumulate);
  const MatrixUnit takes = panel_products(traced, options);
  for (const Value product : find_all(traced.body, Op::MatMul))
    if (products.empty() || !takes(product)) notes.push_back(of_loop(product));
  for (const Value product : products) notes.push_back(of_panels(product, kernel, target, options));
  for (const auto& [load, buffer] : kernel.pipeline.loaded)
    notes.push_back(of_load(load, buffer, kernel, target));
  if (kernel.pipeline.dealing == Dealing::ByTickets)
    notes.push_back({{}, "The iterations are uneven, so blocks draw them from a queue."});
}

}  // namespace pto::jit::cuda
