#include "backends/sim/lower/control_flow.hpp"

#include "jit/ir/access.hpp"

namespace pto::jit::sim {
namespace {

/// Pairing writes a body three times, and keeps every variable in it alive from one trip to the
/// other.
constexpr int kMostPairedNodes = 2048;

/// Cannot overflow. An `a` of zero may give one, which leaves a core with nothing to do.
Operand divide_up(Assembler& out, const Operand& a, const Operand& b) {
  const Operand last = out.scalar(Op::Sub, a, immediate(1));
  return out.scalar(Op::Add, out.scalar(Op::Div, last, b), immediate(1));
}

}  // namespace

void add_branch(Assembler& out, const Operand& condition, Block then, Block otherwise) {
  out.add({.opcode = Opcode::Branch,
           .name = "if",
           .inputs = {condition},
           .blocks = {std::move(then), std::move(otherwise)}});
}

bool is_worth_pairing(Value loop) {
  bool moves_tiles = false;
  int nodes = 0;
  walk(loop->regions[0], [&](Value node) {
    moves_tiles |= is_access(node->op) && !node->is_scalar();
    ++nodes;
  });
  return moves_tiles && nodes <= kMostPairedNodes && !contains(loop->regions[0], Op::For);
}

void add_loop(Assembler& out, const Trips& trips,
              const std::function<void(const Operand& index)>& add_trip) {
  const Operand counter = out.new_register();
  const auto one_trip = [&] { add_trip(counter); };
  Instruction header{
      Opcode::Loop, "for", Pipe::S, {counter}, {trips.start, trips.stop, trips.step}};
  if (!trips.are_paired) {
    header.blocks = {out.block(one_trip)};
    out.add(std::move(header));
    return;
  }
  header.holds_two_trips = true;
  header.inputs = {trips.start, out.scalar(Op::Sub, trips.stop, trips.step),
                   immediate(2 * trips.step.id)};
  header.blocks = {out.block([&] {
    add_trip(counter);
    add_trip(out.scalar(Op::Add, counter, trips.step));
  })};
  out.add(std::move(header));
  const Operand is_odd = out.scalar(Op::Lt, counter, trips.stop);
  add_branch(out, is_odd, out.block(one_trip));
}

GridShare share_of_core(Assembler& out, const Operand& iterations) {
  const Operand count = divide_up(out, iterations, {Operand::Kind::CoreCount});
  const Operand start = out.scalar(Op::Mul, count, {Operand::Kind::CoreIndex});
  const Operand busy_cores = divide_up(out, iterations, count);
  return {start, out.scalar(Op::Min, out.scalar(Op::Add, start, count), iterations), busy_cores};
}

}  // namespace pto::jit::sim
