#include "jit/runtime/launch/specialise.hpp"

#include <algorithm>
#include <bit>
#include <functional>

#include "jit/products/product_loops.hpp"
#include "jit/runtime/launch/merge_aliases.hpp"

namespace pto::jit {
namespace {

/// No view has a longer axis.
constexpr std::int64_t kAnySize = std::int64_t{1} << 56;

struct ExtentClass {
  std::uint64_t capacity : 61;
  std::uint64_t zero_bits : 3;
};

struct TensorClass {
  std::uint8_t unit_axes = 0;
  bool is_transposed = false;
  bool is_present = false;
  bool may_stay = false;
  std::uint16_t alignment = 0;  ///< In bytes, of the start and of every other stride.
  std::uint8_t storage = 0;
  std::int8_t copied_axis = -1;  ///< Of a factor: what its copy is contiguous along.
};

int zero_bits(std::int64_t number) { return std::countr_zero(static_cast<std::uint64_t>(number)); }

/// A tensor with this many bytes across its lines can fill a GPU with a few threads to each.
constexpr std::int64_t kBytesAcrossManyLines = 32 << 10;

/// A longer single row is peeled, whatever its alignment.
constexpr std::int64_t kLongestUnpeeled = 256;

/// The largest power of two up to `most` that divides `number`; or, without `degrees`, `most` or 1.
std::int64_t known_multiple(std::int64_t number, int most, bool degrees) {
  const std::int64_t multiple = std::int64_t{1} << zero_bits(number | most);
  return degrees || multiple == most ? multiple : 1;
}

struct Strides {
  unsigned unit_axes = 0;
  int alignment = 0;
};

template <class HasDegrees>
Strides classify_strides(const Parameter& parameter, const std::int64_t* words,
                         unsigned vector_axes, bool aligns, const HasDegrees& has_degrees) {
  unsigned unit_axes = 0;
  auto low_bits = static_cast<std::uint64_t>(words[parameter.word]);
  for (int axis = 0; axis < parameter.rank(); ++axis) {
    const auto stride = static_cast<std::uint64_t>(words[parameter.stride_word(axis)]);
    if (stride == 1 && (vector_axes >> axis & 1) != 0)
      unit_axes |= 1U << axis;
    else
      low_bits |= stride * bytes_of(parameter.dtype);
  }
  if (!aligns || unit_axes == 0) return {unit_axes};
  const std::int64_t row = value_of(parameter.extents[std::countr_zero(unit_axes)], words);
  const auto alignment = static_cast<int>(
      known_multiple(static_cast<std::int64_t>(low_bits), kAlignedBytes, has_degrees(row)));
  return {unit_axes, alignment > bytes_of(parameter.dtype) ? alignment : 0};
}

bool may_stay(const Parameter& parameter, const Binding& binding, std::size_t position) {
  const int axis = binding.transposed_axis[position];
  return axis >= 0 && !parameter.is_output() && !binding.is_overwritten[position] &&
         value_of(parameter.extents[axis], binding.words.data()) * bytes_of(parameter.dtype) >=
             kBytesAcrossManyLines;
}

bool has_alias(ClassKey tensors, const TensorClass& tensor) {
  return std::ranges::count(tensors, tensor.storage, [](std::int64_t other) {
           return std::bit_cast<TensorClass>(other).storage;
         }) > 1;
}

}  // namespace

/// An extent that only the loops of products run over is no tile's, and makes no classes.
Specialiser::Specialiser(const Program& traced)
    : Specialiser(traced, with_product_loops(traced, kModestStreams, kModestDepths)) {}

Specialiser::Specialiser(const Program& traced, const std::optional<Program>& looped)
    : traced_(traced),
      line_accesses_(looped ? *looped : traced),
      factor_reads_(looped ? *looped : traced),
      lanes_(traced.signature->dims.size()),
      tensor_lanes_(lanes_),
      vector_axes_(traced.signature->parameters.size()),
      row_axes_(vector_axes_) {
  walk((looped ? *looped : traced).body, [&](Value node) {
    const bool is_access =
        !node->is_scalar() && (reads_tensor(node->op) || writes_tensor(node->op));
    const int along = node->attributes.tensor_axes[inner_axis(node->shape())];
    if (is_access && along >= 0) vector_axes_[node->index()] |= 1U << along;
    if (is_access && along >= 0) note_tensor_extent(node, along);
    const int across = node->attributes.tensor_axes.rows;
    if (is_access && across >= 0 && !node->shape().rows.is_one())
      row_axes_[node->index()] |= 1U << across;
    if (node->op == Op::MatMul)
      for (const Value factor : std::span{node->operands}.first(2)) note_factor(factor);
    for (const Axis axis : kAxes) {
      const Size size = node->shape()[axis];
      const int lanes =
          is_access && axis == Axis::Cols ? kAlignedBytes / bytes_of(node->dtype()) : 1;
      if (size.is_named()) lanes_[size.dim] = std::max(lanes_[size.dim], lanes);
    }
  });
}

/// If rows end on whole vectors, so does a tile that runs off them. A tensor that is one row is
/// left out, since its length would often make a class of its own.
void Specialiser::note_tensor_extent(Value access, int axis) {
  const Parameter& tensor = traced_.signature->parameters[access->index()];
  if (const Size size = tensor.extents[axis];
      size.is_named() && tensor.rank() > 1 && !access->shape().cols.is_one())
    tensor_lanes_[size.dim] =
        std::max(tensor_lanes_[size.dim], kAlignedBytes / bytes_of(tensor.dtype));
}

/// A matrix unit reads a factor along whichever axis is contiguous.
void Specialiser::note_factor(Value factor) {
  while (factor->op == Op::Transpose || factor->op == Op::FillPad || factor->op == Op::SetValid ||
         is_placement(factor->op))
    factor = factor->operands[0];
  if (factor->op != Op::LoadTile) return;
  for (const Axis axis : kAxes)
    if (const int along = factor->attributes.tensor_axes[axis]; along >= 0)
      vector_axes_[factor->index()] |= 1U << along;
}

ClassKey Specialiser::classify(const Binding& binding, const Sensitivity& sensitivity,
                               ClassKeyStorage& storage) const {
  const bool aligns = sensitivity.alignment != Sensitivity::Alignment::None;
  const bool is_fine = sensitivity.alignment == Sensitivity::Alignment::Degrees;
  const bool has_tall_tiles = std::ranges::any_of(row_axes_, std::identity{});
  const auto has_degrees = [&](std::int64_t row) {
    return is_fine && (has_tall_tiles || row <= kLongestUnpeeled);
  };
  std::size_t length = 0;
  for (std::size_t dim = 0; dim < lanes_.size(); ++dim) {
    const std::int64_t size = binding.words[dim];
    const bool sized = lanes_[dim] > 0 && sensitivity.size_class != nullptr;
    const std::int64_t capacity =
        sized ? std::min(sensitivity.size_class(size), kAnySize) : kAnySize;
    const int lanes = std::max({lanes_[dim], is_fine ? tensor_lanes_[dim] : 0, 1});
    const std::int64_t multiple =
        aligns ? known_multiple(size, lanes, lanes_[dim] > 1 && has_degrees(size)) : 1;
    storage[length++] = std::bit_cast<std::int64_t>(ExtentClass{
        static_cast<std::uint64_t>(capacity), static_cast<std::uint64_t>(zero_bits(multiple))});
  }
  // The accesses of aliases all go through the first of them.
  std::array<std::uint8_t, kMaxParameters> vector_axes{};
  for (std::size_t position = 0; position < vector_axes_.size(); ++position)
    vector_axes[binding.storage[position]] |=
        vector_axes_[position] | (is_fine ? row_axes_[position] : 0);
  for (std::size_t position = 0; position < vector_axes_.size(); ++position) {
    const Parameter& parameter = traced_.signature->parameters[position];
    const std::int64_t* words = binding.words.data();
    const int across = binding.transposed_axis[position];
    const auto [unit_axes, alignment] = classify_strides(
        parameter, words, across >= 0 ? 1U << across : vector_axes[position], aligns, has_degrees);
    const int copied_axis = is_fine && across < 0
                                ? factor_reads_.axis_of_copy(static_cast<int>(position), words,
                                                             alignment == kAlignedBytes)
                                : -1;
    // Made in one step, since reading a word that was just written byte by byte stalls a processor.
    storage[length++] = std::bit_cast<std::int64_t>(
        TensorClass{.unit_axes = static_cast<std::uint8_t>(unit_axes),
                    .is_transposed = across >= 0,
                    .is_present = parameter.is_optional && words[parameter.presence_word()] != 0,
                    .may_stay = may_stay(parameter, binding, position),
                    .alignment = static_cast<std::uint16_t>(alignment),
                    .storage = binding.storage[position],
                    .copied_axis = static_cast<std::int8_t>(copied_axis)});
  }
  return std::span{storage}.first(length);
}

Declarations Specialiser::declare(const Program& program, ClassKey key) const {
  Declarations declarations = static_cast<const Declarations&>(program);
  for (std::size_t dim = 0; dim < lanes_.size(); ++dim) {
    const auto extent = std::bit_cast<ExtentClass>(key[dim]);
    declarations.words[dim] = {0, static_cast<std::int64_t>(extent.capacity),
                               static_cast<int>(extent.zero_bits)};
  }
  for (std::size_t position = 0; position < vector_axes_.size(); ++position) {
    const Parameter& parameter = traced_.signature->parameters[position];
    const auto tensor = std::bit_cast<TensorClass>(key[lanes_.size() + position]);
    if (parameter.is_optional)
      declarations.words[parameter.presence_word()] = tensor.is_present ? Facts{1, 1} : Facts{0, 0};
    declarations.tensors[position].alignment = tensor.alignment;
    declarations.tensors[position].may_stay = tensor.may_stay;
    if (TensorInfo& info = declarations.tensors[position]; tensor.is_transposed)
      (parameter.is_output() ? info.stored_line_axis : info.line_axis) =
          line_accesses_.line_axis(static_cast<int>(position));
    if (tensor.copied_axis >= 0 && !has_alias(key.subspan(lanes_.size()), tensor)) {
      declarations.tensors[position].line_axis = tensor.copied_axis;
      declarations.tensors[position].is_factor = true;
    }
    declarations.tensors[tensor.storage].written |= traced_.tensors[position].written;
    declarations.tensors[tensor.storage].is_sum |=
        std::exchange(declarations.tensors[position].is_sum, false);
    for (int axis = 0; axis < parameter.rank(); ++axis) {
      Facts& stride = declarations.words[parameter.stride_word(axis)];
      if ((tensor.unit_axes >> axis & 1) != 0)
        stride = {1, 1};
      else if (tensor.alignment != 0)
        stride.zero_bits = zero_bits(tensor.alignment / bytes_of(parameter.dtype));
    }
  }
  return declarations;
}

Program Specialiser::specialise(const Program& program, ClassKey key) const {
  std::vector<int> storage;
  for (const std::int64_t tensor : key.subspan(lanes_.size()))
    storage.push_back(std::bit_cast<TensorClass>(tensor).storage);
  return merge_aliases(program, declare(program, key), std::move(storage));
}

}  // namespace pto::jit
