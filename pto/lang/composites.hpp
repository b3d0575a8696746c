// The operations that are written over the IR's primitives, in jit/composites. As with the
// recorder, the templates that call these have checked shapes and types, and say what each one
// means.
#pragma once

#include <pto/core/modes.hpp>
#include <pto/lang/recorder.hpp>

namespace pto::detail::compose {

struct Pair {
  ValueId first, second;
};

// numbers.cpp
ValueId round(ValueId x, RoundMode mode, const Site& site);
ValueId cast(ValueId x, DType dtype, RoundMode mode, const Site& site);
/// Gives the truncated `remainder` of a division by `divisor` the divisor's sign.
ValueId floor_remainder(ValueId remainder, ValueId divisor, const Site& site);

// regions.cpp
ValueId valid_count(ValueId tile, Axis axis, const Site& site);
ValueId set_valid(ValueId tile, ValueId rows, ValueId cols, const Site& site);
ValueId combine_parts(Op op, ValueId a, ValueId b, const Site& site);
/// `value`, a scalar or a tile of the same shape, in the valid region of `model`.
ValueId spread(ValueId model, ValueId value, const Site& site);

// shapes.cpp
ValueId slice(ValueId tile, Pair origin, const Extent& rows, const Extent& cols,
              const TileLimits& limits, const Site& site);
ValueId element(ValueId tile, Pair position, const Site& site);
ValueId assemble(ValueId target, ValueId source, Pair origin, const Site& site);
ValueId concat(ValueId a, ValueId b, Axis axis, const Site& site);
ValueId reshape(ValueId tile, const Extent& rows, const Extent& cols, const Site& site);
ValueId shift(ValueId tile, Axis axis, ValueId places, ValueId fill, const Site& site);
ValueId reinterpret(ValueId tile, DType dtype, const Site& site);
/// Puts the columns of `source` in every `period`th column of `target`, from `lane` on.
ValueId interleave(ValueId target, ValueId source, int period, int lane, const Site& site);

// tile_indexing.cpp
ValueId gather(ValueId source, ValueId indices, const Site& site);
ValueId row_gather(ValueId source, ValueId cols, const Site& site);
ValueId gather_blocks(ValueId source, ValueId byte_offsets, int block_bytes, const Site& site);
ValueId scatter(ValueId target, ValueId source, ValueId indices, const Site& site);
ValueId replace_rows(ValueId target, ValueId source, ValueId rows, const Site& site);

// tensor_indexing.cpp. `op` is StoreTile or AtomicTile, and `rows` is [R, 1].
ValueId load_rows(const TensorId& tensor, std::span<const ValueId> offsets, ValueId rows,
                  const Extent& cols, OutOfRange policy, const Site& site);
void store_rows(Op op, ValueId tile, const TensorId& tensor, std::span<const ValueId> offsets,
                ValueId rows, OutOfRange policy, const Site& site);
ValueId load_elements(const TensorId& tensor, ValueId indices, OutOfRange policy, const Site& site);
void store_elements(Op op, ValueId tile, const TensorId& tensor, ValueId indices, OutOfRange policy,
                    const Site& site);

// scans.cpp
ValueId cumsum(ValueId tile, Axis axis, bool reversed, const Site& site);
/// These two replace each of `tiles` by its result.
void scan(std::span<ValueId> tiles, const Combiner& combiner, Axis axis, bool reversed,
          const Site& site);
void fold(std::span<ValueId> tiles, std::span<const ValueId> identities, const Combiner& combiner,
          Axis axis, const Site& site);
/// Per row, the first `most` columns where `mask` holds, plus `base`; and how many there are.
Pair find_all(ValueId mask, std::int64_t most, ValueId base, const Site& site);

// sorting.cpp. Pairs are values and their indices.
ValueId arg_extreme(Op extreme, Axis axis, ValueId tile, const Site& site);
/// Sorts each `run` columns of each row, or with no `run` the whole row.
Pair sort(Pair tiles, std::optional<ValueId> run, const Site& site);
/// The first `cols` of each row, valid only as far as the row is.
Pair top(ValueId tile, const Extent& cols, const Site& site);
/// All `cols` of each row, in the valid region of `tile`.
Pair sort_rows(ValueId tile, const Extent& cols, const Site& site);

// philox.cpp
ValueId random(const std::array<ValueId, 2>& key, const std::array<ValueId, 4>& counter,
               const Extent& rows, const Extent& cols, int rounds, const Site& site);
enum class Distribution : std::uint8_t { Uniform, Normal };
ValueId random_floats(Distribution distribution, ValueId seed, ValueId stream, const Extent& rows,
                      const Extent& cols, int rounds, const Site& site);

// grid.cpp
ValueId block_index(const Site& site);
ValueId block_count(const Site& site);

}  // namespace pto::detail::compose
