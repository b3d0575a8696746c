// Writes schedule.h, for stages whose extents take every operation on every type and whose
// temporaries have every layout, and schedule.bin, with what the JIT makes of many launches.
// compare_schedules.c reads both.
#include <cmath>
#include <fstream>

#include "jit/export/schedule.hpp"
#include "jit/ir/builder.hpp"

namespace {

using namespace pto;
using namespace jit;

constexpr DType kTypes[] = {DType::FP64,  DType::FP32,  DType::FP16,  DType::BF16, DType::INT8,
                            DType::UINT8, DType::INT32, DType::INT64, DType::Bool};
constexpr std::int64_t kSizes[] = {0, 1, 5, 64, 1000, std::int64_t{1} << 40};

// A launch gives three operands of each type, and then the temporaries' extents.
constexpr int kOperands = 3;
constexpr int kFirstSize = kOperands * std::size(kTypes);
constexpr int kGivenWords = kFirstSize + detail::kMaxRank;

int operand_word(DType dtype, int position) {
  return (kOperands * static_cast<int>(dtype)) + position;
}

Declarations any_words() {
  Declarations declarations;
  declarations.words.resize(kGivenWords);
  return declarations;
}

struct Sampler {
  Builder out{any_words(), Folding::Off};
  Stages stages;
  int word_count = kGivenWords;

  void add_extent(Value value) {
    const HostValue extent{out.cast(value, DType::INT64)};
    if (extent.is_known()) stages.extents.emplace_back(word_count++, extent);
  }

  /// An extent is an integer, so a float also shows its fraction, and whether it is a number.
  void observe(Value value) {
    add_extent(value);
    if (!is_float(value->dtype())) return;
    add_extent(out.apply(Op::Mul, {out.cast(value, DType::FP64), out.real(DType::FP64, 0x1p54)}));
    add_extent(out.apply(Op::Eq, {value, value}));
  }

  void add_operations(DType dtype) {
    const auto operand = [&](int k) { return out.argument(operand_word(dtype, k), dtype); };
    for (int code = 0; code < static_cast<int>(Op::Select); ++code) {
      const auto op = static_cast<Op>(code);
      std::vector operands = {operand(0), operand(1), operand(2)};
      operands.resize(info(op).arity);
      if (accepts(op, dtype)) observe(out.apply(op, operands));
    }
    for (const DType to : kTypes) observe(out.cast(operand(0), to));
    observe(out.select(out.cast(operand(2), DType::Bool), operand(0), operand(1)));
    observe(out.constant(dtype, limit_of(dtype, false)));
    observe(out.constant(dtype, convert(Number::from_real(-2.7), DType::FP64, dtype)));
  }

  void add_temporaries() {
    std::vector<Size> extents;
    for (int rank = 1; rank <= detail::kMaxRank; ++rank) {
      extents.push_back(rank == 3 ? Size{7} : Size::named(kFirstSize + rank - 1));
      for (int unit_axis = 0; unit_axis < rank; ++unit_axis) {
        const DType dtype = kTypes[stages.temporaries.size() % std::size(kTypes)];
        stages.temporaries.push_back({{Role::InOut, dtype, extents, word_count}, unit_axis});
        word_count = stages.temporaries.back().end_word();
      }
    }
  }
};

/// With ties, subnormals and overflows of each float type.
std::vector<Number> corners_of(DType dtype) {
  std::vector<Number> corners = {limit_of(dtype, false), limit_of(dtype, true)};
  for (const std::int64_t integer : {0L, 1L, -1L, 3L, -7L, 63L, 64L, 257L, 2051L, 65519L, 65520L,
                                     (1L << 24) + 1, (1L << 60) + (1L << 36) + 1})
    corners.push_back(convert(Number::from_integer(integer), DType::INT64, dtype));
  for (const double real : {0.1, -0.5, 2.5, 3e-8, 1e-5, 1e-39, 3e38, 1e300, std::nan("")})
    corners.push_back(convert(Number::from_real(real), DType::FP64, dtype));
  return corners;
}

}  // namespace

int main() {
  Sampler sampler;
  for (const DType dtype : kTypes) sampler.add_operations(dtype);
  sampler.add_temporaries();
  std::ofstream{"schedule.h"} << write_schedule(sampler.stages)
                              << "enum { kGivenWords = " << kGivenWords << " };\n";

  std::ofstream launches{"schedule.bin", std::ios::binary};
  const std::size_t count = corners_of(DType::FP64).size();
  for (std::size_t launch = 0; launch < count * count; ++launch) {
    std::vector<std::int64_t> words(sampler.word_count);
    const std::size_t chosen[] = {launch, launch / count, launch + (launch / count)};
    for (const DType dtype : kTypes)
      for (int k = 0; k < kOperands; ++k)
        store_element(dtype, &words[operand_word(dtype, k)], corners_of(dtype)[chosen[k] % count]);
    for (int axis = 0; axis < detail::kMaxRank; ++axis)
      words[kFirstSize + axis] = kSizes[(launch >> axis) % std::size(kSizes)];
    words.push_back(sampler.stages.measure(words.data()));
    launches.write(reinterpret_cast<const char*>(words.data()), 8 * std::ssize(words));
  }
}
