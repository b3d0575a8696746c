#include "backends/cuda/emit/wgmma.hpp"

#include <fmt/ranges.h>

namespace pto::jit::cuda {
namespace {

std::string_view ptx_type(DType dtype) {
  if (dtype == DType::INT8) return "s8";
  return dtype == DType::FP32 ? "tf32" : type_name(dtype);
}

/// `{%first, ...}`.
std::string vector_of(int first, int count) {
  std::vector<std::string> names(count);
  for (std::string& name : names) name = fmt::format("%{}", first++);
  return fmt::format("{{{}}}", fmt::join(names, ", "));
}

/// A thread's registers of the sum, as outputs of an `asm`.
std::vector<std::string> sum_operands(int cols, char modifier, char constraint) {
  std::vector<std::string> sums;
  for (int slot = 0; slot < cols / 8; ++slot)
    for (const char* row : {"upper", "lower"})
      for (const int lane : {0, 1})
        sums.push_back(
            fmt::format("\"{}{}\"({}[{}].lanes[{}])", modifier, constraint, row, slot, lane));
  return sums;
}

void define_form(Writer& out, Value product, bool overwrites) {
  const DType factor = product->operands[0]->dtype();
  const std::optional<PanelLayout> left = out.pipeline.panel_of(product, 0);
  const std::optional<PanelLayout> right = out.pipeline.panel_of(product, 1);
  const int partial = partial_columns(product);
  const int cols =
      partial > 0 ? partial : static_cast<int>(round_up(product->shape().cols.number, kFragment));

  const std::vector<std::string> sums =
      sum_operands(cols, overwrites ? '=' : '+', is_float(factor) ? 'f' : 'r');
  const auto count = static_cast<int>(sums.size());

  std::string operands = left ? fmt::format("%{}, %{}", count + 1, count)
                              : fmt::format("{}, %{}", vector_of(count + 1, 4), count);
  operands += overwrites ? ", 0" : ", 1";
  // Neither factor is negated; then, for each in shared memory, whether it is transposed.
  if (is_float(factor)) operands += ", 1, 1";
  for (const std::optional<PanelLayout>& panel : {left, right})
    if (panel && is_half(factor)) operands += panel->is_along_depth ? ", 0" : ", 1";

  out.line("static INLINE void {0}(Pack<{1}, 2>* upper, Pack<{1}, 2>* lower, {2} a, u64 b) {{",
           overwrites ? "overwrite" : "add", type_name(product->dtype()),
           left ? "u64" : "Fragment");
  out.line("asm volatile(\"wgmma.mma_async.sync.aligned.m64n{}k{}.{}.{}.{} {}, {};\"", cols,
           kStepBytes / bytes_of(factor), is_float(factor) ? "f32" : "s32", ptx_type(factor),
           ptx_type(product->operands[1]->dtype()), vector_of(0, count), operands);
  out.line(": {}", fmt::join(sums, ", "));
  out.line(
      ": \"l\"(b), {});",
      left ? R"("l"(a))" : R"("r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]))");
  out.line("}}");
}

}  // namespace

void define_wgmma(Writer& out, Value product) {
  out.line("struct Instruction{} {{", product->id);
  define_form(out, product, false);
  define_form(out, product, true);
  out.line("}};");
}

}  // namespace pto::jit::cuda
