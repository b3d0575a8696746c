// The kinds of statement, by the file that writes them. Each offers its results to later ones.
#pragma once

#include "tests/fuzz/kernels/terms.hpp"

namespace pto::fuzz {

// kernel.cpp
void write_statements(Author& a, Int count);

// memory.cpp
Value scalar_parameter(Author& a, DType dtype, const detail::Literal& number);
/// A `plain` one has finite, small elements, and no limits or steps.
Value load_input(Author& a, DType dtype, const Side& rows, const Side& cols, bool plain = false);
Value load_scaled(Author& a, DType dtype, const Side& rows, const Side& cols, Contents contents,
                  double scale);
/// Stores `x` in an output of its own, where it must match bit for bit, or else to `tolerance`.
void observe(Author& a, const Value& x, const std::optional<Tolerance>& tolerance = {});
void write_load(Author& a);
void write_second_load(Author& a);
// These two take a tensor in several places, which reverse mode must prove apart or add up.
void write_patchwork_load(Author& a);
void write_patchwork_store(Author& a);
void write_frozen_load(Author& a);
void write_optional_load(Author& a);
void write_update(Author& a);
void write_reload(Author& a);
void write_tensor_gather(Author& a);
void write_tensor_scatter(Author& a);

// accumulate.cpp
void write_atomic(Author& a);
void write_fetch_add(Author& a);
void write_grid_total(Author& a);

// scans.cpp
void write_scan(Author& a);

// arithmetic.cpp
/// Such as a causal mask, which the compiler drops from the tiles that it does not cut.
Value index_mask(Author& a, const Value& x);
void write_source(Author& a);
void write_unary(Author& a);
void write_binary(Author& a);
void write_choice(Author& a);
void write_cast(Author& a);
void write_bitcast(Author& a);
void write_function(Author& a);
void write_softmax(Author& a);
void write_reduction(Author& a);
void write_scalar(Author& a);
void write_check(Author& a);
/// `start` plus a product. Its factors are loaded along `depth` if that is given.
Value product(Author& a, DType dtype, const Value& start, const std::optional<Side>& depth);
DType factor_type(Author& a);
Side fixed_side(Author& a, const Side& other);
Value factor(Author& a, DType dtype, const Side& rows, const Side& cols);
/// Its rows or its columns are the last track's, which is a Dim in a kernel that streams.
Value product_along_dim(Author& a);
void write_product(Author& a);

// streams.cpp
void write_streamed_product(Author& a);
void write_attention(Author& a);

// rounding.cpp
void write_rough_load(Author& a);
void write_fused_sum(Author& a);
void write_cancellation(Author& a);
void write_whole_quotient(Author& a);
void write_online_softmax(Author& a);

// smooth.cpp
void write_smooth_function(Author& a);
void write_exponential_sum(Author& a);
void write_online_sum(Author& a);

// derivatives.cpp
void write_derivative(Author& a);
void write_rule(Author& a);

// shapes.cpp
void write_transpose(Author& a);
void write_region(Author& a);
void write_slice(Author& a);
void write_shift(Author& a);
void write_join(Author& a);
void write_reshape(Author& a);
void write_gather(Author& a);
void write_scatter(Author& a);
void write_order(Author& a);

// control.cpp
/// A padded variable is valid everywhere; another takes the valid region of what it is assigned.
Variable declare(Author& a, const Value& initial, bool is_padded);
void assign(Author& a, const Variable& variable, const Value& x);
Value value_of(Author& a, const Variable& variable);
void when(Author& a, const Value& holds, const std::function<void()>& body,
          const std::function<void()>& otherwise = {});
/// Opens a Grid or For along `tracks`, whose loads and stores then move with it.
void write_walk(Author& a, Op op, const std::vector<Track*>& tracks,
                const std::function<void()>& body);
/// A track that no loop is walking yet, or null.
Track* free_track(Author& a);
/// A loop along `track`, or with none a short one, which may run backwards or not at all.
void write_any_loop(Author& a, Track* track, const std::function<void()>& body);
/// A short one whose counter is never negative.
void write_counting_loop(Author& a, const std::function<void()>& body);
/// One that reverse mode can go back through.
void write_summing_loop(Author& a);
void write_loop(Author& a);
void write_product_loop(Author& a);
void write_branch(Author& a);
void write_assignment(Author& a);

}  // namespace pto::fuzz
