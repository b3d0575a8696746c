#include "jit/runtime/launch/definition.hpp"

#include "jit/derivatives/derivatives.hpp"
#include "jit/runtime/float_mode.hpp"
#include "jit/runtime/fork_guard.hpp"
#include "jit/runtime/launch/compilation.hpp"
#include "jit/trace/tracer.hpp"

namespace pto::jit {

Definition::Definition(Signature signature, std::unique_ptr<detail::KernelBody> body,
                       const Site& site)
    : signature_(std::make_shared<Signature>(std::move(signature))),
      body_(std::move(body)),
      site_(site) {}

Definition::Definition(Signature signature, std::shared_ptr<Definition> original, Op mode)
    : signature_(std::make_shared<Signature>(std::move(signature))),
      original_(std::move(original)),
      mode_(mode) {}

const Definition::Traced& Definition::traced() {
  if (is_traced_.load(std::memory_order_acquire)) return *traced_;
  const ForkGuard no_fork;
  const StandardFloatMode mode;
  const std::scoped_lock lock{mutex_};
  if (traced_) return *traced_;

  std::optional<Program> recorded;
  if (body_) recorded = trace(signature_, *body_, site_);
  if (recorded && !mentions_derivatives(*recorded)) {
    traced_ = std::make_unique<Traced>(std::nullopt, std::move(*recorded));
  } else {
    Program program =
        derived(recorded ? &*recorded : nullptr, std::vector<Facts>(signature_->word_count));
    traced_ = std::make_unique<Traced>(std::move(recorded), std::move(program));
  }
  is_traced_.store(true, std::memory_order_release);
  return *traced_;
}

Program Definition::expanded(const Program* recorded, std::span<const Facts> words) {
  if (!original_) return expand_derivatives(*recorded, words);
  const Traced& inner = original_->traced();
  const Program program =
      original_->expanded(inner.recorded ? &*inner.recorded : &inner.program, words);
  return (mode_ == Op::Jvp ? jvp_of_kernel : vjp_of_kernel)(program, signature_, words);
}

Program Definition::derived(const Program* recorded, std::span<const Facts> words) {
  std::optional<Program> result;
  run_compilation(original_ ? original_->program() : *recorded,
                  [&] { result = finish_derivatives(expanded(recorded, words)); });
  return std::move(result).value();
}

/// Derivatives are taken again for each class, so that an absent tensor has no part in them.
Program Definition::specialise(ClassKey key) {
  const Traced& all = traced();
  const bool has_options = std::ranges::any_of(signature_->parameters, &Parameter::is_optional);
  if (!has_options || (!original_ && !all.recorded))
    return all.specialiser.specialise(all.program, key);
  return all.specialiser.specialise(derived(all.recorded ? &*all.recorded : nullptr,
                                            all.specialiser.declare(all.program, key).words),
                                    key);
}

}  // namespace pto::jit
