// The boundary between the typed front end and the tracer. Templates only type and record; these
// functions, compiled into the library, append to the program being traced on this thread.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>

#include <pto/core/element.hpp>
#include <pto/core/extent.hpp>
#include <pto/core/memory_space.hpp>
#include <pto/core/operations.hpp>
#include <pto/core/site.hpp>

namespace pto::detail {

/// `trace` tells which tracing made a handle, so that one kernel cannot use another's.
struct ValueId {
  std::uint32_t trace = 0;
  std::uint32_t index = 0;
};

struct VariableId {
  std::uint32_t trace = 0;
  std::uint32_t index = 0;
};

struct TensorId {
  std::uint32_t trace = 0;
  int parameter = 0;
  /// The parameter's axis behind each axis of this view.
  std::array<int, kMaxRank> axes = {0, 1, 2, 3, 4};
};

struct TileLimits {
  std::optional<ValueId> rows, cols;
  /// How far apart in the source the tile's neighbouring rows and columns are.
  std::int64_t row_step = 1, col_step = 1;
};

/// How a tile goes into a tensor.
struct Update {
  Op op = Op::StoreTile;  ///< Or AtomicTile, or GridReduce.
  Op combiner = Op::Add;
};

/// Traces a scan's combiner. It is given the earlier element of each tile and then the later one of
/// each, and writes an element for each tile.
struct Combiner {
  virtual ~Combiner() = default;
  virtual void operator()(std::span<const ValueId> given, std::span<ValueId> results) const = 0;
};

namespace record {

VariableId declare(DType dtype, const Extent& rows, const Extent& cols, const Site& site);
ValueId get(VariableId variable, const Site& site);
void set(VariableId variable, ValueId value, const Site& site);
/// Whether a `range` or `when` has opened since the variable was declared, and is still open.
bool is_carried(VariableId variable) noexcept;
/// Notes that no C++ object holds the variable's value, unless it is assigned to again.
void retire(VariableId variable) noexcept;

TensorId tensor_parameter(int parameter);
ValueId scalar_parameter(int parameter);
/// Whether the launch supplies an optional tensor.
ValueId present(const TensorId& tensor, const Site& site);
ValueId size(const Extent& extent, const Site& site);
void fix_size(const Extent& extent, std::int64_t number, const Site& site);

ValueId constant(const Literal& literal, DType dtype, const Site& site);
/// Like `constant`, but an integer may also have the range of the unsigned type of that width.
ValueId bit_pattern(const Literal& literal, DType dtype, const Site& site);
/// The largest value of `dtype` if `positive`, else the lowest; infinite for floats.
ValueId limit(bool positive, DType dtype, const Site& site);
/// Gives an integer scalar another integer type; the launch fails if it does not fit.
ValueId adopt(ValueId scalar, DType dtype, const Site& site);
/// `dtype` is the operands' common type, or the result's for a Cast or Bitcast.
ValueId elementwise(Op op, DType dtype, std::initializer_list<ValueId> operands, const Site& site,
                    Tie tie = Tie::Shared);

ValueId iota(Axis axis, const Extent& rows, const Extent& cols, const Site& site);
ValueId broadcast(ValueId value, Axis axis, const Extent& extent, const Site& site);
ValueId reduce(Op combiner, Axis axis, ValueId tile, std::optional<ValueId> scratch,
               const Site& site);
ValueId matmul(ValueId left, ValueId right, ValueId start, const Site& site);
/// `op` is Place or Move.
ValueId place(Op op, ValueId tile, MemorySpace space, const Site& site);
ValueId fillpad(ValueId tile, ValueId fill, const Site& site);
ValueId transpose(ValueId tile, const Site& site);
ValueId item(ValueId tile, const Site& site);

ValueId load(const TensorId& tensor, std::span<const ValueId> offsets, const Extent& rows,
             const Extent& cols, const TileLimits& limits, std::optional<ValueId> fill,
             const Site& site);
void store(Update update, ValueId tile, const TensorId& tensor, std::span<const ValueId> offsets,
           const TileLimits& limits, const Site& site);
ValueId read(const TensorId& tensor, std::span<const ValueId> offsets,
             std::optional<ValueId> fallback, const Site& site);
void write(ValueId scalar, const TensorId& tensor, std::span<const ValueId> offsets,
           const Site& site);

ValueId fetch_add(ValueId scalar, const TensorId& tensor, std::span<const ValueId> offsets,
                  const Site& site);
void check(ValueId condition, std::string_view message, std::span<const ValueId> values,
           const Site& site);
void print(std::string_view label, ValueId value, const Site& site);

struct Bounds {
  ValueId start, stop, step;
};

/// Opens the body of a Grid or For, and writes the index of each axis to `indices`.
void open_loop(Op op, std::span<const Bounds> axes, std::span<ValueId> indices, const Site& site);
void open_then(ValueId condition, const Site& site);
/// Opens the region of a Jvp, Vjp or WithJvp, and writes its parameters to `parameters`.
void open_derivative(Op op, std::span<const ValueId> operands, std::span<ValueId> parameters,
                     const Site& site);
/// Closes it. The `results` are the `outputs`, and then their tangents or the inputs' gradients.
/// Only a Vjp takes `cotangents`, one for each output.
void close_derivative(std::span<const ValueId> outputs, std::span<const ValueId> cotangents,
                      std::span<ValueId> results, const Site& site);
ValueId freeze(ValueId value, const Site& site);
void open_else();
void close_region();
/// Notes that C++ control flow left a region early. The next record reports it.
void abandon_region(const Site& site) noexcept;

}  // namespace record
}  // namespace pto::detail
