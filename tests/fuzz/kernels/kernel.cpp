// A kernel's extents, its grid, and the mix of its statements.
#include <algorithm>
#include <span>

#include "tests/fuzz/kernels/statements.hpp"

namespace pto::fuzz {
namespace {

enum class Family : std::uint8_t { Rows, Tiles, Matrices };

struct Kind {
  void (*write)(Author&);
  int weight;
  bool stores = false;
  bool nests = false;
};

constexpr Kind kKinds[] = {{write_load, 10},
                           {write_source, 3},
                           {write_unary, 6},
                           {write_binary, 22},
                           {write_choice, 6},
                           {write_cast, 6},
                           {write_bitcast, 2},
                           {write_reduction, 10},
                           {write_scalar, 5},
                           {write_check, 1},
                           {write_product, 5},
                           {write_transpose, 3},
                           {write_region, 6},
                           {write_slice, 2},
                           {write_join, 3},
                           {write_reshape, 2},
                           {write_gather, 2},
                           {write_scatter, 2},
                           {write_order, 2},
                           {write_scan, 4},
                           {write_shift, 1},
                           {write_tensor_gather, 2},
                           {write_optional_load, 1},
                           {write_function, 4, true},
                           {write_softmax, 4, true},
                           {write_update, 8, true},
                           {write_reload, 6, true},
                           {write_atomic, 2, true},
                           {write_fetch_add, 1, true},
                           {write_grid_total, 3, true},
                           {write_tensor_scatter, 2, true},
                           {write_assignment, 4, true},
                           {write_loop, 6, true, true},
                           {write_product_loop, 3, true, true},
                           {write_branch, 5, true, true}};

/// About half of the statements of a kernel with that theme.
constexpr Kind kRoundingKinds[] = {{write_rough_load, 30},
                                   {write_fused_sum, 8},
                                   {write_cancellation, 40, true, true},
                                   {write_whole_quotient, 40, true, true},
                                   {write_online_softmax, 25, true, true}};

/// These take the place of the plain kinds.
constexpr Kind kSmoothKinds[] = {{write_load, 4},
                                 {write_second_load, 8},
                                 {write_patchwork_load, 8},
                                 {write_patchwork_store, 3, true},
                                 {write_frozen_load, 1},
                                 {write_optional_load, 1},
                                 {write_tensor_gather, 3},
                                 {write_source, 1},
                                 {write_binary, 18},
                                 {write_fused_sum, 2},
                                 {write_smooth_function, 12},
                                 {write_choice, 6},
                                 {write_cast, 2},
                                 {write_reduction, 10},
                                 {write_scalar, 3},
                                 {write_product, 4},
                                 {write_transpose, 3},
                                 {write_region, 6},
                                 {write_slice, 3},
                                 {write_join, 3},
                                 {write_reshape, 2},
                                 {write_gather, 4},
                                 {write_scatter, 2},
                                 {write_order, 3},
                                 {write_scan, 4},
                                 {write_shift, 2},
                                 {write_rule, 2},
                                 {write_assignment, 1},
                                 {write_atomic, 2, true},
                                 {write_grid_total, 3, true},
                                 {write_tensor_scatter, 2, true},
                                 {write_exponential_sum, 12},
                                 {write_derivative, 10, false, true},
                                 {write_summing_loop, 4, false, true},
                                 {write_product_loop, 2, false, true},
                                 {write_branch, 4, false, true}};

/// Reverse mode refuses most of these.
constexpr Kind kForwardKinds[] = {{write_update, 8, true},
                                  {write_reload, 8, true},
                                  {write_fetch_add, 1, true},
                                  {write_loop, 15, false, true},
                                  {write_online_sum, 25, false, true}};

constexpr Kind kStreamKinds[] = {{write_streamed_product, 25}, {write_attention, 30, true}};

constexpr Theme kThemes[] = {Theme::Plain, Theme::Plain, Theme::Rounding, Theme::FarIndices};

Side named(Author& a, Int size) {
  Side side{0, size};
  side.extent.name = detail::Name{} + std::string(1, static_cast<char>('A' + a.sketch.dims.size()));
  return a.sketch.dims.emplace_back(side);
}

/// A length that suits a matrix unit still does.
Int shortened(const Author& a, Int length) {
  if (length <= a.longest_side) return length;
  return length % 8 == 0 ? a.longest_side : 1 + (length % a.longest_side);
}

void add_tiled_track(Author& a, Int wanted, Int multiple) {
  const Int tile = shortened(a, wanted);
  Int size = tile * a.dice.between(1, tile == 1 ? 5 : 3);
  if (a.dice.percent(60))
    size = std::max<Int>(size - (a.dice.between(0, tile - 1) / multiple * multiple), 1);
  if (a.dice.percent(1)) size = 0;
  a.tracks.push_back({Side::fixed(tile), named(a, size), tile == 1 ? int{kOne} : a.new_label()});
}

/// The lengths lie about the bounds at which a back end changes how it holds a row.
void add_whole_track(Author& a, bool may_be_long) {
  Int size = a.dice.between(0, 70);
  if (may_be_long && a.dice.percent(60))
    size =
        a.dice.among({128, 256, 520, 1024, 2048, 4096}) + a.dice.among({0, 0, 0, -8, -1, 1, 5, 40});
  if (may_be_long && a.dice.percent(6))
    size = a.dice.among({8200, 16384, 20001, 33000, 50257, 70000, 140000});
  const Side side = named(a, shortened(a, size));
  a.tracks.push_back({side, side, a.new_label()});
}

/// Several trips long on every device, but for the finite differences on `ref`.
void add_streamed_track(Author& a) {
  const Int size = a.dice.among({0, 1, 33, 100, 256, 257, 300, 520});
  const Side side =
      named(a, a.abilities.purpose == Purpose::ExactDerivatives ? shortened(a, size) : size);
  a.tracks.push_back({side, side, a.new_label()});
}

void choose_tracks(Author& a, Family family) {
  a.tracks.push_back({});
  for (int track = 0; track < 3; ++track) {
    if (a.streams && track == 2)
      add_streamed_track(a);
    else if (family == Family::Matrices)
      add_tiled_track(a, a.dice.among({8, 16, 16, 24, 32, 32, 40, 64, 64, 128}),
                      a.dice.among({1, 8, 8, 16}));
    else if (family == Family::Rows && track == 0)
      add_tiled_track(a, 1, 1);
    else if (family == Family::Rows ? track == 1 || a.dice.percent(30) : a.dice.percent(15))
      add_whole_track(a, family == Family::Rows && track == 1);
    else
      add_tiled_track(
          a, a.dice.among({1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 31, 32, 33, 48, 64, 100, 130}), 1);
  }
  // Most kernels over rows have no other kind of tile, and a GPU lays those out in its own way.
  if (family == Family::Rows && a.dice.percent(60) && !a.streams) a.tracks[3] = a.tracks[2];
  a.add_parameter(
      {.role = Role::In, .dtype = DType::INT8, .shape = a.sketch.dims, .only_binds_extents = true});
}

void choose_settings(Author& a, Family family) {
  a.favourite_types = {family == Family::Matrices
                           ? a.dice.among({DType::FP16, DType::BF16, DType::BF16, DType::INT8})
                           : a.dice.among({DType::FP32, DType::FP32, DType::BF16, DType::INT32})};
  a.favourite_types.push_back(any_type(a));
  a.sketch.options.double_buffering = a.dice.percent(80);
  a.sketch.options.tf32 = a.dice.percent(30);
  if (a.dice.percent(15)) a.sketch.options.warps = a.dice.among({1, 2, 4, 8});
  if (a.dice.percent(15)) a.sketch.options.stages = a.dice.among({1, 2, 3});
}

void choose_smooth_settings(Author& a, Family family) {
  a.theme = Theme::Smooth;
  a.order = a.sketch.order = a.dice.among({1, 2});
  a.suits_reverse_mode = a.dice.percent(88);
  if (a.abilities.purpose == Purpose::ExactDerivatives) {
    a.favourite_types = {DType::FP64};
    a.longest_side = a.dice.among({4, 8, 8});
    return;
  }
  DType dtype = a.abilities.has_fp64 && a.dice.percent(10) ? DType::FP64 : DType::FP32;
  if (a.dice.percent(family == Family::Matrices ? 60 : 20))
    dtype = a.dice.among({DType::FP16, DType::BF16});
  a.favourite_types = {dtype, dtype, accumulator_of(dtype)};
  a.sketch.coarsest_type = dtype;
  a.sketch.options.tf32 &= detail::is_half(dtype);
  // Long rows take their own ways through a back end, but `ref` is slow over them.
  if (family != Family::Rows || a.dice.percent(75)) a.longest_side = a.dice.among({8, 16, 16, 32});
}

/// Each kind that may come next, as often as its weight.
std::vector<const Kind*> lots_for(const Author& a) {
  constexpr int kDeepest = 4;
  std::vector<const Kind*> lots;
  const auto enter = [&](std::span<const Kind> kinds) {
    for (const Kind& kind : kinds)
      if ((!kind.stores || a.may_store) && (!kind.nests || a.depth() < kDeepest))
        lots.insert(lots.end(), kind.weight, &kind);
  };
  enter(a.is_smooth() ? std::span<const Kind>{kSmoothKinds} : kKinds);
  if (a.is_smooth() && !a.suits_reverse_mode) enter(kForwardKinds);
  if (a.theme == Theme::Rounding) enter(kRoundingKinds);
  if (a.streams) enter(kStreamKinds);
  return lots;
}

}  // namespace

void write_statements(Author& a, Int count) {
  const int parameters_to_start = a.is_smooth() ? 10 : 16;
  for (Int statement = 0; statement < count; ++statement)
    a.part([&] {
      if (a.free_parameters() >= parameters_to_start) a.dice.among(lots_for(a))->write(a);
    });
}

Sketch sketch_kernel(std::uint64_t seed, const Abilities& abilities,
                     const std::set<std::uint64_t>& left_out) {
  Author a{seed, abilities, left_out};
  a.theme = kThemes[seed % std::size(kThemes)];
  a.streams = seed % 8 == 4;
  const Family family =
      a.dice.among({Family::Rows, Family::Rows, Family::Tiles, Family::Tiles, Family::Matrices});
  choose_settings(a, family);
  if (abilities.purpose != Purpose::Values) choose_smooth_settings(a, family);
  choose_tracks(a, family);
  std::vector<Track*> gridded;
  for (const int track : {1, 2})
    if (!a.tracks[track].tile.is_named() && a.dice.percent(track == 1 ? 85 : 40))
      gridded.push_back(&a.tracks[track]);

  const Int count = a.dice.between(2, 12);
  const auto body = [&] {
    a.may_store = true;
    if (family == Family::Matrices) a.part([&] { write_product_loop(a); });
    if (a.streams) a.part([&] { write_streamed_product(a); });
    write_statements(a, family == Family::Matrices ? count / 2 : count);
  };
  a.scope([&] {
    if (gridded.empty()) return body();
    a.may_store = false;
    write_statements(a, a.dice.among({0, 0, 1, 2}));
    write_walk(a, Op::Grid, gridded, body);
    a.may_store = false;
  });
  return std::move(a.sketch);
}

}  // namespace pto::fuzz
