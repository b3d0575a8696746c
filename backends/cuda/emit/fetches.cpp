#include "backends/cuda/emit/fetches.hpp"

#include <algorithm>
#include <ranges>

#include "jit/passes/schedule.hpp"

namespace pto::jit::cuda {
namespace {

bool is_fetched(Value node) { return node->op == Op::Load && moves_packs(node); }

}  // namespace

Fetches::Fetches(Writer& out, Value sweep) : out_(out), body_(sweep->regions[0].nodes) {
  for (const Value node : body_) {
    if (node->op == Op::Get) tiles_[node] = Writer::variable(node->index());
    if (node->op == Op::ReadPanel) tiles_[node] = Writer::name(node->operands[0]);
    if (is_fetched(node)) tiles_[node] = fmt::format("loaded{}", node->id);
    if (node->op != Op::Set) continue;
    if (const Value load = load_replaced_by(node->operands[0]); can_fetch_into(load, node)) {
      tiles_[load] = Writer::variable(node->index());
      fetched_into_[load] = node;
      if (load == node->operands[0]) done_.insert(node);
    }
  }
}

/// The first of a chain of nodes that ends in `value`, and that nothing else uses.
Value Fetches::load_replaced_by(Value value) const {
  constexpr int kLongestChain = 16;
  const auto is_tile = [](Value operand) { return !operand->is_scalar(); };
  for (int link = 0; link < kLongestChain && is_elementwise(value->op) &&
                     std::ranges::count_if(value->operands, is_tile) == 1;
       ++link) {
    const Value source = *std::ranges::find_if(value->operands, is_tile);
    if (std::ranges::count_if(
            body_, [&](Value node) { return std::ranges::count(node->operands, source) > 0; }) > 1)
      break;
    value = source;
  }
  return value;
}

const std::string* Fetches::tile_of(Value node) const {
  return tiles_.contains(node) ? &tiles_.at(node) : nullptr;
}

bool Fetches::performs(Value set) const { return done_.contains(set); }

void Fetches::note_done(Value set) {
  tiles_[set->operands[0]] = Writer::variable(set->index());
  done_.insert(set);
}

std::string Fetches::access(Value node) const {
  return is_indexed(node)
             ? fmt::format("access{}.from({}.get(at)[0])", node->id, tiles_.at(offset_of(node)))
             : fmt::format("access{}", node->id);
}

bool Fetches::can_set_early(Value set) const {
  const auto reads_variable = [&](Value node) {
    return node->op == Op::Get && node->index() == set->index();
  };
  return !out_.pipeline.computed.contains(set->index()) &&
         !out_.layout.variables[set->index()].in_workspace &&
         std::ranges::none_of(body_, reads_variable);
}

/// A load that is held goes straight to its variable. So does one that gives way to a held value in
/// shared memory, which it then needs no registers to wait in.
bool Fetches::can_fetch_into(Value load, Value set) const {
  const bool is_shared = out_.layout.variables[set->index()].shared_slots > 0;
  return is_fetched(load) && load->type == set->type && (is_shared || load == set->operands[0]) &&
         !out_.program.is_scratch(load->index()) && !fetched_into_.contains(load) &&
         (!is_shared || out_.alignment(load) != Alignment::Shifted) && can_set_early(set);
}

/// A row that moves with the grid is not wanted again; one that does not, such as a weight, is.
bool Fetches::is_touched_once(Value access) const {
  const bool may_reload = access->op == Op::Load && out_.layout.is_streamed(access->shape());
  return offset_of(access)->depth > 0 && !is_indexed(access) && !may_reload &&
         !out_.program.is_scratch(access->index());
}

/// What is in the cache has little latency to hide, and would only take up registers. A weight is,
/// and so are a stencil's loads once one of them has arrived.
bool Fetches::is_late(Value node) const {
  const auto takes_pass = [](Value other) {
    return other->op == Op::RunningMax || other->op == Op::Scan;
  };
  if (!is_fetched(node) || out_.program.tensors[node->index()].written ||
      fetched_into_.contains(node) || std::ranges::any_of(body_, takes_pass))
    return false;
  if (out_.alignment(node) != Alignment::Shifted)
    return is_repeated(node) &&
           (out_.is_all_one_piece(node) || is_misaligned_weight(out_.layout, node));
  return std::ranges::any_of(body_, [&](Value other) {
    return is_fetched(other) && other->index() == node->index() &&
           (other->id < node->id || out_.alignment(other) != Alignment::Shifted);
  });
}

int Fetches::count_parts(const Shape& domain) const {
  constexpr int kMostRegisters = 255;
  constexpr int kOtherRegisters = 48;
  constexpr int kSmallestPart = 32;
  const Line cols = out_.layout.line(domain, Axis::Cols);
  if (out_.layout.fragments.warps == 0 || cols.peeled) return 1;
  const int packs = out_.layout.line(domain, Axis::Rows).slots * cols.slots;
  int fetched = 0;
  for (const Value load : body_ | std::views::filter(is_fetched))
    if (load->shape() == domain && !is_repeated(load) && !fetched_into_.contains(load))
      fetched += packs * static_cast<int>(ceil_div(cols.width * bytes_of(load->dtype()), 4));
  const Pipeline& pipeline = out_.pipeline;
  const int registers =
      std::min(std::max(pipeline.group_registers, pipeline.launch_registers / pipeline.neighbours),
               kMostRegisters);
  const int spare =
      std::max(registers - out_.layout.fragments.registers - kOtherRegisters, kSmallestPart);
  return std::clamp(static_cast<int>(ceil_div(fetched, spare)), 1, std::max(cols.slots, 1));
}

void Fetches::emit() {
  for (const Value node : body_) {
    if (out_.pipeline.has_outlet(node))
      out_.line("outlet{}.reserve();", node->index());
    else if (moves_packs(node))
      out_.line("const auto access{} = {}.along(cols);", node->id,
                out_.access(node, is_touched_once(node)));
  }
  bool is_asynchronous = false;
  for (const Value node : body_ | std::views::filter(is_fetched)) {
    if (const auto set = fetched_into_.find(node); set != fetched_into_.end())
      is_asynchronous |= out_.layout.variables[set->second->index()].shared_slots > 0 &&
                         !out_.layout.staged.contains(node);
    else
      out_.line("{} {};", out_.held(node->type), tiles_[node]);
    if (out_.alignment(node) == Alignment::Shifted) declare_shifted(node);
    if (!is_late(node)) for_packs(start(node));
  }
  for (const Value node : body_)
    if (is_fetched(node) && !is_late(node)) for_packs(finish(node));
  emit_prefetches();
  if (is_asynchronous) out_.line("await_fetches();");
}

void Fetches::emit_if_late(Value node) {
  if (is_late(node)) out_.line("{}{}", start(node), finish(node));
}

void Fetches::for_packs(const std::string& statement) {
  if (!statement.empty()) out_.line("for_packs(rows, cols, [&](auto at) {{ {} }});", statement);
}

void Fetches::declare_shifted(Value load) {
  const Shape& shape = load->shape();
  out_.line("Held<int, {}, {}, 4> next{};", out_.layout.line(shape, Axis::Rows).slots,
            out_.layout.line(shape, Axis::Cols).slots, load->id);
  out_.line("const Shifted<{0}, {1}, {4}, decltype(access{2})> shifted{2}{{access{2}, {3}}};",
            type_name(load->dtype()), known_shift(out_.program, out_.layout, load).value_or(-1),
            load->id, out_.footprint(load), has_whole_vectors(out_.program, load));
}

std::string Fetches::start(Value load) const {
  const std::string fill = Writer::name(payload_of(load));
  if (out_.layout.staged.contains(load))
    return fmt::format("{}.set(at, {}.take({}, at, {}));", tiles_.at(load), out_.staged(load),
                       access(load), fill);
  if (out_.alignment(load) == Alignment::Shifted)
    return fmt::format("shifted{0}.start({1}, next{0}, at, {2});", load->id, tiles_.at(load), fill);
  return fmt::format("{}.fetch({}, at, {});", access(load), tiles_.at(load), fill);
}

std::string Fetches::finish(Value load) const {
  const std::string fill = Writer::name(payload_of(load));
  if (out_.layout.staged.contains(load) || out_.is_all_one_piece(load) || out_.is_swizzled(load))
    return {};
  if (out_.alignment(load) == Alignment::Shifted)
    return fmt::format("shifted{0}.finish({1}, next{0}, at, {2});", load->id, tiles_.at(load),
                       fill);
  return fmt::format("{}.fetch_rest({}, at, {});", access(load), tiles_.at(load), fill);
}

void Fetches::emit_prefetches() {
  for (const Value node : body_) {
    const auto runs_ahead = [&](Value load) {
      return out_.layout.staged.contains(load) && load->index() == node->index();
    };
    if (node->op == Op::Prefetch && std::ranges::none_of(body_, runs_ahead))
      out_.line("for_packs(rows, cols, [&](auto at) {{ prefetch(tensor{} + {} + at.col); }});",
                node->index(), Writer::name(node->operands[0]));
  }
}

}  // namespace pto::jit::cuda
