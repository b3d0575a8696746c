#include "backends/cuda/emit/orders.hpp"

#include <algorithm>
#include <ranges>

#include <fmt/ranges.h>

#include "backends/cuda/plan/sorts.hpp"
#include "jit/ir/scan.hpp"

namespace pto::jit::cuda {
namespace {

std::string names_of(std::span<const Value> values) {
  return fmt::format("{}", fmt::join(values | std::views::transform(Writer::name), ", "));
}

}  // namespace

void declare_scan(Writer& out, Value scan) {
  const auto count = static_cast<int>(tiles_of(scan).size());
  const bool is_wide =
      std::ranges::any_of(tiles_of(scan), [](Value tile) { return bytes_of(tile->dtype()) > 4; });
  out.line("struct alignas({}) Item{} {{", is_wide ? 8 : 4, scan->id);
  for (int k = 0; const Value tile : tiles_of(scan))
    out.line("{} v{};", type_name(tile->dtype()), k++);
  out.line("}};");
  out.line("const auto combine{0} = [&](const Item{0}& earlier, const Item{0}& later) {{",
           scan->id);
  for (const Value node : combiner_nodes(scan))
    out.line("const {} {} = {};", type_name(node->dtype()), Writer::name(node),
             node->op == Op::Formal
                 ? fmt::format("{}.v{}", node->index() < count ? "earlier" : "later",
                               node->index() % count)
                 : out.elementwise(node));
  out.line("return Item{}{{{}}};", scan->id, names_of(results_of(scan)));
  out.line("}};");
  out.line(
      "const Scanner<{1}, Item{0}, decltype(combine{0})> scanner{0}{{group, {2}, combine{0}}};",
      scan->id, scan->attributes.reversed, Writer::name(count_of(scan)));
  const Line cols = out.layout.line(scan->shape(), Axis::Cols);
  if (scan->attributes.axis == Axis::Cols)
    out.line("Item{0} carries{0}[{1}] = {{}};", scan->id,
             out.layout.line(scan->shape(), Axis::Rows).slots);
  else
    out.line("Item{0} carries{0}[{1}][{2}] = {{}};", scan->id, cols.slots, cols.width);
}

void declare_items(Writer& out, Value scan) {
  const Line cols = out.layout.line(scan->shape(), Axis::Cols);
  out.line("Item{0} items{0}[{1}][{2}][{3}] = {{}};", scan->id,
           out.layout.line(scan->shape(), Axis::Rows).slots, cols.slots, cols.width);
}

void collect_item(Writer& out, Value scan) {
  out.line("items{}[at.row_slot][at.col_slot][lane] = {{{}}};", scan->id, names_of(tiles_of(scan)));
}

void scan_items(Writer& out, Value scan) {
  if (scan->attributes.axis == Axis::Cols)
    out.line(
        "for_slots(rows, Point{{1, 0}}, [&](auto at) {{ scanner{0}.across(cols, "
        "items{0}[at.row_slot], carries{0}[at.row_slot]); }});",
        scan->id);
  else
    out.line(
        "for_slots(Point{{1, 0}}, cols, [&](auto at) {{ scanner{0}.down(rows, items{0}, "
        "at.col_slot, carries{0}[at.col_slot]); }});",
        scan->id);
}

std::string scanned_element(Value scan, Value first_sibling) {
  return fmt::format("items{}[at.row_slot][at.col_slot][lane].v{}", first_sibling->id,
                     scan->index());
}

void emit_sort(Writer& out, Value sort) {
  const int first = sort->attributes.target;
  const Size kept = out.program.tensors[first + kSortedValues].scratch_shape.cols;
  const SortPlan plan = plan_sort(out.program, sort->shape(), kept);
  out.line("{{");
  out.line("const auto source = {};", out.indexed_access(sort));
  out.line(
      "const Sorter<{}, decltype(source.rows), decltype(source.cols)> sorter{{group, source, {}, "
      "{}, {}, {}, {}, "
      "reinterpret_cast<u64*>(tensor{}), tensor{}, tensor{}}};",
      type_name(sort->dtype()), Writer::name(offset_of(sort)), Writer::name(payload_of(sort)),
      Writer::extent(sort->shape().rows), Writer::name(sort->operands.back()), Writer::extent(kept),
      first + kSortBuffer, first + kSortedValues, first + kSortedColumns);
  if (plan.method == SortMethod::InBuffer)
    out.line("sorter.sort_in_buffer<{}, {}>();", plan.run, plan.rows);
  else if (plan.method == SortMethod::Select)
    out.line("sorter.select<{}>();", plan.run);
  else
    out.line("sorter.sort_by_digits(reinterpret_cast<u64*>(tensor{}), {});", first + kSortSpare,
             Writer::extent(sort->shape().cols));
  out.line("}}");
}

}  // namespace pto::jit::cuda
