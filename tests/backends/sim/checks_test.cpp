// The simulator's own checks, shown to work on streams that are damaged on purpose.
#include <set>

#include "backends/sim/lower/lower.hpp"
#include "backends/sim/run/core.hpp"
#include "jit/runtime/backend.hpp"
#include "tests/backends/sim/kernels.hpp"

namespace pto::test {
namespace {

using jit::sim::Instruction;
using jit::sim::Opcode;
using jit::sim::Stream;
using Damage = std::function<void(Stream&)>;

/// A simulated device that runs a damaged copy of each stream.
class Saboteur final : public jit::Backend {
 public:
  explicit Saboteur(std::string_view name = "a2a3") : machine(jit::sim::load_machine(name)) {}

  [[nodiscard]] std::string name() const override { return "saboteur"; }
  [[nodiscard]] std::string description() const override { return name(); }

  std::unique_ptr<jit::Executable> compile(const jit::Program& program,
                                           const KernelOptions& options) override {
    return std::make_unique<Damaged>(*this, jit::sim::compile(program, machine, options));
  }
  jit::GeneratedSource generate(const jit::Program& /*program*/, const KernelOptions& /*options*/,
                                const jit::Observer& /*observer*/) override {
    return {};
  }

  jit::sim::Machine machine;
  Damage damage = [](Stream&) {};

 private:
  class Damaged final : public jit::Executable {
   public:
    Damaged(const Saboteur& owner, Stream stream) : owner_(owner), stream_(std::move(stream)) {}

    void launch(const std::int64_t* words, const Queue& /*queue*/) override {
      Stream copy = stream_;
      owner_.damage(copy);
      jit::sim::execute(copy, owner_.machine, words);
    }

   private:
    const Saboteur& owner_;
    Stream stream_;
  };
};

/// Removes each flag in turn, and requires a hazard from `launches`. Returns how many there were.
std::size_t count_necessary_flags(Saboteur& saboteur, const std::function<void()>& launches) {
  std::set<int> dependences;
  saboteur.damage = [&](Stream& stream) {
    jit::sim::for_each_instruction(stream.body, [&](const Instruction& instruction) {
      if (instruction.opcode == Opcode::SetFlag) dependences.insert(instruction.flag.dependence);
    });
  };
  launches();
  for (const int dependence : dependences) {
    CAPTURE(dependence);
    saboteur.damage = [&](Stream& stream) { jit::sim::remove_flag(stream.body, dependence); };
    CHECK(throws(launches, {"hazard", "no flag between them", "tests/backends/sim/"}));
  }
  return dependences.size();
}

TEST_CASE("sim catches the removal of any flag from a double-buffered loop") {
  Saboteur saboteur;
  const Device device{saboteur};
  const auto add = kernel("add", add_in_steps);
  const auto every_trip_count = [&] {
    for (Int trips = 0; trips <= 5; ++trips) {
      const Tensor<FP32> in{device, {64 * trips, 64}};
      add(device, in, in, Tensor<FP32>{device, in.shape()});
    }
  };
  CHECK(count_necessary_flags(saboteur, every_trip_count) >= 8);
}

TEST_CASE("sim catches the removal of any flag between the cube's pipes") {
  Saboteur saboteur;
  const Device device{saboteur};
  const auto multiply = kernel("multiply", product_in_steps<16>);
  const auto every_trip_count = [&] {
    for (Int trips = 0; trips <= 5; ++trips)
      multiply(device, Tensor<FP32>{device, {16, 64 * trips}},
               Tensor<FP32>{device, {64 * trips, 16}}, Tensor<FP32>{device, {16, 16}});
  };
  CHECK(count_necessary_flags(saboteur, every_trip_count) >= 8);
}

TEST_CASE("sim catches the removal of any flag between the cube and vector cores") {
  Saboteur saboteur{GENERATE("a2a3", "a5")};
  const Device device{saboteur};
  const auto mixed = kernel("mixed", mixed_products);
  const Tensor<FP32> in{device, {32, 32}};
  const Tensor<FP32> out{device, {32, 32}};
  CHECK(count_necessary_flags(saboteur, [&] { mixed(device, in, out); }) >= 7);
}

TEST_CASE("sim catches the removal of any flag around a gather, a sort and an extraction") {
  Saboteur saboteur;
  const Device device{saboteur};
  const auto shuffle = kernel("shuffle", [](In<FP32, N, 32> in, Out<FP32, N, 32> out) {
    for (const Index i : range(0, size(N), 32)) {
      const auto x = load<32, 32>(in, {i, 0}, {.fill = 0});
      const auto [values, columns] = row_sort(matmul(x, transpose(x)));
      store(transpose(values + cast<FP32>(columns)), {i, 0}, out);
    }
  });
  const auto every_trip_count = [&] {
    for (Int trips = 0; trips <= 5; ++trips) {
      const Tensor<FP32> in{device, {32 * trips, 32}};
      shuffle(device, in, Tensor<FP32>{device, in.shape()});
    }
  };
  CHECK(count_necessary_flags(saboteur, every_trip_count) >= 8);
}

TEST_CASE("a flag inside a loop does not stand in for one that a zero-trip run needs") {
  Saboteur saboteur;
  const Device device{saboteur};
  const auto divide = kernel("divide", [](In<FP32, 8, 8> xs, In<FP32, 8> ys, Index trips,
                                          InOut<FP32, 8, 8> sums, Out<FP32, 8, 8> out) {
    const auto x = load<8, 8>(xs, {0, 0});
    const auto y = load<8, 1>(ys, {0});
    for ([[maybe_unused]] const Index trip : range(trips))
      store(load<8, 8>(sums, {0, 0}) + x, {0, 0}, sums);
    store(row_expand_div(x, y), {0, 0}, out);
  });
  const Tensor<FP32> out{device, {8, 8}};
  const auto run = [&](Int trips) {
    divide(device, filled<FP32>(device, {8, 8}, 6), filled<FP32>(device, {8}, 3), trips,
           Tensor<FP32>{device, {8, 8}}, out);
  };
  run(0);
  CHECK(is_equal(out, 2));
  count_necessary_flags(saboteur, [&] {
    for (Int trips = 0; trips <= 5; ++trips) run(trips);
  });

  // Each trip waits for a later load, and so for x and y as well.
  saboteur.damage = [](Stream& stream) {
    std::erase_if(stream.body, [](const Instruction& instruction) {
      return instruction.flag.from == jit::sim::Pipe::MTE2 &&
             instruction.flag.to == jit::sim::Pipe::V;
    });
  };
  CHECK_NOTHROW(run(2));
  CHECK(throws([&] { run(0); }, {"hazard", "V reads", "MTE2 writes", "row_expand_div"}));
}

TEST_CASE("a kernel stays synchronised when the flag ids run out") {
  Saboteur saboteur;
  saboteur.machine.flag_ids = GENERATE(1, 2);
  const Device device{saboteur};
  const auto in = filled<FP32>(device, {320, 64}, 0);
  const Tensor<FP32> out{device, in.shape()};
  saboteur.damage = [&](Stream& stream) {
    jit::sim::for_each_instruction(stream.body, [&](const Instruction& instruction) {
      REQUIRE(instruction.flag.id < saboteur.machine.flag_ids);
    });
  };
  kernel("add", add_in_steps)(device, in, in, out);
  CHECK(is_equal(out, 1));
}

TEST_CASE("sim reports unwritten, stray and misaligned bytes, and unpaired flags") {
  Saboteur saboteur;
  const Device device{saboteur};
  const std::string kernel_line = line(2);
  const auto negate =
      kernel("negate", [](InOut<FP32, 64> x) { store(-load<1, 64>(x, {0}), {0}, x); });
  const auto reports = [&](const Damage& damage, const Words& words) {
    saboteur.damage = damage;
    return throws([&] { negate(device, Tensor<FP32>{device, {64}}); }, words);
  };
  const auto without = [](Opcode opcode) -> Damage {
    return [=](Stream& stream) {
      stream.body.erase(std::ranges::find(stream.body, opcode, &Instruction::opcode));
    };
  };
  const auto load_at = [](Int address) -> Damage {
    return [=](Stream& stream) {
      std::ranges::find(stream.body, Opcode::Load, &Instruction::opcode)->outputs[0].address =
          address;
    };
  };
  CHECK(reports(without(Opcode::Load), {"byte 0 of Vec", "nothing has written", kernel_line}));
  CHECK(reports(load_at(32), {"byte 0 of Vec", "nothing has written"}));
  CHECK(reports(load_at(16), {"misaligned", "16", "multiple of 32", kernel_line}));
  CHECK(reports(load_at(188416 - 224), {"out of range", "188448", "188416", kernel_line}));
  CHECK(reports(without(Opcode::SetFlag), {"deadlock", "MTE2 to V"}));
  CHECK(reports(without(Opcode::WaitFlag), {"hazard", "bytes 0 to 256 of Vec"}));
}

}  // namespace
}  // namespace pto::test
