#include "backends/cpu/emit/reductions.hpp"

#include <cmath>

#include <llvm/Analysis/VectorUtils.h>

#include "backends/cpu/emit/arithmetic.hpp"
#include "backends/cpu/emit/maths.hpp"
#include "backends/cpu/plan/vectors.hpp"

namespace pto::jit::cpu {
namespace {

/// Setting every bit of a lane that met a NaN is quicker than selecting the NaN itself.
Lanes combine(Code& code, Op combiner, Lanes a, Lanes b) {
  if (!a->getType()->isFPOrFPVectorTy() || (combiner != Op::Max && combiner != Op::Min))
    return emit_combine(code, combiner, a, b);
  llvm::Type* bits = Code::like(a, code.getIntNTy(a->getType()->getScalarSizeInBits()));
  const Lanes chosen = code.CreateSelect(
      combiner == Op::Max ? code.CreateFCmpOGT(a, b) : code.CreateFCmpOLT(a, b), a, b);
  return code.CreateBitCast(code.CreateOr(code.CreateBitCast(chosen, bits),
                                          code.CreateSExt(code.CreateFCmpUNO(a, b), bits)),
                            a->getType());
}

}  // namespace

Reductions::Reductions(Frame& frame, Value sweep, int lanes)
    : frame_(frame),
      code_(frame.code),
      domain_(sweep->shape()),
      inner_(inner_axis(domain_)),
      lanes_(lanes) {
  for (const Value node : sweep->regions[0].nodes)
    if (is_reduction(node->op) || node->op == Op::RunningMax) nodes_.push_back(node);
}

DType Reductions::accumulator_type(Value node) const {
  const bool is_long_sum =
      combiner_of(node) == Op::Add && frame_.program.capacity(domain_[inner_]) > kLongestFloatSum;
  return is_long_sum && node->dtype() == DType::FP32 ? DType::FP64 : node->dtype();
}

Lanes Reductions::identity(Value node, DType dtype, int lanes) {
  return code_.splat(code_.constant(dtype, identity_of(combiner_of(node), dtype)), lanes);
}

Lanes Reductions::fold(Op combiner, Lanes vector, int lanes) {
  for (int half = Code::lanes_of(vector) / 2; half >= lanes; half /= 2)
    vector = combine(code_, combiner, code_.part(vector, 0, half), code_.part(vector, half, half));
  return vector;
}

void Reductions::begin_sweep() {
  for (const Value node : nodes_) {
    if (node->op == Op::Peak) continue;
    if (is_along_vectors(node)) {
      partials_[node] =
          code_.local(Code::vector_of(code_.register_type(accumulator_type(node)), lanes_));
      continue;
    }
    code_.loop(code_.index(0), frame_.extent(domain_.cols), lanes_, [&](Lanes col) {
      code_.store(node->dtype(), frame_.variable_address(node->index(), {nullptr, col}),
                  identity(node, node->dtype(), lanes_));
    });
  }
}

void Reductions::begin_line() {
  for (const Value node : nodes_)
    if (partials_.contains(node))
      code_.CreateStore(identity(node, accumulator_type(node), lanes_), partials_[node]);
}

Lanes Reductions::track_maximum(Value node, Lanes x, Lanes inside) {
  const int width = Code::lanes_of(x);
  if (inside != nullptr) x = code_.CreateSelect(inside, x, identity(node, node->dtype(), width));
  const Lanes previous = previous_maxima_[node] = code_.read(partials_[node]);
  const Lanes maximum = combine(code_, Op::Max, fold(Op::Max, x, lanes_), previous);
  code_.CreateStore(maximum, partials_[node]);

  const Lanes is_empty = code_.CreateFCmpOEQ(maximum, identity(node, node->dtype(), lanes_));
  const Lanes shift =
      code_.CreateSelect(is_empty, llvm::Constant::getNullValue(maximum->getType()), maximum);
  return width == lanes_
             ? shift
             : llvm::concatenateVectors(code_, llvm::SmallVector<Lanes>(width / lanes_, shift));
}

Lanes Reductions::rescaled(Value sum, Lanes partial, Lanes old_maximum, Lanes new_maximum) {
  const Lanes rate = code_.splat(frame_.values[sum->operands[2]], lanes_);
  const Lanes grew = code_.CreateAnd(
      code_.CreateFCmpUNE(old_maximum, new_maximum),
      code_.CreateFCmpUNE(old_maximum, llvm::ConstantFP::get(old_maximum->getType(), -HUGE_VAL)));
  // The maximum soon stops growing, so a branch is cheaper than an exponential.
  return code_.guarded(code_.CreateOrReduce(grew), partial, [&] {
    const Lanes factor =
        emit_exp(code_, code_.CreateFMul(code_.CreateFSub(old_maximum, new_maximum), rate));
    return code_.CreateSelect(
        grew, code_.CreateFMul(partial, code_.CreateFPExt(factor, partial->getType())), partial);
  });
}

void Reductions::accumulate(Value node, Lanes terms, Lanes inside, const PerAxis<Lanes>& position) {
  if (node->op == Op::Peak) return;
  const Op combiner = combiner_of(node);
  const DType dtype = node->dtype();
  if (!is_along_vectors(node)) {
    const Lanes address = frame_.variable_address(node->index(), position);
    code_.store(dtype, address,
                combine(code_, combiner, terms, code_.load(dtype, address, Code::lanes_of(terms))));
    return;
  }
  if (inside != nullptr)
    terms = code_.CreateSelect(inside, terms, identity(node, dtype, Code::lanes_of(terms)));
  Lanes partial = code_.read(partials_[node]);
  if (node->op == Op::ScaledSum) {
    const Value running = node->operands[1];
    partial = rescaled(node, partial, previous_maxima_[running], code_.read(partials_[running]));
  }
  terms = emit_cast(code_, fold(combiner, terms, lanes_), dtype, accumulator_type(node));
  code_.CreateStore(combine(code_, combiner, terms, partial), partials_[node]);
}

llvm::StructType* Reductions::record_type() const {
  llvm::SmallVector<llvm::Type*> fields;
  for (const Value node : nodes_)
    if (partials_.contains(node)) fields.push_back(partials_.at(node)->getAllocatedType());
  return llvm::StructType::get(code_.getContext(), fields);
}

void Reductions::save(Lanes record) {
  for (unsigned field = 0; const Value node : nodes_)
    if (partials_.contains(node))
      code_.CreateStore(code_.read(partials_[node]),
                        code_.CreateStructGEP(record_type(), record, field++));
}

void Reductions::merge(Lanes record) {
  std::map<Value, Lanes> saved;
  std::map<Value, Lanes> own;
  for (unsigned field = 0; const Value node : nodes_) {
    if (!partials_.contains(node)) continue;
    Lanes ours = own[node] = code_.read(partials_[node]);
    Lanes theirs = saved[node] =
        code_.CreateLoad(ours->getType(), code_.CreateStructGEP(record_type(), record, field++));
    if (node->op == Op::ScaledSum) {
      const Value running = node->operands[1];
      const Lanes maximum = code_.read(partials_[running]);
      ours = rescaled(node, ours, own[running], maximum);
      theirs = rescaled(node, theirs, saved[running], maximum);
    }
    code_.CreateStore(combine(code_, combiner_of(node), theirs, ours), partials_[node]);
  }
}

void Reductions::end_line(const PerAxis<Lanes>& position) {
  const auto total = [&](Value node, Lanes partial) {
    return code_.CreateExtractElement(fold(combiner_of(node), partial, 1), std::uint64_t{0});
  };
  std::map<Value, Lanes> peaks;
  for (const Value node : nodes_) {
    if (!is_along_vectors(node)) continue;
    if (node->op == Op::RunningMax) {
      peaks[node] = total(node, code_.read(partials_[node]));
      continue;
    }
    Lanes result = nullptr;
    if (node->op == Op::Peak) {
      result = peaks[node->operands[0]];
    } else {
      Lanes partial = code_.read(partials_[node]);
      if (node->op == Op::ScaledSum) {
        const Value running = node->operands[1];
        partial = rescaled(node, partial, code_.read(partials_[running]),
                           code_.splat(peaks[running], lanes_));
      }
      result = emit_cast(code_, total(node, partial), accumulator_type(node), node->dtype());
    }
    code_.store(node->dtype(), frame_.variable_address(node->index(), position), result);
  }
}

}  // namespace pto::jit::cpu
