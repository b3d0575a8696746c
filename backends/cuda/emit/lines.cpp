#include "backends/cuda/emit/lines.hpp"

namespace pto::jit::cuda {

std::string head_name(Size cols) {
  return cols.is_named() ? fmt::format("head_of_dim{}", cols.dim)
                         : fmt::format("head_of_{}", cols.number);
}

void open_chunks(Writer& out, const Shape& domain, Axis axis, bool reversed) {
  const Size size = domain[axis];
  const Line line = out.layout.line(domain, axis);
  const std::string_view name = axis == Axis::Rows ? "rows" : "cols";
  const std::string_view index = out.index_type(size);
  const int threads = out.layout.threads_along(axis);
  if (size.is_one())
    out.line("const Point {}{{1, 0}};", name);
  else if (axis == Axis::Rows && out.layout.fragments.extents.rows.contains(size))
    out.line("const FragmentRows<{}> rows({}, group.row);", line.slots, size.number);
  else if (axis == Axis::Rows && line.is_scanned)
    out.line("Band<{}, {}, {}> rows({}, group.row);", index, threads, line.slots,
             Writer::extent(size));
  else
    out.line("Line<{}, {}, {}, {}, {}> {}({}, group.{}{});", index, threads, line.width, line.slots,
             line.peeled, name, Writer::extent(size), name.substr(0, 3),
             line.peeled ? ", " + head_name(size) : "");
  if (!line.streamed) return;
  out.line("#pragma unroll 1");
  if (reversed)
    out.line("for ({0}.chunk = {0}.last_chunk(); {0}.chunk >= 0; --{0}.chunk) {{", name);
  else
    out.line("for (; {0}.has_chunk(); ++{0}.chunk) {{", name);
}

void close_chunks(Writer& out, const Shape& domain, Axis axis) {
  if (out.layout.line(domain, axis).streamed) out.line("}}");
}

}  // namespace pto::jit::cuda
