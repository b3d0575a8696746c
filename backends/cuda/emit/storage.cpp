#include "backends/cuda/emit/storage.hpp"

#include "jit/passes/passes.hpp"

namespace pto::jit::cuda {

Storage::Storage(Writer& out) : out_(out), program_(out.program), layout_(out.layout) {
  std::map<Type, int> counts;
  auto next = layout_.workspace.begin();
  const auto take = [&] {
    std::string offset = "0";
    // Each is rounded up as `Workspace::take` does it.
    for (const auto& [type, count] : counts)
      offset += fmt::format(" + {} * ((i64({}) * {} * {} + 15) / 16 * 16)", count,
                            Writer::extent(type.shape.rows), Writer::extent(type.shape.cols),
                            bytes_of(type.dtype));
    ++counts[*next++];
    return offset;
  };
  for (int index = 0; index < std::ssize(layout_.variables); ++index)
    if (layout_.variables[index].in_workspace) variable_offsets_[index] = take();
  for (const auto& [index, placement] : layout_.scratch_tensors)
    if (placement.in_workspace) tensor_offsets_[index] = take();
}

void Storage::declare_all() {
  for (int index = 0; index < std::ssize(program_.variables); ++index)
    declare_variable(index, "workspace");
  for (int index = 0; index < std::ssize(program_.tensors); ++index)
    if (program_.is_scratch(index) || program_.signature->parameters[index].is_tensor())
      declare_tensor(index, "workspace");
}

void Storage::declare_some(const std::set<int>& variables, const std::set<int>& tensors) {
  for (const int index : variables)
    declare_variable(index, declare_place(variable_offsets_, index, "held"));
  for (const int index : tensors)
    declare_tensor(index, declare_place(tensor_offsets_, index, "tensor"));
}

/// Returns the name of a `Workspace` that starts at the offset of `index`, if that has one.
std::string Storage::declare_place(const std::map<int, std::string>& offsets, int index,
                                   std::string_view name) {
  if (!offsets.contains(index)) return {};
  std::string place = fmt::format("place_of_{}{}", name, index);
  out_.line("Workspace {}{{workspace.next + {}}};", place, offsets.at(index));
  return place;
}

bool Storage::is_held(int variable) const {
  return !out_.pipeline.computed.contains(variable) && !layout_.variables[variable].in_workspace;
}

std::string Storage::held_declarator(int variable) const {
  return fmt::format("{} {}", out_.held(program_.variables[variable], layout_.variables[variable]),
                     Writer::variable(variable));
}

void Storage::declare_variable(int index, std::string_view workspace) {
  const Type& type = program_.variables[index];
  const auto panel = out_.pipeline.computed.find(index);
  if (is_held(index))  // The padding of a factor is never written, and must be zero.
    out_.line("{}{};", held_declarator(index), layout_.fragments.warps > 0 ? " = {}" : "");
  else if (panel != out_.pipeline.computed.end())
    out_.line("const {} {}{{{}}};", type_name(panel->second.panel), Writer::variable(index),
              panel->second.start);
  else
    out_.line("const Spilled<{}, {}, {}> {}({}, group, {}, {});", type_name(type.dtype),
              type.shape.rows.is_one(), type.shape.cols.is_one(), Writer::variable(index),
              workspace, Writer::extent(type.shape.rows), Writer::extent(type.shape.cols));
}

void Storage::declare_tensor(int index, std::string_view workspace) {
  out_.line("auto* const tensor{} = reinterpret_cast<{}*>({});", index,
            type_name(program_.tensors[index].dtype), start_of(index, workspace));
}

std::string Storage::start_of(int tensor, std::string_view workspace) const {
  if (!program_.is_scratch(tensor))
    return fmt::format("launch.words[{}]", program_.signature->parameters[tensor].word);
  const TensorInfo& scratch = program_.tensors[tensor];
  const Placement& placement = layout_.scratch_tensors.at(tensor);
  if (placement.in_workspace)
    return fmt::format("{}.take<{}>({}, {})", workspace, type_name(scratch.dtype),
                       Writer::extent(scratch.scratch_shape.rows),
                       Writer::extent(scratch.scratch_shape.cols));
  return fmt::format(
      "shared_memory + {} + group.in_block * {}", placement.shared_offset,
      round_up(element_capacity(program_, scratch.scratch_shape) * bytes_of(scratch.dtype),
               kVectorBytes));
}

}  // namespace pto::jit::cuda
