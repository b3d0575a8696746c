#include "jit/explain/notes.hpp"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

namespace pto::jit {
namespace {

std::pair<std::string_view, std::int64_t> line_of(const Site& site) {
  return {site.file != nullptr ? site.file : "", site.file != nullptr ? site.line : 0};
}

bool is_temporary(const Program& program, Value access) {
  return program.signature->parameters[access->index()].is_appended;
}

}  // namespace

std::string format_notes(const Notes& notes) {
  std::multimap<std::pair<std::string_view, std::int64_t>, Note> by_line;
  for (const Note& note : notes) by_line.emplace(line_of(note.site), note);
  std::string text;
  std::set<std::string> said;
  for (auto line = line_of({}); const auto& [place, note] : by_line) {
    if (std::exchange(line, place) != place) {
      text += fmt::format("{}:{}\n", std::filesystem::path{line.first}.filename().string(),
                          line.second);
      said.clear();
    }
    if (!said.insert(note.text).second) continue;
    text += note.remedy.empty()
                ? fmt::format("  {}\n", note.text)
                : fmt::format("  Slow: {}\n    To avoid it, {}\n", note.text, note.remedy);
  }
  return text;
}

std::string tensor_name(const Program& program, Value access) {
  return is_temporary(program, access) ? "a temporary tensor"
                                       : program.signature->argument_name(access->index());
}

std::string what_moves(const Program& program, Value access) {
  return fmt::format("{} {} {}", access->site.operation,
                     writes_tensor(access->op) ? "writes" : "reads", tensor_name(program, access));
}

std::vector<std::pair<Value, int>> find_repeated_loads(const Program& planned) {
  std::vector<std::pair<Value, int>> repeated;
  for_each_region(planned, [&](const Region& region) {
    std::vector<std::pair<Value, int>> loads;
    for (const Value sweep : region.nodes) {
      if (sweep->op != Op::Sweep) continue;
      for (const Value load : find_all(sweep->regions[0], Op::Load)) {
        const auto same = std::ranges::find_if(
            loads, [&](const auto& seen) { return same_elements(seen.first, load); });
        if (same != loads.end())
          ++same->second;
        else if (!planned.is_scratch(load->index()))
          loads.emplace_back(load, 1);
      }
    }
    std::ranges::copy_if(loads, std::back_inserter(repeated),
                         [](const auto& load) { return load.second > 1; });
  });
  return repeated;
}

std::vector<Value> find_held_tiles(const Program& planned) {
  std::vector<Value> sets = find_all(planned.body, Op::Set);
  std::erase_if(sets, [](Value set) {
    const Op source = set->operands[0]->op;
    return set->shape().cols.is_one() || source == Op::Get || source == Op::Broadcast;
  });
  return sets;
}

void note_passes(Notes& notes, const Program& traced, const Program& planned) {
  std::map<Shape, std::ptrdiff_t> passes;
  for_each_region(planned, [&](const Region& region) {
    std::map<Shape, std::ptrdiff_t> here;
    for (const Value node : region.nodes)
      if (node->op == Op::Sweep && !node->shape().cols.is_one())
        passes[node->shape()] = std::max(passes[node->shape()], ++here[node->shape()]);
  });
  for (const auto& [shape, count] : passes)
    notes.push_back(
        {{},
         fmt::format("Work on {} tiles is fused into {}.", planned.signature->to_string(shape),
                     counted(count, "pass", "passes"))});
  for (const Value running : find_all(planned.body, Op::RunningMax))
    notes.push_back(
        {running->site, "The maximum and the sums of exponentials are found in one pass."});

  const auto keeps = [&](Value node, Op op) {
    return std::ranges::count(find_all(planned.body, op), line_of(node->site),
                              [](Value kept) { return line_of(kept->site); }) > 0;
  };
  for (const Value scan : find_all(traced.body, Op::Scan)) {
    if (keeps(scan, Op::Scan))
      notes.push_back(
          {scan->site, fmt::format("{} takes one pass, with a carry.", scan->site.operation)});
    else if (keeps(scan, Op::For))
      notes.push_back(
          {scan->site,
           fmt::format("{} takes log n passes through scratch memory.", scan->site.operation),
           "do it in a smaller kernel that has no matrix product."});
  }
}

bool note_scattered(Notes& notes, const Program& planned, Value access) {
  if (is_contiguous(access)) return false;
  const std::string what = what_moves(planned, access) + " one element at a time";
  if (is_indexed(access))
    notes.push_back({access->site, what + ", since each has an index of its own.",
                     "index whole rows, with gather_rows or scatter_rows."});
  else if (is_temporary(planned, access))  // Its layout is not the author's to change.
    notes.push_back({access->site, what + "."});
  else
    notes.push_back({access->site, what + ", since neighbours in the tile are apart in memory.",
                     "keep the elements of a tile's row next to each other in memory."});
  return true;
}

}  // namespace pto::jit
