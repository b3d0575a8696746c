#include "backends/cuda/emit/batches.hpp"

#include "backends/cuda/emit/lines.hpp"
#include "backends/cuda/plan/run_ahead.hpp"

namespace pto::jit::cuda {
namespace {

void copy_to_stage(Writer& out, Value load) {
  out.line("{{");
  for (const Axis axis : kAxes) open_chunks(out, load->shape(), axis);
  out.line("const auto access = {}.along(cols);", out.access(load));
  out.line("for_packs(rows, cols, [&](auto at) {{ {}.copy(access, at, stages.base); }});",
           out.staged(load));
  out.line("}}");
}

/// Runs `emit_trip` for the trips of number `batch`. A whole batch is unrolled, with no test
/// between.
void for_trips(Writer& out, Value loop, const std::function<void()>& emit_trip) {
  const Batch& batch = out.layout.batches.at(loop);
  const std::string stop = Writer::name(loop->operands[1]);
  const auto emit_loop = [&](std::string_view count) {
    out.line("for (int trip = 0; trip < {}; ++trip) {{", count);
    out.line("const i64 {} = batch * {} + trip;", Writer::name(loop->regions[0].parameters[0]),
             batch.trips);
    out.line("const unsigned stage = stages.of_batch(batch) + trip * {};", batch.trip_bytes);
    emit_trip();
    out.line("}}");
  };
  out.line("if (batch < {} / {}) {{", stop, batch.trips);
  out.line("#pragma unroll");
  emit_loop(std::to_string(batch.trips));
  if (batch.trips > 1) {
    out.line("}} else {{");
    out.line("#pragma unroll 1");
    emit_loop(fmt::format("{} - batch * {}", stop, batch.trips));
  }
  out.line("}}");
}

}  // namespace

void emit_in_batches(Writer& out, Value loop, const std::function<void(Value)>& emit_scalar,
                     const std::function<void()>& emit_body) {
  out.line("#pragma unroll 1");
  out.line("for (i64 next = 0; (next - stages.count + 1) * {} < {}; ++next) {{",
           out.layout.batches.at(loop).trips, Writer::name(loop->operands[1]));
  out.line("i64 batch = next;");
  for_trips(out, loop, [&] {
    for (const Value step : steps_ahead(out.program, out.layout, loop)) {
      if (step->op == Op::Check)
        out.line("if (!{}) continue;", Writer::name(step->operands[0]));
      else if (step->op == Op::Load)
        copy_to_stage(out, step);
      else
        emit_scalar(step);
    }
  });
  out.line("stages.close_batch();");
  out.line("batch -= stages.count - 1;");
  out.line("if (batch < 0) continue;");
  out.line("stages.await_batch();");
  for_trips(out, loop, emit_body);
  out.line("}}");
}

}  // namespace pto::jit::cuda
