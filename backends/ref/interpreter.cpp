#include "backends/ref/interpreter.hpp"

#include <algorithm>
#include <new>

#include "backends/ref/memory.hpp"
#include "backends/ref/order.hpp"

namespace pto::jit::ref {
namespace {

__extension__ using Wide = __int128;

class Interpreter {
 public:
  Interpreter(const Program& program, const std::int64_t* words)
      : program_(program), words_(words), memory_(program, words), values_(program) {}

  /// Returns the region's yields.
  std::vector<Tile> run(const Region& region) {
    for (const Value node : region.nodes) {
      try {
        if (node->regions.empty())
          values_[node] = evaluate(node);
        else
          run_control(node);
      } catch (const Violation& violation) {
        fail(program_.signature->kernel, node->site, "{}", violation.text);
      } catch (const std::bad_alloc&) {
        fail(program_.signature->kernel, node->site, "the reference interpreter ran out of memory");
      }
    }
    return copies_of(region.yields);
  }

 private:
  [[nodiscard]] std::vector<Tile> copies_of(std::span<const Value> nodes) const {
    std::vector<Tile> tiles;
    for (const Value node : nodes) tiles.push_back(values_[node]);
    return tiles;
  }

  void assign(std::span<const Value> nodes, std::vector<Tile> tiles) {
    for (std::size_t k = 0; k < nodes.size(); ++k) values_[nodes[k]] = std::move(tiles[k]);
  }

  Tile evaluate(Value node) {
    const Counts size = {value_of(node->shape().rows, words_),
                         value_of(node->shape().cols, words_)};
    std::vector<const Tile*> in;
    in.reserve(node->operands.size());
    for (const Value operand : node->operands) in.push_back(&values_[operand]);
    if (is_elementwise(node->op)) return elementwise(node, size, in);

    switch (node->op) {
      case Op::Constant: return Tile{node->attributes.constant};
      case Op::Argument: return Tile{load_element(node->dtype(), &words_[node->index()])};
      case Op::Iota: return iota(node->attributes.axis, size);
      case Op::Broadcast: return broadcast(*in[0], node->attributes.axis, size);
      case Op::Reduce: return reduce(node, *in[0]);
      case Op::Formal: return Tile{Number{}};
      case Op::Scan: return scan(node, values_);
      case Op::Sort: return sort(node, size, *in[0], in[1]->integer());
      case Op::ArgExtreme: return arg_extreme(node, size, *in[0], in[1]->integer());
      case Op::FetchAdd: return memory_.fetch_add(node, in);
      case Op::MatMul: return matmul(node, *in[0], *in[1], *in[2]);
      case Op::Place:
      case Op::Move: return *in[0];
      case Op::FillPad: return fillpad(*in[0], in[1]->elements[0]);
      case Op::Transpose: return transpose(*in[0]);
      case Op::Mask: return mask(in);
      case Op::Gather: return gather(size, in);
      case Op::Scatter: return scatter(node, in);
      case Op::ValidExtent: return Tile{Number::from_integer(in[0]->valid[node->attributes.axis])};
      case Op::SetValid: return with_valid(*in[0], {in[1]->integer(), in[2]->integer()});
      case Op::Item: return item(*in[0]);
      case Op::LoadTile: return memory_.load(node, size, in);
      case Op::Read: return memory_.read(node, in);
      case Op::StoreTile:
      case Op::AtomicTile: memory_.store(node, in); return {};
      case Op::Write: memory_.write(node, in); return {};
      case Op::PrintTile: print(node->attributes.text, node->operands[0], *in[0]); return {};
      case Op::Check: check(node, in); return {};
      default: internal_error(fmt::format("{} in a traced program", info(node->op).name));
    }
  }

  static Tile with_valid(Tile tile, const Counts& valid) {
    tile.valid = valid;
    return tile;
  }

  static void check(Value node, std::span<const Tile* const> operands) {
    if (operands[0]->integer() != 0) return;
    std::vector<std::int64_t> shown;
    for (const Tile* value : operands.subspan(1)) shown.push_back(value->integer());
    throw Violation{fill_in(node->attributes.text, shown)};
  }

  void run_control(Value node) {
    const Region& body = node->regions[0];
    if (node->op == Op::If) {
      assign(node->results, run(node->regions[values_[node->operands[0]].integer() != 0 ? 0 : 1]));
    } else if (node->op == Op::Grid) {
      const std::int64_t iterations = count_iterations(body);
      if (iterations == kTooManyIterations && body.parameters.size() > 1)
        throw Violation{kGridTooLarge};
      std::int64_t iteration = 0;
      if (iterations > 0) run_grid(body, 0, iteration);
    } else {
      std::vector<Tile> carried = copies_of(std::span{node->operands}.subspan(kBoundsPerAxis));
      count(body.parameters[0], [&] {
        assign(std::span{body.parameters}.subspan(1), std::move(carried));
        carried = run(body);
      });
      assign(node->results, std::move(carried));
    }
  }

  /// At most kTooManyIterations.
  [[nodiscard]] std::int64_t count_iterations(const Region& grid) const {
    std::int64_t total = 1;
    for (const Value counter : grid.parameters) {
      const auto bound = [&](int k) -> Wide { return values_[counter->operands[k]].integer(); };
      const Wide trips = (bound(1) - bound(0) + bound(2) - (bound(2) > 0 ? 1 : -1)) / bound(2);
      total =
          capped_product(total, std::clamp<Wide>(trips, 0, kTooManyIterations), kTooManyIterations);
    }
    return total;
  }

  void run_grid(const Region& body, std::size_t axis, std::int64_t& iteration) {
    if (axis < body.parameters.size()) {
      count(body.parameters[axis], [&] { run_grid(body, axis + 1, iteration); });
    } else {
      memory_.enter_iteration(iteration++);
      run(body);
    }
  }

  template <class Body>
  void count(Value counter, const Body& body) {
    const std::int64_t stop = values_[counter->operands[1]].integer();
    const std::int64_t step = values_[counter->operands[2]].integer();
    for (std::int64_t index = values_[counter->operands[0]].integer();
         step > 0 ? index < stop : index > stop;) {
      values_[counter] = Tile{Number::from_integer(index)};
      body();
      if (__builtin_add_overflow(index, step, &index)) break;
    }
  }

  const Program& program_;
  const std::int64_t* words_;
  Memory memory_;
  NodeMap<Tile> values_;
};

}  // namespace

void interpret(const Program& program, const std::int64_t* words) {
  Interpreter{program, words}.run(program.body);
}

}  // namespace pto::jit::ref
