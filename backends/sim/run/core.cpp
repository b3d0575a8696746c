// One core: its registers, buffers and workspace, and the meaning of each opcode. Instructions take
// effect in the order of the stream, which the hazard check shows to be as good as any other.
#include "backends/sim/run/core.hpp"

#include <algorithm>
#include <cstdio>
#include <new>

#include "backends/sim/run/buffers.hpp"
#include "backends/sim/run/compute.hpp"
#include "backends/sim/run/hazards.hpp"
#include "backends/sim/run/rearrange.hpp"
#include "backends/sim/run/violation.hpp"
#include "jit/ir/access.hpp"
#include "jit/ir/faults.hpp"

namespace pto::jit::sim {
namespace {

/// Copies the window of `source`, and fills the four strips around it.
void pad(const View& result, const Rectangle& window, const View& fill, const View& source) {
  copy(window.of(result), window.of(source));
  View rest = result;
  for (const Axis axis : kAxes) {
    const std::int64_t end = window.first[axis] + window.size[axis];
    copy(rest.slice(axis, 0, window.first[axis]), fill);
    copy(rest.slice(axis, end, rest.size[axis] - end), fill);
    rest = rest.slice(axis, window.first[axis], window.size[axis]);
  }
}

void write(const Instruction& instruction, const View& touched, const View& tile) {
  if (instruction.opcode == Opcode::Store)
    copy(touched, tile);
  else
    elementwise(instruction.op, touched, std::array{touched, tile});
}

void print(const std::string& text, Views number) {
  std::string line = text;
  for (const View& view : number)
    line += is_float(view.dtype) ? fmt::format("{:.7g}", view.number().real())
                                 : fmt::format("{}", view.integer());
  std::fwrite(line.data(), 1, line.size(), stdout);
  if (line.ends_with('\n')) std::fflush(stdout);
}

class Core {
 public:
  Core(const Stream& stream, const Machine& machine, const std::int64_t* words, int index,
       const RunOptions& options)
      : stream_(stream),
        words_(words),
        essentials_(options.only),
        journal_(options.journal),
        index_(index),
        count_(stream.uses_cube ? machine.cube_cores : machine.vector_cores),
        registers_(stream.register_count),
        workspace_(stream.tensors.size()),
        buffers_(stream, machine) {}

  /// Returns how many cores have work.
  std::int64_t run() {
    try {
      if (journal_ != nullptr) journal_->start_core();
      run(stream_.body);
      hazards_.finish();
    } catch (const Violation& violation) {
      fail(stream_.signature->kernel, site_, "{}", violation.text);
    } catch (const std::bad_alloc&) {
      fail(stream_.signature->kernel, site_, "the simulator ran out of memory");
    }
    return read(stream_.busy_cores).integer();
  }

 private:
  void run(const Block& block) {
    for (const Instruction& instruction : block) {
      site_ = instruction.site;
      switch (instruction.opcode) {
        case Opcode::Reserve: break;
        case Opcode::Loop: run_loop(instruction); break;
        case Opcode::Branch:
          record(instruction);
          run(instruction.blocks[read(instruction.inputs[0]).integer() != 0 ? 0 : 1]);
          break;
        case Opcode::SetFlag:
          hazards_.set(instruction.flag);
          record(instruction);
          break;
        case Opcode::WaitFlag:
          hazards_.wait(instruction.flag);
          record(instruction);
          break;
        default: run_work(instruction);
      }
    }
  }

  /// The counter is left at the first value that did not run.
  void run_loop(const Instruction& loop) {
    std::int64_t& counter = registers_[loop.outputs[0].id];
    const std::int64_t stop = read(loop.inputs[1]).integer();
    const std::int64_t step = read(loop.inputs[2]).integer();
    for (counter = read(loop.inputs[0]).integer(); counter < stop; counter += step) {
      record(loop);
      run(loop.blocks[0]);
    }
  }

  void record(const Instruction& instruction, std::int64_t depth = 0) {
    if (journal_ != nullptr) journal_->add(instruction, depth);
  }

  void run_work(const Instruction& instruction) {
    const bool computes = essentials_ == nullptr || essentials_->includes(instruction);
    in_.clear();
    out_.clear();
    for (const Operand& input : instruction.inputs)
      in_.push_back(computes || affects_timing(instruction, in_.size()) ? read(input) : View{});
    if (computes)
      for (const Operand& output : instruction.outputs)
        out_.push_back(output.is_tile() ? buffers_.write(output) : read(output));
    hazards_.access(instruction);
    if (instruction.tensor >= 0)
      transfer(instruction, in_, out_, computes);
    else if (computes)
      perform(instruction, in_, out_);
    record(instruction, instruction.opcode == Opcode::MatMul ? in_[kDepth].integer() : 0);
  }

  void perform(const Instruction& instruction, Views in, Views out) {
    switch (instruction.opcode) {
      case Opcode::Elementwise: elementwise(instruction.op, out[0], in); break;
      case Opcode::Iota: iota(instruction.axis, out[0]); break;
      case Opcode::Pad: pad(out[0], Rectangle{in}, in[kPayload], in.back()); break;
      case Opcode::Reduce:
        reduce(instruction.op, instruction.axis, out[0], in[0],
               out.size() > 1 ? out[1] : latches_for(in[0]));
        break;
      case Opcode::MatMul:
        copy(out[0], in[0]);
        multiply(out[0], in[1], in[2], in[kDepth].integer());
        break;
      case Opcode::Gather: gather(out[0], in); break;
      case Opcode::Scatter: scatter(out[0], in); break;
      case Opcode::Sort: sort_runs(out[0], in[0], in[1].integer(), in[2].integer()); break;
      case Opcode::Unzip: unzip(out[0], out[1], in[0]); break;
      case Opcode::Check:
        if (in[0].integer() == 0) throw failed_check(instruction.text, in.subspan(1));
        break;
      case Opcode::Print:
        if (in[0].integer() == 0) print(instruction.text, in.subspan(1));
        break;
      default: copy(out[0], in[0]);
    }
  }

  /// Without `moves_data` it only tells the journal what it would touch.
  void transfer(const Instruction& instruction, Views in, Views out, bool moves_data) {
    const Rectangle window{in};
    if (instruction.inputs[kOffset].is_tile() || in[kOffset].integer() == kNowhere)
      return transfer_indexed(instruction, in, out, moves_data);
    const View tensor = tensor_at(instruction.tensor, in[kOffset].integer(), in.last(2));
    touch(instruction, window.of(tensor));
    if (!moves_data) return;
    if (instruction.opcode == Opcode::Load)
      pad(out[0], window, in[kPayload], tensor);
    else
      write(instruction, window.of(tensor), window.of(in[kPayload]));
  }

  /// One transfer for each offset: of an element, or of the row that shares it.
  void transfer_indexed(const Instruction& instruction, Views in, Views out, bool moves_data) {
    const Rectangle window{in};
    const View& offsets = in[kOffset];
    const bool loads = instruction.opcode == Opcode::Load;
    if (loads && moves_data) copy(out[0], in[kPayload]);
    const Counts piece = {1, offsets.step.cols == 0 ? window.size.cols : 1};
    for (std::int64_t row = 0; row < window.size.rows; ++row) {
      for (std::int64_t col = 0; col < window.size.cols; col += piece.cols) {
        const Counts first = {window.first.rows + row, window.first.cols + col};
        const std::int64_t offset = offsets.part(first, piece).integer();
        if (offset == kNowhere) continue;
        const View touched = tensor_at(instruction.tensor, offset, in.last(2)).part(first, piece);
        touch(instruction, touched);
        if (!moves_data) continue;
        if (loads)
          copy(out[0].part(first, piece), touched);
        else
          write(instruction, touched, in[kPayload].part(first, piece));
      }
    }
  }

  void touch(const Instruction& instruction, const View& touched) {
    if (journal_ == nullptr || instruction.pipe == Pipe::S) return;
    const int tensor = instruction.tensor;
    journal_->touch(tensor, reinterpret_cast<std::uint64_t>(touched.data) - start_of(tensor),
                    touched.size, touched.step, bytes_of(touched.dtype));
  }

  static Violation failed_check(const std::string& text, Views shown) {
    std::vector<std::int64_t> values;
    for (const View& view : shown) values.push_back(view.integer());
    return {fill_in(text, values)};
  }

  View read(const Operand& operand) {
    const std::int64_t* word = &operand.id;
    switch (operand.kind) {
      case Operand::Kind::Tile: return buffers_.read(operand);
      case Operand::Kind::Register: word = &registers_[operand.id]; break;
      case Operand::Kind::LaunchWord: word = &words_[operand.id]; break;
      case Operand::Kind::CoreIndex: word = &index_; break;
      case Operand::Kind::CoreCount: word = &count_; break;
      case Operand::Kind::Immediate: break;
    }
    // Of these, only a register is ever an output.
    return {reinterpret_cast<std::byte*>(const_cast<std::int64_t*>(word)), operand.dtype};
  }

  std::uint64_t start_of(int tensor) {
    if (!stream_.is_scratch(tensor)) return words_[stream_.signature->parameters[tensor].word];
    const TensorInfo& info = stream_.tensors[tensor];
    const Shape& shape = info.scratch_shape;
    workspace_[tensor].resize(
        capped_product(value_of(shape.rows, words_), value_of(shape.cols, words_)) *
            bytes_of(info.dtype),
        kPoison);
    return reinterpret_cast<std::uint64_t>(workspace_[tensor].data());
  }

  /// The offset and the two strides are in elements.
  View tensor_at(int tensor, std::int64_t offset, Views strides) {
    const TensorInfo& info = stream_.tensors[tensor];
    const std::int64_t bytes = bytes_of(info.dtype);
    // An offset or a stride that leads to no element of the tensor may be anything, and wrap.
    const auto in_bytes = [&](std::uint64_t elements) {
      return static_cast<std::int64_t>(elements * bytes);
    };
    return {reinterpret_cast<std::byte*>(start_of(tensor) + in_bytes(offset)),
            info.dtype,
            {},
            {in_bytes(strides[0].integer()), in_bytes(strides[1].integer())}};
  }

  /// A column reduction has no scratch in a buffer.
  View latches_for(const View& tile) {
    const std::int64_t bytes = bytes_of(tile.dtype);
    latches_.resize(tile.size.rows * tile.size.cols * bytes);
    return {latches_.data(), tile.dtype, tile.size, {tile.size.cols * bytes, bytes}};
  }

  const Stream& stream_;
  const std::int64_t* words_;
  const Essentials* essentials_;
  Journal* journal_;
  std::int64_t index_, count_;
  std::vector<std::int64_t> registers_;
  std::vector<std::vector<std::byte>> workspace_;
  Buffers buffers_;
  HazardCheck hazards_;
  Site site_;
  std::vector<View> in_, out_;
  std::vector<std::byte> latches_;
};

}  // namespace

void execute(const Stream& stream, const Machine& machine, const std::int64_t* words,
             const RunOptions& options) {
  std::int64_t busy_cores = 1;
  for (int core = 0; core < busy_cores; ++core)
    busy_cores = Core{stream, machine, words, core, options}.run();
}

}  // namespace pto::jit::sim
