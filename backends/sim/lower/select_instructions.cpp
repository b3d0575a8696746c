// Chooses the instructions for a program of fixed tiles, in its own order. Scalars live in
// registers, and tiles in storage that has no address yet.
#include <algorithm>

#include "backends/sim/lower/assembler.hpp"
#include "backends/sim/lower/control_flow.hpp"
#include "backends/sim/lower/lower.hpp"
#include "backends/sim/lower/residence.hpp"
#include "backends/sim/lower/select_rearrangements.hpp"
#include "jit/ir/access.hpp"
#include "jit/ir/scan.hpp"

namespace pto::jit::sim {
namespace {

Counts counts_of(const Shape& shape) { return {shape.rows.number, shape.cols.number}; }

std::string_view reduction_name(Op combiner) {
  switch (combiner) {
    case Op::Add: return "sum";
    case Op::Mul: return "prod";
    default: return combiner == Op::Max ? "max" : "min";
  }
}

class Selector {
 public:
  Selector(const Program& program, const Machine& machine, bool pairs_trips)
      : program_(program),
        machine_(machine),
        pairs_trips_(pairs_trips),
        residence_(program, machine),
        out_(program, machine),
        homes_(program),
        sorted_(program),
        has_grid_(contains(program.body, Op::Grid)) {}

  Stream run() {
    select(program_.body);
    return out_.finish(busy_cores_);
  }

 private:
  void select(const Region& region) {
    const std::size_t outer_copies = copies_.size();
    for (const Value node : region.nodes) {
      out_.set_site(node->site);
      if (!node->regions.empty())
        select_control(node);
      else if (has_effect(node->op))
        select_effect(node);
      else if (node->is_scalar() || !residence_.wanted(node).empty())
        homes_[node] = select_value(node);
    }
    copies_.resize(outer_copies);
  }

  // Finding and making operands.

  Operand storage_for(const Type& type, Space space, std::string_view name) {
    return is_scalar(type.shape) ? out_.new_register(type.dtype)
                                 : out_.new_tile(type.dtype, counts_of(type.shape), space, name);
  }

  Operand variable(int index) {
    const Space space = residence_.is_accumulator(index) ? Space::Acc : Space::Vec;
    if (!variables_.contains(index))
      variables_[index] = storage_for(program_.variables[index], space, "carried");
    return variables_[index];
  }

  Operand result_of(Value node, Space space, std::string_view name) {
    const std::optional<int> destination = residence_.destination(node);
    return destination ? variable(*destination) : storage_for(node->type, space, name);
  }

  /// The whole of `value` in `space`.
  Operand fetch(Value value, Space space) {
    if (residence_.is_extracted(value, space)) return select_gather(value, space);
    for (const Operand& home : homes_[value])
      if (!home.is_tile() || home.space == space) return home;
    for (const auto& [original, copy] : copies_)
      if (original == value && copy.space == space) return copy;

    const Operand copy = storage_for(value->type, space, "copy");
    const bool is_repeated = value->op == Op::Broadcast && space == Space::Vec;
    Operand from = is_repeated ? input(value) : home_of(value);
    for (const Operand& home : homes_[value])
      if (home.space == Space::Mat) from = home;
    out_.copy(copy, from);
    // The cube's own buffers are too small to keep a copy until its next use.
    if (space != Space::Vec && space != Space::Mat) return copy;
    return copies_.emplace_back(value, copy).second;
  }

  Operand home_of(Value value) {
    return value->op == Op::Broadcast ? fetch(value, Space::Vec) : homes_[value].front();
  }

  /// `value` for the vector or scalar unit, which repeat a smaller operand themselves.
  Operand input(Value value) {
    return fetch(value->op == Op::Broadcast ? value->operands[0] : value, Space::Vec);
  }

  std::vector<Operand> inputs(std::span<const Value> values) {
    std::vector<Operand> operands;
    for (const Value value : values) operands.push_back(input(value));
    return operands;
  }

  // Values.

  std::vector<Operand> select_value(Value node) {
    switch (node->op) {
      case Op::Constant:
        return {
            immediate(static_cast<std::int64_t>(encode(node->dtype(), node->attributes.constant)),
                      node->dtype())};
      case Op::Argument: return {{Operand::Kind::LaunchWord, node->dtype(), node->index()}};
      case Op::Broadcast: return {};
      case Op::Load: return select_load(node);
      case Op::Get: return {select_get(node)};
      case Op::Reduce: return {select_reduce(node)};
      case Op::MatMul: return {select_product(node)};
      case Op::Gather:
        if (!residence_.is_gathered_in_vec(node)) return {};
        return {select_gather(node, Space::Vec)};
      case Op::Scatter: return {select_scatter(node)};
      case Op::Sort: return {sorted_.result(node, [&] { return select_sort(node); })};
      case Op::ExpDiff: return {select_computed(node, Opcode::Elementwise, "exp")};
      case Op::Place:
      case Op::Move: return {select_placement(node)};
      case Op::Scratch:
        if (node->attributes.memory != MemorySpace::Vec)
          out_.fail("a reduction's scratch must be in Vec, not {}",
                    name_of(node->attributes.memory));
        return {out_.reserve_scratch()};
      case Op::Iota: return {select_computed(node, Opcode::Iota, "iota")};
      case Op::Mask: return {select_computed(node, Opcode::Pad, "fillpad")};
      default: return {select_computed(node, Opcode::Elementwise, info(node->op).name)};
    }
  }

  Operand select_computed(Value node, Opcode opcode, std::string name) {
    std::vector<Operand> operands = inputs(node->operands);
    const Operand result = result_of(node, Space::Vec, name);
    // The forms that take one scalar have their own costs.
    if (operands.size() == 2 && operands[0].is_tile() != operands[1].is_tile() &&
        machine_.vector_costs.contains(name + "s"))
      name += 's';
    const Op op = node->op == Op::ExpDiff ? Op::Exp : node->op;
    out_.compute({opcode, name, Pipe::S, {result}, operands, op, node->attributes.axis});
    return result;
  }

  std::vector<Operand> select_load(Value node) {
    std::vector<Operand> tiles;
    for (const Space space : node->is_scalar() ? std::set{Space::Vec} : residence_.wanted(node)) {
      tiles.push_back(storage_for(node->type, space, "load"));
      out_.transfer({.opcode = Opcode::Load,
                     .name = "load",
                     .outputs = {tiles.back()},
                     .inputs = inputs(node->operands),
                     .tensor = node->index()});
    }
    return tiles;
  }

  Operand select_get(Value node) {
    const Operand current = variable(node->index());
    // Not every use of a scalar is traced, and a register is cheap to copy.
    if (!node->is_scalar() && !residence_.is_overwritten(node)) return current;
    const Operand snapshot = storage_for(node->type, Space::Vec, "copy");
    out_.copy(snapshot, current);
    return snapshot;
  }

  Operand select_reduce(Value node) {
    const Attributes& how = node->attributes;
    const std::string name =
        fmt::format("{}_{}", how.axis == Axis::Cols ? "row" : "col", reduction_name(how.combiner));
    const Operand tile = fetch(node->operands[0], Space::Vec);
    std::vector outputs = {out_.new_tile(tile.dtype, counts_of(node->shape()), Space::Vec, name)};
    if (node->operands.size() > 1)
      outputs.push_back(out_.scratch_within(home_of(node->operands[1]), tile));
    else if (how.axis == Axis::Cols)
      outputs.push_back(out_.new_tile(tile.dtype, tile.size, Space::Vec, "scratch"));
    out_.compute({Opcode::Reduce, name, Pipe::S, outputs, {tile}, how.combiner, how.axis});
    if (!node->is_scalar() || residence_.stays_in_vec(node)) return outputs[0];
    const Operand element = out_.new_register(tile.dtype);
    out_.copy(element, outputs[0]);
    return element;
  }

  /// The inputs of a Gather or Scatter whose places are in `tile`.
  std::vector<Operand> places_in(Value tile, Value node, const Operand& payload) {
    const std::span operands{node->operands};
    std::vector<Operand> all = inputs(operands.first(kPayload));
    const Size length = row_length_for(node, tile);
    all.insert(
        all.end(),
        {payload, input(index_of(node)), input(operands[kStrides]), input(operands[kStrides + 1]),
         length.is_named() ? Operand{Operand::Kind::LaunchWord, DType::INT64, length.dim}
                           : immediate(length.number)});
    return all;
  }

  Operand select_gather(Value node, Space space) {
    const Value tile = payload_of(node);
    const Operand source = fetch(tile, space == Space::Vec ? Space::Vec : Space::Mat);
    const std::string name{space == Space::Vec ? gather_name(node, machine_) : "extract"};
    Instruction gather{Opcode::Gather,
                       name,
                       Pipe::S,
                       {storage_for(node->type, space, name)},
                       places_in(tile, node, source)};
    const Operand result = gather.outputs[0];
    if (space == Space::Vec) {
      out_.compute(std::move(gather));
    } else {
      gather.pipe = out_.pipe_between(Space::Mat, space);
      out_.add(std::move(gather));
    }
    return result;
  }

  Operand select_scatter(Value node) {
    const Operand target = input(node->operands.back());
    const Operand result = result_of(node, Space::Vec, "scatter");
    if (std::pair{result.kind, result.id} != std::pair{target.kind, target.id})
      out_.copy(result, target);
    out_.compute({Opcode::Scatter,
                  "scatter",
                  Pipe::S,
                  {result},
                  places_in(node, node, fetch(payload_of(node), Space::Vec))});
    return result;
  }

  std::vector<Operand> select_sort(Value node) {
    const Operand pairs =
        add_sort(out_, fetch(node->operands[0], Space::Vec), input(node->operands[1]));
    std::vector results = {storage_for({DType::FP32, node->shape()}, Space::Vec, "sorted"),
                           storage_for({DType::INT32, node->shape()}, Space::Vec, "columns")};
    out_.add({Opcode::Unzip, "unzip", node->is_scalar() ? Pipe::S : Pipe::V, results, {pairs}});
    return results;
  }

  Operand seed_of(Value start) {
    return residence_.seed(start) == Product::Start::Bias ? fetch(start->operands[0], Space::Bias)
                                                          : immediate(0, start->dtype());
  }

  Operand select_product(Value node) {
    const Product product = residence_.product(node);
    const Value start = node->operands[2];
    const bool in_place = product.start == Product::Start::InPlace;
    const Operand left = fetch(product.left, Space::Left);
    const Operand right = fetch(product.right, Space::Right);
    const Operand depth =
        product.depth != nullptr ? input(product.depth) : immediate(left.size.cols);
    const Operand seed = in_place ? home_of(start) : seed_of(start);
    const Operand sum = in_place ? seed : result_of(node, Space::Acc, "matmul");
    out_.add({Opcode::MatMul, "matmul", Pipe::M, {sum}, {seed, left, right, depth}});
    if (product.start != Product::Start::Added) return sum;

    const Operand moved = storage_for(node->type, Space::Vec, "matmul");
    out_.copy(moved, sum);
    out_.compute({Opcode::Elementwise, "add", Pipe::S, {moved}, {input(start), moved}, Op::Add});
    return moved;
  }

  Operand select_placement(Value node) {
    const Value tile = node->operands[0];
    const Space space = space_of(node->attributes.memory);
    if (node->is_scalar()) return input(tile);
    if (residence_.is_extracted(tile, space)) return fetch(tile, space);
    // The author has no say in where a carried tile lives, and so cannot be wrong about it.
    if (node->op == Op::Move && tile->op != Op::Get) out_.require_move(home_of(tile).space, space);
    if (node->op == Op::Move || space != Space::Acc) return fetch(tile, space);
    const Operand cleared = storage_for(node->type, space, "create_tile");
    out_.add({Opcode::Copy, "seed", Pipe::M, {cleared}, {seed_of(tile)}});
    return cleared;
  }

  // Effects.

  void select_effect(Value node) {
    const std::string name = info(node->op).name;
    if (node->op == Op::Set) {
      select_set(node->index(), node->operands[0]);
    } else if (writes_tensor(node->op)) {
      // Cores run one after another, so nothing comes between this load and the addition.
      if (node->attributes.fetches) homes_[node] = select_load(node);
      std::vector<Operand> operands;
      for (const Value operand : node->operands)
        operands.push_back(operands.size() == kPayload ? home_of(residence_.stored_by(node))
                                                       : input(operand));
      out_.transfer(
          {.opcode = node->op == Op::Store ? Opcode::Store : Opcode::Atomic,
           .name = node->op == Op::Store
                       ? name
                       : fmt::format("atomic_{:.3}", info(node->attributes.combiner).name),
           .inputs = operands,
           .op = node->attributes.combiner,
           .tensor = node->index()});
    } else {
      std::vector<Operand> operands = inputs(node->operands);
      // Every core runs the code around a grid, and only the first may be heard.
      const bool is_repeated = has_grid_ && !in_grid_;
      if (node->op == Op::Print)
        operands.insert(operands.begin(),
                        is_repeated ? Operand{Operand::Kind::CoreIndex} : immediate(0));
      out_.add({.opcode = node->op == Op::Print ? Opcode::Print : Opcode::Check,
                .name = name,
                .inputs = operands,
                .text = node->attributes.text});
    }
  }

  void select_set(int index, Value value) {
    if (residence_.destination(value) == index) return;
    if (!residence_.is_accumulator(index)) {
      // A carried tile lives in Vec, wherever it was moved to on the way.
      while (is_placement(value->op) && value->attributes.memory != MemorySpace::Vec)
        value = value->operands[0];
      out_.copy(variable(index), input(value));
    } else if (residence_.seed(value)) {
      out_.add({Opcode::Copy, "seed", Pipe::M, {variable(index)}, {seed_of(value)}});
    }
  }

  // Control.

  void select_control(Value node) {
    const std::vector<Operand> operands = inputs(node->operands);
    if (node->op == Op::For) {
      select_loop(node, operands[0], operands[1]);
    } else if (node->op == Op::Grid) {
      const GridShare share = share_of_core(out_, operands[1]);
      busy_cores_ = share.busy_cores;
      in_grid_ = true;
      select_loop(node, share.start, share.stop);
      in_grid_ = false;
    } else {
      Block then = out_.block([&] { select(node->regions[0]); });
      add_branch(out_, operands[0], std::move(then), out_.block([&] { select(node->regions[1]); }));
    }
  }

  void select_loop(Value loop, const Operand& start, const Operand& stop) {
    const Trips trips{start, stop, input(loop->operands[2]),
                      pairs_trips_ && is_worth_pairing(loop)};
    add_loop(out_, trips, [&](const Operand& index) {
      homes_[loop->regions[0].parameters[0]] = {index};
      select(loop->regions[0]);
    });
  }

  const Program& program_;
  const Machine& machine_;
  bool pairs_trips_;
  Residence residence_;
  Assembler out_;
  NodeMap<std::vector<Operand>> homes_;  ///< Where each value is made; a load may have several.
  SiblingResults<Operand> sorted_;
  std::vector<std::pair<Value, Operand>> copies_;  ///< Made since, in the enclosing regions.
  std::map<int, Operand> variables_;
  Operand busy_cores_ = immediate(1);
  bool has_grid_;
  bool in_grid_ = false;
};

}  // namespace

Stream select_instructions(const Program& program, const Machine& machine, bool pairs_trips) {
  return Selector{program, machine, pairs_trips}.run();
}

}  // namespace pto::jit::sim
