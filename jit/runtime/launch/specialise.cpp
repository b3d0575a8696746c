#include "jit/runtime/launch/specialise.hpp"

#include <algorithm>
#include <bit>

#include "jit/ir/rewriter.hpp"

namespace pto::jit {
namespace {

/// No view has a longer axis.
constexpr std::int64_t kAnySize = std::int64_t{1} << 56;

struct ExtentClass {
  std::uint64_t capacity : 63;
  std::uint64_t divisible : 1;
};

struct TensorClass {
  std::uint16_t unit_axes = 0;
  std::uint16_t present = 0;
  std::uint16_t aligned = 0;  ///< The start and every other stride are multiples of a vector.
  std::uint16_t storage = 0;
};

int zero_bits(int lanes) { return std::countr_zero(static_cast<unsigned>(lanes)); }

class AliasMerger final : public Rewriter {
 public:
  AliasMerger(const Program& traced, const Declarations& declarations, std::vector<int> storage)
      : Rewriter(traced, Folding::Off),
        storage_(std::move(storage)),
        has_grid_(!find_all(traced.body, Op::Grid).empty()) {
    out.declarations() = declarations;
  }

 private:
  Value rewrite(Value node) override {
    if (node->op == Op::Grid) {
      in_grid_ = true;
      const Value grid = copy(node);
      in_grid_ = false;
      return grid;
    }
    if (!reads_tensor(node->op) && !writes_tensor(node->op)) return copy(node);
    Node access = remapped(node);
    access.attributes.index = storage_[node->index()];
    // Code outside the grid runs on every core, while other cores' iterations are storing.
    if (has_grid_ && !in_grid_ && out.declarations().tensors[access.index()].written)
      fail(source.signature->kernel, node->site,
           "argument {} is read outside the grid, whose iterations store to it; pass the values "
           "read in a tensor of their own",
           node->index() + 1);
    return out.add(std::move(access));
  }

  std::vector<int> storage_;
  bool has_grid_;
  bool in_grid_ = false;
};

}  // namespace

Specialiser::Specialiser(const Program& traced)
    : traced_(traced),
      lanes_(traced.signature->dims.size()),
      vector_axes_(traced.signature->parameters.size()) {
  walk(traced.body, [&](Value node) {
    const bool is_access =
        !node->is_scalar() && (reads_tensor(node->op) || writes_tensor(node->op));
    const int along = node->attributes.tensor_axes[inner_axis(node->shape())];
    if (is_access && along >= 0) vector_axes_[node->index()] |= 1U << along;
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

/// A matrix unit reads a factor along whichever axis is contiguous.
void Specialiser::note_factor(Value factor) {
  while (factor->op == Op::Transpose || factor->op == Op::FillPad || is_placement(factor->op))
    factor = factor->operands[0];
  if (factor->op != Op::LoadTile) return;
  for (const Axis axis : kAxes)
    if (const int along = factor->attributes.tensor_axes[axis]; along >= 0)
      vector_axes_[factor->index()] |= 1U << along;
}

ClassKey Specialiser::classify(const Binding& binding, const Sensitivity& sensitivity,
                               ClassKeyStorage& storage) const {
  std::size_t length = 0;
  for (std::size_t dim = 0; dim < lanes_.size(); ++dim) {
    const std::int64_t size = binding.words[dim];
    const bool sized = lanes_[dim] > 0 && sensitivity.size_class != nullptr;
    const std::int64_t capacity =
        sized ? std::min(sensitivity.size_class(size), kAnySize) : kAnySize;
    const bool divisible =
        sensitivity.alignment && lanes_[dim] > 1 && (size & (lanes_[dim] - 1)) == 0;
    storage[length++] = std::bit_cast<std::int64_t>(
        ExtentClass{static_cast<std::uint64_t>(capacity), divisible ? 1U : 0U});
  }
  // The accesses of aliases all go through the first of them.
  std::array<std::uint8_t, kMaxParameters> vector_axes{};
  for (std::size_t position = 0; position < vector_axes_.size(); ++position)
    vector_axes[binding.storage[position]] |= vector_axes_[position];
  for (std::size_t position = 0; position < vector_axes_.size(); ++position) {
    const Parameter& parameter = traced_.signature->parameters[position];
    TensorClass tensor{.storage = binding.storage[position]};
    if (parameter.is_optional) tensor.present = binding.words[parameter.presence_word()];
    auto low_bits = static_cast<std::uint64_t>(binding.words[parameter.word]);
    for (int axis = 0; axis < parameter.rank(); ++axis) {
      const auto stride = static_cast<std::uint64_t>(binding.words[parameter.stride_word(axis)]);
      if (stride == 1 && (vector_axes[position] >> axis & 1) != 0)
        tensor.unit_axes |= 1U << axis;
      else
        low_bits |= stride * bytes_of(parameter.dtype);
    }
    tensor.aligned =
        sensitivity.alignment && tensor.unit_axes != 0 && low_bits % kAlignedBytes == 0 ? 1 : 0;
    storage[length++] = std::bit_cast<std::int64_t>(tensor);
  }
  return std::span{storage}.first(length);
}

Program Specialiser::specialise(ClassKey key) const {
  Declarations declarations = static_cast<const Declarations&>(traced_);
  for (std::size_t dim = 0; dim < lanes_.size(); ++dim) {
    const auto extent = std::bit_cast<ExtentClass>(key[dim]);
    declarations.words[dim] = {0, static_cast<std::int64_t>(extent.capacity),
                               extent.divisible != 0 ? zero_bits(lanes_[dim]) : 0};
  }
  std::vector<int> storage;
  for (std::size_t position = 0; position < vector_axes_.size(); ++position) {
    const Parameter& parameter = traced_.signature->parameters[position];
    const auto tensor = std::bit_cast<TensorClass>(key[lanes_.size() + position]);
    storage.push_back(tensor.storage);
    if (parameter.is_optional)
      declarations.words[parameter.presence_word()] = {tensor.present, tensor.present};
    declarations.tensors[position].aligned = tensor.aligned != 0;
    declarations.tensors[tensor.storage].written |= traced_.tensors[position].written;
    for (int axis = 0; axis < parameter.rank(); ++axis) {
      Facts& stride = declarations.words[parameter.stride_word(axis)];
      if ((tensor.unit_axes >> axis & 1) != 0)
        stride = {1, 1};
      else if (tensor.aligned != 0)
        stride.zero_bits = zero_bits(kAlignedBytes / bytes_of(parameter.dtype));
    }
  }
  return AliasMerger{traced_, declarations, std::move(storage)}.run();
}

}  // namespace pto::jit
