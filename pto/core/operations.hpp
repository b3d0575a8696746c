// The one description of each element-wise operation, and the codes of all other operations.
#pragma once

#include <cstdint>

#include <pto/core/element.hpp>

// Columns: code, name, operands, accepted elements, result, cost, meaning for floats, meaning for
// integers. A meaning is an expression in a, b and c, evaluated in 64 bits and then rounded or
// wrapped to the element type.
// clang-format off
#define PTO_ELEMENTWISE_OPERATIONS(ROW)                                                             \
  ROW(Neg,     "neg",      1, Numbers, Same,    Cheap,  -a,                  wrapping_sub(0, a))    \
  ROW(Abs,     "abs",      1, Numbers, Same,    Cheap,  std::fabs(a),        wrapping_abs(a))       \
  ROW(Not,     "not",      1, Bools,   Same,    Cheap,  0,                   a == 0)                \
  ROW(Exp,     "exp",      1, Floats,  Same,    Costly, std::exp(a),         0)                     \
  ROW(ExpDiff, "exp_diff", 1, Floats,  Same,    Costly, std::exp(a),         0)                     \
  ROW(Exp2,    "exp2",     1, Floats,  Same,    Costly, std::exp2(a),        0)                     \
  ROW(Expm1,   "expm1",    1, Floats,  Same,    Costly, std::expm1(a),       0)                     \
  ROW(Log,     "log",      1, Floats,  Same,    Costly, std::log(a),         0)                     \
  ROW(Log2,    "log2",     1, Floats,  Same,    Costly, std::log2(a),        0)                     \
  ROW(Sqrt,    "sqrt",     1, Floats,  Same,    Costly, std::sqrt(a),        0)                     \
  ROW(Rsqrt,   "rsqrt",    1, Floats,  Same,    Costly, 1 / std::sqrt(a),    0)                     \
  ROW(Tanh,    "tanh",     1, Floats,  Same,    Costly, std::tanh(a),        0)                     \
  ROW(Sin,     "sin",      1, Floats,  Same,    Costly, std::sin(a),         0)                     \
  ROW(Cos,     "cos",      1, Floats,  Same,    Costly, std::cos(a),         0)                     \
  ROW(Erf,     "erf",      1, Floats,  Same,    Costly, std::erf(a),         0)                     \
  ROW(Erfc,    "erfc",     1, Floats,  Same,    Costly, std::erfc(a),        0)                     \
  ROW(Sigmoid, "sigmoid",  1, Floats,  Same,    Costly, logistic(a),         0)                     \
  ROW(Log1p,   "log1p",    1, Floats,  Same,    Costly, std::log1p(a),       0)                     \
  ROW(Floor,   "floor",    1, Floats,  Same,    Cheap,  std::floor(a),       0)                     \
  ROW(Rint,    "rint",     1, Floats,  Same,    Cheap,  std::nearbyint(a),   0)                     \
  ROW(Add,     "add",      2, Numbers, Same,    Cheap,  a + b,               wrapping_add(a, b))    \
  ROW(Sub,     "sub",      2, Numbers, Same,    Cheap,  a - b,               wrapping_sub(a, b))    \
  ROW(Mul,     "mul",      2, Numbers, Same,    Cheap,  a * b,               wrapping_mul(a, b))    \
  ROW(Div,     "div",      2, Numbers, Same,    Costly, a / b,               total_div(a, b))       \
  ROW(Rem,     "rem",      2, Numbers, Same,    Costly, std::fmod(a, b),     total_rem(a, b))       \
  ROW(Pow,     "pow",      2, Floats,  Same,    Costly, std::pow(a, b),      0)                     \
  ROW(Max,     "maximum",  2, Any,     Same,    Cheap,  ieee_maximum(a, b),  std::max(a, b))        \
  ROW(Min,     "minimum",  2, Any,     Same,    Cheap,  ieee_minimum(a, b),  std::min(a, b))        \
  ROW(And,     "and",      2, Bits,    Same,    Cheap,  0,                   a & b)                 \
  ROW(Or,      "or",       2, Bits,    Same,    Cheap,  0,                   a | b)                 \
  ROW(Xor,     "xor",      2, Bits,    Same,    Cheap,  0,                   a ^ b)                 \
  ROW(Shl,     "shl",      2, Whole,   Same,    Cheap,  0,                   total_shl(a, b))       \
  ROW(Shr,     "shr",      2, Whole,   Same,    Cheap,  0,                   total_shr(a, b))       \
  ROW(Eq,      "eq",       2, Any,     Boolean, Cheap,  a == b,              a == b)                \
  ROW(Ne,      "ne",       2, Any,     Boolean, Cheap,  a != b,              a != b)                \
  ROW(Lt,      "lt",       2, Numbers, Boolean, Cheap,  a < b,               a < b)                 \
  ROW(Le,      "le",       2, Numbers, Boolean, Cheap,  a <= b,              a <= b)                \
  ROW(Gt,      "gt",       2, Numbers, Boolean, Cheap,  a > b,               a > b)                 \
  ROW(Ge,      "ge",       2, Numbers, Boolean, Cheap,  a >= b,              a >= b)                \
  ROW(Fma,     "fma",      3, Floats,  Same,    Cheap,  std::fma(a, b, c),   0)

// Columns: code, name. jit/ir/program.hpp gives the operands of each.
#define PTO_STRUCTURAL_OPERATIONS(ROW)                                                              \
  ROW(Select, "where") ROW(Cast, "cast") ROW(Bitcast, "bitcast")                                    \
  ROW(Constant, "constant") ROW(Argument, "argument") ROW(Iota, "iota")                             \
  ROW(Broadcast, "broadcast") ROW(Reduce, "reduce") ROW(ArgExtreme, "arg_extreme")                  \
  ROW(Formal, "formal") ROW(Scan, "scan") ROW(Sort, "sort") ROW(SortRows, "sort_rows")              \
  ROW(MatMul, "matmul") ROW(Place, "place") ROW(Move, "move") ROW(Scratch, "scratch")               \
  ROW(LoadTile, "load_tile") ROW(StoreTile, "store_tile") ROW(AtomicTile, "atomic_tile")            \
  ROW(GridReduce, "grid_reduce") ROW(FetchAdd, "fetch_add")                                         \
  ROW(Read, "read") ROW(Write, "write") ROW(FillPad, "fillpad") ROW(Item, "item")                   \
  ROW(Transpose, "transpose") ROW(PrintTile, "print_tile")                                          \
  ROW(ValidExtent, "valid_extent") ROW(SetValid, "set_valid")                                       \
  ROW(Gather, "gather") ROW(Scatter, "scatter")                                                     \
  ROW(Jvp, "jvp") ROW(Vjp, "vjp") ROW(WithJvp, "with_jvp") ROW(Frozen, "frozen")                    \
  ROW(Deposit, "deposit") ROW(Contend, "contend")                                                   \
  ROW(Load, "load") ROW(Store, "store") ROW(Atomic, "atomic") ROW(Prefetch, "prefetch")             \
  ROW(Mask, "mask") ROW(RunningMax, "running_max") ROW(Peak, "peak") ROW(ScaledSum, "scaled_sum")   \
  ROW(Panel, "panel") ROW(LoadPanel, "load_panel") ROW(Accumulate, "accumulate")                    \
  ROW(ReadPanel, "read_panel")                                                                      \
  ROW(Check, "check") ROW(Print, "print") ROW(Get, "get") ROW(Set, "set") ROW(Barrier, "barrier")   \
  ROW(Grid, "grid") ROW(For, "for") ROW(If, "if") ROW(Sweep, "sweep")                               \
  ROW(Counter, "counter") ROW(Carried, "carried") ROW(Result, "result")
// clang-format on

namespace pto::detail {

enum class Op : std::uint8_t {
#define PTO_ROW(code, ...) code,
  PTO_ELEMENTWISE_OPERATIONS(PTO_ROW) PTO_STRUCTURAL_OPERATIONS(PTO_ROW)
#undef PTO_ROW
};

enum class Accepts : std::uint8_t { Any, Numbers, Floats, Whole, Bits, Bools };
enum class Yields : std::uint8_t { Same, Boolean };
enum class Cost : std::uint8_t { Cheap, Costly };
/// Which operand of a Max or Min gives the derivative when the two are equal.
enum class Tie : std::uint8_t { Shared, First, Second };

struct OpInfo {
  const char* name;
  int arity = 0;
  Accepts accepts = Accepts::Any;
  Yields yields = Yields::Same;
  Cost cost = Cost::Cheap;
};

inline constexpr OpInfo kOpTable[] = {
#define PTO_ELEMENTWISE_ROW(code, name, arity, accepts, yields, cost, ...) \
  {name, arity, Accepts::accepts, Yields::yields, Cost::cost},
#define PTO_STRUCTURAL_ROW(code, name) {name},
    PTO_ELEMENTWISE_OPERATIONS(PTO_ELEMENTWISE_ROW) PTO_STRUCTURAL_OPERATIONS(PTO_STRUCTURAL_ROW)
#undef PTO_ELEMENTWISE_ROW
#undef PTO_STRUCTURAL_ROW
};

constexpr const OpInfo& info(Op op) { return kOpTable[static_cast<int>(op)]; }

constexpr bool accepts(Op op, DType type) {
  switch (info(op).accepts) {
    case Accepts::Numbers: return type != DType::Bool;
    case Accepts::Floats: return is_float(type);
    case Accepts::Whole: return is_integer(type);
    case Accepts::Bits: return !is_float(type);
    case Accepts::Bools: return type == DType::Bool;
    default: return true;
  }
}

}  // namespace pto::detail
