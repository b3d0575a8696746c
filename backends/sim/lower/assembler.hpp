// Appends instructions to a stream. It knows the machine: how tiles are padded, which pipe does
// what, and which way data must go between two buffers.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "backends/sim/stream.hpp"

namespace pto::jit::sim {

Operand immediate(std::int64_t value, DType dtype = DType::INT64);

class Assembler {
 public:
  Assembler(const Declarations& declarations, const Machine& machine);

  /// The user's operation that what follows belongs to.
  void set_site(const Site& site) { site_ = site; }

  template <class... Values>
  [[noreturn]] void fail(fmt::format_string<Values...> what, Values&&... values) const {
    jit::fail(stream_.signature->kernel, site_, what, std::forward<Values>(values)...);
  }

  Operand new_register(DType dtype = DType::INT64);
  Operand new_tile(DType dtype, const Counts& size, Space space, std::string_view name);
  /// Storage that is held from here on, and takes the size of the largest tile put in it.
  Operand reserve_scratch();
  Operand scratch_within(const Operand& reserved, const Operand& like);

  /// Adds an instruction that names its own pipe.
  void add(Instruction instruction);
  /// Adds it to the vector pipe if that can do it, and else to the scalar one.
  void compute(Instruction instruction);
  Operand scalar(Op op, const Operand& a, const Operand& b);
  /// Adds a Load, Store or Atomic to the pipe that joins its tile's buffer and DDR.
  void transfer(Instruction instruction);

  /// Copies `from` into `to`, by way of whatever lies between their buffers.
  void copy(const Operand& to, Operand from);
  /// Fails unless one step leads from the one to the other.
  [[nodiscard]] Pipe pipe_between(Space from, Space to) const;
  /// Fails unless the two buffers are joined directly or through DDR.
  void require_move(Space from, Space to) const;

  /// The instructions that `fill` adds, as a block of their own.
  Block block(const std::function<void()>& fill);
  Stream finish(const Operand& busy_cores);

 private:
  [[nodiscard]] Operand laid_out(DType dtype, const Counts& size, Space space) const;
  [[noreturn]] void refuse_move(Space from, Space to) const;
  void relay(const Operand& to, const Operand& from);

  const Machine& machine_;
  Stream stream_;
  Block open_;
  Site site_;
};

}  // namespace pto::jit::sim
