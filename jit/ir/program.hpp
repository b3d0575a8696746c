// The IR: a tree of regions holding nodes in SSA form. Passes never edit a program; they build
// the next one.
//
// Operands, by the stage that introduces the operation:
//
//   Every stage
//     element-wise       as in the table; Select (mask, a, b), Cast and Bitcast (x). A Bitcast
//                        between sizes keeps the low bits, or extends them with zeros.
//     Mask               (window, fill, x)
//     Broadcast, Reduce  (x), along `axis`. A Reduce may also name the author's scratch.
//     MatMul             (a, b, start): start + a * b. Once lowered, a and b are zero past the
//                        valid inner extent.
//     Formal             (): argument number `index` of a Scan's combiner, and zero elsewhere
//     Scan               (count, tiles..., results...), along `axis`: result number `index`. The
//                        results are element-wise functions of Formals; scan.hpp has the details.
//     Sort               (x, count): in descending order, the first of each row's first `count`
//                        elements; or, if `index` is 1, their columns. The rest is undefined.
//     Place, Move        (x): x is made in, or copied to, the buffer `memory`
//     Check              (condition, values shown in `text`...)
//     Grid               (start, stop, step) per axis; the region takes a Counter per axis
//     For                (start, stop, step, initial values...); a Counter, then a Carried each
//     If                 (condition); two regions
//     Get, Set           () and (x), on variable `index`; only before and after SSA form
//   Recorded: jit/derivatives removes these before anything else sees the program
//     Jvp                (inputs..., tangents...). Its region takes a Carried for each input, and
//                        yields `index` outputs twice. The second results are their tangents.
//     Vjp                (inputs...). Its region likewise yields `index` outputs, their cotangents,
//                        and its own parameters, for which the results are the gradients. In both,
//                        any further yields are variables that the region assigns.
//     WithJvp            (y, inputs...): y. Its region takes the inputs' tangents, and yields y's.
//     Frozen             (x): x, with no derivative
//   Traced: every tile has an implicit valid region
//     LoadTile           (offsets..., row limit, column limit, [fill])
//     StoreTile          (offsets..., row limit, column limit, x)
//     AtomicTile         the same, by `combiner`. In all three, an offset along
//                        an axis in `indexed_axes` is a tile that broadcasts to the access, and an
//                        element that it puts outside the tensor is skipped.
//     GridReduce         as StoreTile, of the total by `combiner` of every x in the launch
//     Deposit            as AtomicTile, into a tensor that `is_sum`. jit/stages chooses how.
//     Contend            (offsets..., row limit, column limit, x, dx): where x turns out to be the
//                        extreme by `combiner` that the launch leaves in tensor `target`, tensor
//                        `index` gets the mean of such dx. If it `adds`, the old elements contend
//                        too.
//     FetchAdd           (offsets..., x): an atomic addition that gives the old element
//     Read, Write        (offsets..., [fallback]) and (offsets..., x)
//     FillPad            (x, fill); Item, Transpose and PrintTile (x)
//     ValidExtent        (x): along `axis`, or kUnbounded
//     SetValid           (x, rows, columns): x with those valid extents, whatever they expose
//     ArgExtreme         (x, count), along `axis`: the position of the first extreme by `combiner`
//                        among the first `count` elements, or of the first NaN; -1 among none
//     Gather             (window, x, offset, row stride, column stride): as a Load from x, laid out
//                        row by row, with a fill of zero. It must stay inside x.
//     Scatter            (window, x, offset, row stride, column stride, target): target after such
//                        a Store to it, which skips negative offsets, and `adds` or overwrites.
//                        Of the elements that a traced store puts in one place, the last stays.
//   Lowered: regions are explicit; access.hpp names these operands
//     Load, Store, Atomic (window, fill or x, offset, row stride, column stride). The
//                        offset may be a tile that broadcasts to the access; elements whose offset
//                        is kNowhere are then outside the window, and those that meet are stored in
//                        any order. A scalar Atomic that `fetches` gives the old element, but only
//                        to the thread that stores scalars.
//     SortRows           (as Load, count): sorts what that Load would give, as Sort does. The
//                        scratch tensors from `target` on take the values and the columns.
//     Panel              (x): a factor of a MatMul, whose sum runs along `axis`. It is kept in
//                        whatever form the target's matrix unit reads, and has no other use.
//     LoadPanel          (as Load): a Panel straight from a tensor that nothing writes. Its fill is
//                        zero, and either of its strides may be the unit one.
//     Scratch            (): stands for the author's scratch tile in `memory`, from here on
//     RunningMax         (x): per element, the maximum of its row so far, with 0 for -inf
//     Peak               (running maximum): its final value
//     ScaledSum          (terms, running maximum, rate): a row sum that is multiplied by
//                        exp(rate * (old - new)) whenever the maximum grows
//     Print              ([scalar]), after `text`
//   Planned: tiles exist only inside sweeps
//     Sweep              one region, run once per element of `type.shape`. Reductions in it write
//                        variable `index`.
//     Accumulate         (a, b): adds a * b to variable `index`, or `overwrites` it. A factor is a
//                        LoadPanel, or the Get of a variable that one sweep sets for it.
//     ReadPanel          (LoadPanel): its elements, for a sweep
//     Prefetch           (offset, [row stride]): those elements of tensor `index` will be needed
//     soon Barrier            orders the memory accesses of the threads that share a grid iteration
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "jit/ir/number.hpp"
#include "jit/ir/signature.hpp"

namespace pto::jit {

struct Node;
using Value = const Node*;

struct Region {
  std::vector<Value> parameters;
  std::vector<Value> nodes;
  std::vector<Value> yields;
};

/// What is known of the elements that a Gather takes. The less, the slower its transpose.
enum class Picks : std::uint8_t {
  Anywhere,
  InRow,      ///< Each row takes from its own.
  Distinct,   ///< None twice, from a scalar offset that is not negative.
  Rectangle,  ///< A rectangle of the source, as it lies.
};

struct Attributes {
  int index = 0;  ///< A tensor, variable or launch word; the position of a Carried or Result.
  Axis axis = Axis::Cols;
  Op combiner = Op::Add;
  bool may_flush = false;               ///< ExpDiff may return zero for a subnormal.
  bool decays = false;                  ///< The operand of an ExpDiff is never positive.
  PerAxis<int> tensor_axes = {-1, -1};  ///< What each tile axis runs along; -1 for nothing.
  Number constant = {};
  std::string text = {};
  MemorySpace memory = MemorySpace::Vec;
  bool overwrites = false;
  std::uint8_t indexed_axes = 0;  ///< A bit for each axis of the tensor.
  /// Per axis of the tensor, the distance between neighbouring elements of the tile.
  std::array<std::int32_t, detail::kMaxRank> steps = {1, 1, 1, 1, 1};

  bool reversed = false;  ///< A Scan runs from the end.
  bool fetches = false;
  int target = 0;
  detail::Tie tie = detail::Tie::Shared;
  Picks picks = Picks::Anywhere;
  bool adds = false;
  bool is_fallback = false;  ///< An If that hardly ever does more than pass a value on.
  bool clips = false;  ///< A traced store may start before its tensor, as a load with a fill may.
  /// Along this axis of a lowered MatMul or a LoadPanel, what is past the factor's window reaches
  /// only results that are not valid.
  PerAxis<bool> may_overrun = {false, false};
  bool transposes_right = false;  ///< An Accumulate takes the transpose of its right operand.

  [[nodiscard]] bool is_indexed(int tensor_axis) const {
    return (indexed_axes >> tensor_axis & 1) != 0;
  }

  friend auto operator<=>(const Attributes&, const Attributes&) = default;
};

/// What is known of every element of an integer value.
struct Facts {
  std::int64_t low = std::numeric_limits<std::int64_t>::min();
  std::int64_t high = std::numeric_limits<std::int64_t>::max();
  int zero_bits = 0;  ///< It is a multiple of two to this power.
};

struct Node {
  Op op = Op::Constant;
  Type type = {};  ///< Of the result; for a store, of what it stores.
  std::vector<Value> operands = {};
  Attributes attributes = {};
  Site site = {};
  std::vector<Region> regions = {};
  std::vector<Value> results = {};

  // Filled in by the builder.
  std::uint32_t id = 0;
  int depth = 0;  ///< How many regions enclose it.
  Facts facts = {};
  bool is_derived = false;  ///< A derivative's rule wrote it, so its arithmetic may be regrouped.

  [[nodiscard]] DType dtype() const { return type.dtype; }
  [[nodiscard]] const Shape& shape() const { return type.shape; }
  [[nodiscard]] bool is_scalar() const { return jit::is_scalar(type.shape); }
  [[nodiscard]] int index() const { return attributes.index; }
};

/// A class of launches knows how tensors and strides are aligned, up to this.
inline constexpr int kAlignedBytes = 16;

/// A parameter, or scratch memory private to a grid iteration.
struct TensorInfo {
  DType dtype = DType::FP32;
  bool written = false;
  int alignment = 0;  ///< It starts on a multiple of this many bytes; 0 if that is not known.
  Shape scratch_shape = {};
  /// If not negative, lines are read along this axis, and a copy would suit them better.
  int line_axis = -1;
  /// Such an input has lines enough to fill a GPU, and no output overlaps it.
  bool may_stay = false;
  /// As `line_axis`, for an output whose lines are stored along this axis.
  int stored_line_axis = -1;
  /// A launch overwrites all of it, with the sum of its Deposits.
  bool is_sum = false;
  /// The lines of `line_axis` are read by a matrix unit.
  bool is_factor = false;
};

/// What a program's nodes refer to by index.
struct Declarations {
  std::shared_ptr<const Signature> signature;
  std::vector<Facts> words;
  std::vector<TensorInfo> tensors;  ///< One per parameter, then the scratch tensors.
  std::vector<Type> variables;
  /// Sweeps compute a tile where it is used. A target that runs it where it stands clears this.
  bool hoists_tiles = true;
  /// The compiler has chosen the grid, and made it large enough to keep the device busy.
  bool fills_device = false;
  /// The compiler has cut a loop into shares of one length, though its bounds do not show that.
  bool has_even_shares = false;

  [[nodiscard]] bool is_scratch(int tensor) const {
    return tensor >= std::ssize(signature->parameters);
  }
  /// Of the parameter that a traced access is to.
  [[nodiscard]] int rank_of(const Node* access) const {
    return signature->parameters[access->index()].rank();
  }

  /// The most that `size` can be in this specialisation.
  [[nodiscard]] std::int64_t capacity(Size size) const {
    return size.is_named() ? words[size.dim].high : size.number;
  }
};

/// The most elements that a tile of `shape` can have; saturates.
std::int64_t element_capacity(const Declarations& program, const Shape& shape);

struct Program : Declarations {
  Region body;
  std::unique_ptr<std::deque<Node>> nodes = std::make_unique<std::deque<Node>>();

  explicit Program(Declarations declarations) : Declarations(std::move(declarations)) {}
};

/// Start, stop and step. The initial values of a For follow them.
inline constexpr int kBoundsPerAxis = 3;

/// A side table with an entry for every node of a program.
template <class T>
class NodeMap {
 public:
  explicit NodeMap(const Program& program, const T& initial = {})
      : entries_(program.nodes->size(), Entry{initial}) {}

  T& operator[](Value node) { return entries_[node->id].value; }
  const T& operator[](Value node) const { return entries_[node->id].value; }

 private:
  struct Entry {
    T value;
  };
  std::vector<Entry> entries_;
};

/// Visits every node in program order, a node before those in its regions.
template <class Visit>
void walk(const Region& region, const Visit& visit) {
  for (const Value node : region.nodes) {
    visit(node);
    for (const Region& inner : node->regions) walk(inner, visit);
  }
}

/// Visits `node` and everything inside it.
template <class Visit>
void walk(Value node, const Visit& visit) {
  visit(node);
  for (const Region& inner : node->regions) walk(inner, visit);
}

template <class Visit>
void for_each_region(const Program& program, const Visit& visit) {
  visit(program.body);
  walk(program.body, [&](Value node) {
    for (const Region& inner : node->regions) visit(inner);
  });
}

constexpr bool is_elementwise(Op op) { return op <= Op::Bitcast; }
constexpr bool is_placement(Op op) { return op == Op::Place || op == Op::Move; }
constexpr bool is_derivative(Op op) { return op == Op::Jvp || op == Op::Vjp; }

constexpr bool is_reduction(Op op) {
  return op == Op::Reduce || op == Op::Peak || op == Op::ScaledSum;
}

/// Whether the result depends on the operands alone and nothing else happens.
constexpr bool is_pure(Op op) {
  return is_elementwise(op) || op == Op::Constant || op == Op::Argument || op == Op::Iota ||
         op == Op::Broadcast || op == Op::Mask || op == Op::RunningMax || op == Op::MatMul ||
         op == Op::Panel || op == Op::Formal || is_placement(op);
}

constexpr bool writes_variable(Op op) { return op == Op::Set || op == Op::Accumulate; }

constexpr bool writes_tensor(Op op) {
  return op == Op::StoreTile || op == Op::AtomicTile || op == Op::Write || op == Op::Store ||
         op == Op::Atomic || op == Op::GridReduce || op == Op::FetchAdd || op == Op::Deposit ||
         op == Op::Contend;
}

constexpr bool reads_tensor(Op op) {
  return op == Op::LoadTile || op == Op::Read || op == Op::Load || op == Op::LoadPanel;
}

/// Whether the node matters even if nothing uses it.
constexpr bool has_effect(Op op) {
  return writes_tensor(op) || op == Op::Check || op == Op::Print || op == Op::PrintTile ||
         writes_variable(op) || op == Op::Prefetch || op == Op::Barrier || op == Op::SortRows;
}
inline bool has_result(Value node) {
  return node->regions.empty() &&
         (!has_effect(node->op) || node->op == Op::FetchAdd || node->attributes.fetches);
}

/// The node itself, or the results of a loop or branch.
inline std::vector<Value> values_of(Value node) {
  return node->regions.empty() ? std::vector{node} : node->results;
}

/// How a reduction or a running maximum merges two partial results.
inline Op combiner_of(Value node) {
  return node->op == Op::RunningMax ? Op::Max : node->attributes.combiner;
}

/// Whether every bit of every element is zero.
inline bool is_zero(Value value) {
  if (value->op == Op::Broadcast || value->op == Op::Place) return is_zero(value->operands[0]);
  return value->op == Op::Constant && value->attributes.constant == Number{};
}

/// Whether an integer Div or Rem is sure to have no negative operand, and no divisor of zero.
inline bool divides_unsigned(Value node) {
  return node->operands[0]->facts.low >= 0 && node->operands[1]->facts.low > 0;
}

inline bool is_constant(Value value, std::int64_t integer) {
  return value->op == Op::Constant && !is_float(value->dtype()) &&
         value->attributes.constant.integer() == integer;
}

/// How many operands and yields name each node.
NodeMap<int> count_uses(const Program& program);
/// The nodes of one kind, in program order.
std::vector<Value> find_all(const Region& region, Op op);
inline bool contains(const Region& region, Op op) { return !find_all(region, op).empty(); }
inline bool prints(const Program& program) { return contains(program.body, Op::Print); }
/// How many iterations may run at once. Null if there is no grid, or if the kernel prints: its
/// lines must come out in order.
Value parallel_iterations(const Program& planned);

}  // namespace pto::jit
