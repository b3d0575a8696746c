#include "backends/sim/sim.hpp"

#include <bit>
#include <filesystem>
#include <mutex>

#include "backends/sim/lower/lower.hpp"
#include "backends/sim/profile/recorder.hpp"
#include "backends/sim/run/core.hpp"
#include "backends/sim/timing/replay.hpp"

namespace pto::jit::sim {
namespace {

/// A short extent gets a chunk of about its own size, and all the long ones share their code.
std::int64_t size_class(std::int64_t size) {
  constexpr std::uint64_t kSmallestClass = 64;
  // An axis that is only there for the rank, such as a batch of one.
  if (size <= 1) return 2;
  if (size > kLongestChunk) return Facts{}.high;
  return static_cast<std::int64_t>(
      std::max(std::bit_ceil(static_cast<std::uint64_t>(size)), kSmallestClass));
}

void note_workspace(Notes& notes, const Stream& stream, const Block& block) {
  for (const Instruction& instruction : block) {
    if (instruction.opcode == Opcode::Store && stream.is_scratch(instruction.tensor))
      notes.push_back({instruction.site,
                       fmt::format("{} passes a tile through DDR.", instruction.site.operation),
                       "use a tile that fits Vec whole, or load just the part or the order that "
                       "you want from its tensor."});
    for (const Block& inner : instruction.blocks) note_workspace(notes, stream, inner);
  }
}

class SimExecutable final : public Executable {
 public:
  SimExecutable(Stream stream, const Machine& machine)
      : stream_(std::make_shared<const Stream>(std::move(stream))),
        essentials_(*stream_),
        machine_(machine) {}

  void launch(const std::int64_t* words, const Queue& /*queue*/) override {
    Recorder* recorder = Recorder::current();
    if (recorder == nullptr) return execute(*stream_, machine_, words);

    Backlog* backlog = recorder->backlog();
    const bool is_put_off =
        backlog != nullptr && backlog->put_off(stream_, essentials_, machine_, words);
    Journal journal{*stream_, machine_, words};
    execute(*stream_, machine_, words, {&journal, is_put_off ? &essentials_ : nullptr});
    recorder->add(*stream_, machine_, replay(journal, machine_, recorder->keeps_events()));
  }

 private:
  std::shared_ptr<const Stream> stream_;
  Essentials essentials_;
  const Machine& machine_;
};

class SimBackend final : public Backend {
 public:
  explicit SimBackend(std::string_view machine)
      : name_(fmt::format("sim:{}", machine)), machine_(load_machine(machine)) {}

  [[nodiscard]] std::string name() const override { return name_; }
  [[nodiscard]] std::string description() const override {
    return fmt::format("{}, {} cube and {} vector cores, simulated", machine_.description,
                       machine_.cube_cores, machine_.vector_cores);
  }
  [[nodiscard]] std::string identity() const override { return machine_.identity; }
  [[nodiscard]] Device::Traits traits() const override {
    return {Device::Traits::Kind::npu, static_cast<int>(machine_.vector_cores),
            machine_.buffers[Space::Vec].bytes, machine_.buffers[Space::Acc].bytes};
  }
  [[nodiscard]] Sensitivity sensitivity() const override { return {&size_class}; }
  [[nodiscard]] Striping striping() const override {
    return {.most_stripes = machine_.vector_cores,
            .worthwhile_iterations = 4,
            .depths = kModestDepths,
            .streams = kModestStreams};
  }

  std::unique_ptr<Executable> compile(const Program& program,
                                      const KernelOptions& options) override {
    return std::make_unique<SimExecutable>(sim::compile(program, machine_, options), machine_);
  }

  GeneratedSource generate(const Program& program, const KernelOptions& options,
                           const Observer& observer) override {
    return {listing(sim::compile(program, machine_, options, observer)), ".stream"};
  }

  Notes explain(const Program& program, const KernelOptions& options) override {
    const Stream stream = sim::compile(program, machine_, options);
    Notes notes = {
        {{},
         fmt::format("The {} cores share the grid. sim::profile gives the time of each line.",
                     stream.uses_cube ? "cube" : "vector")}};
    note_idle_options(notes, options, {.double_buffering = options.double_buffering});
    note_workspace(notes, stream, stream.body);
    return notes;
  }

  std::shared_ptr<void> allocate(std::size_t bytes) override {
    return note_allocation(Backend::allocate(bytes), bytes);
  }
  std::shared_ptr<void> borrow(std::size_t bytes, const Queue& queue) override {
    return note_allocation(Backend::borrow(bytes, queue), bytes);
  }

  /// The modelled time, not the simulator's own.
  double seconds_of(const std::function<void()>& launch, void* /*stream*/) override {
    return pto::sim::profile(launch, {.timing_only = true}).seconds;
  }

 private:
  std::string name_;
  Machine machine_;
};

}  // namespace

Backend& backend(std::string_view machine) {
  static std::mutex mutex;
  static std::map<std::string, SimBackend> loaded;
  // The same relative path is another file in another folder.
  std::error_code no_such_file;
  const std::filesystem::path file = std::filesystem::canonical(machine, no_such_file);
  const std::scoped_lock lock{mutex};
  return loaded.try_emplace(no_such_file ? std::string{machine} : file.string(), machine)
      .first->second;
}

}  // namespace pto::jit::sim
