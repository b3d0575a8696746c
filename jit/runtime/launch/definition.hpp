// What kernels that differ only in their options share: a body, or another kernel and a way to
// derive it, and the program that comes of that.
#pragma once

#include <atomic>
#include <mutex>

#include "jit/runtime/launch/specialise.hpp"

namespace pto::jit {

class Definition {
 public:
  Definition(Signature signature, std::unique_ptr<detail::KernelBody> body, const Site& site);
  /// `mode` is Jvp or Vjp.
  Definition(Signature signature, std::shared_ptr<Definition> original, Op mode);

  [[nodiscard]] Signature& signature() { return *signature_; }
  /// For launches that have every optional tensor. A failed trace is not remembered, so every use
  /// reports it.
  const Program& program() { return traced().program; }
  const Specialiser& specialiser() { return traced().specialiser; }
  /// The program for one class of launches.
  Program specialise(ClassKey key);

 private:
  struct Traced {
    /// As the body recorded it, if that is not yet the program.
    std::optional<Program> recorded;
    Program program;
    Specialiser specialiser{program};
  };

  const Traced& traced();
  /// With the marks that further derivatives need.
  Program expanded(const Program* recorded, std::span<const Facts> words);
  Program derived(const Program* recorded, std::span<const Facts> words);

  std::shared_ptr<Signature> signature_;
  std::unique_ptr<detail::KernelBody> body_;
  Site site_;
  std::shared_ptr<Definition> original_;
  Op mode_ = Op::Jvp;
  std::mutex mutex_;
  std::unique_ptr<Traced> traced_;
  std::atomic<bool> is_traced_ = false;
};

}  // namespace pto::jit
