// The verifier, and what the shared passes must achieve for the back ends to be fast.
#include "jit/ir/builder.hpp"
#include "jit/ir/printer.hpp"
#include "jit/ir/verifier.hpp"
#include "jit/runtime/backend.hpp"
#include "tests/support/test.hpp"

namespace pto::test {
namespace {

using detail::Op;

/// A device that only plans what is launched on it.
class Planner final : public jit::Backend {
 public:
  explicit Planner(const jit::Retention& retention) : retention_(retention) {}

  [[nodiscard]] std::string name() const override { return "planner"; }
  [[nodiscard]] std::string description() const override { return name(); }

  std::unique_ptr<jit::Executable> compile(const jit::Program& /*program*/,
                                           const KernelOptions& /*options*/) override {
    throw Error{"the planner runs nothing"};
  }

  jit::GeneratedSource generate(const jit::Program& program, const KernelOptions& /*options*/,
                                const jit::Observer& observer) override {
    planned_ = jit::plan(jit::lower(program, observer), [&](Int) { return retention_; }, observer);
    return {jit::to_string(*planned_), ".ir"};
  }

  [[nodiscard]] std::size_t count(Op op) const { return jit::find_all(planned_->body, op).size(); }

 private:
  jit::Retention retention_;
  std::optional<jit::Program> planned_;
};

constexpr jit::Retention kStreamed = {
    .hold_loads = false, .hold_cost = 1 << 30, .merge_exp_sums = true};
constexpr jit::Retention kHeld = {.hold_loads = true, .hold_cost = jit::kCostlyOperation};

std::string plan_hvp(Planner& planner) {
  const auto hvp = kernel("hvp", [](In<FP32, N, V> logits, In<FP32, N, V> tangent,
                                    Scalar<FP32> scale, Out<FP32, N, V> out) {
    for (const Index i : grid(size(N))) {
      const auto x = load<1, V>(logits, {i, 0});
      const auto u = load<1, V>(tangent, {i, 0});
      const auto e = row_expand_expdif(x, row_max(x));
      const auto p = row_expand_div(e, row_sum(e));
      store(p * row_expand_sub(u, row_sum(p * u)) * scale, {i, 0}, out);
    }
  });
  const Device device{planner};
  const Tensor<FP32> in{device, {2, 100}};
  return hvp.source(device, in, in, 1, Tensor<FP32>{device, {2, 100}});
}

TEST_CASE("a streamed Hessian-vector product takes two sweeps, with no masks or checks") {
  Planner planner{kStreamed};
  const std::string planned = plan_hvp(planner);
  INFO(planned);
  // A third, inside the only branch, redoes the weighted sum if it has overflowed.
  CHECK(planner.count(Op::Sweep) == 3);
  CHECK(planner.count(Op::If) == 1);
  CHECK(contains(planned, {"\n    sweep [1, V] {"}));
  CHECK(planner.count(Op::Mask) == 0);
  CHECK(planner.count(Op::Check) == 0);
}

TEST_CASE("a held Hessian-vector product loads each input once and takes one exponential") {
  Planner planner{kHeld};
  INFO(plan_hvp(planner));
  CHECK(planner.count(Op::Sweep) == 3);
  CHECK(planner.count(Op::Load) == 2);
  CHECK(planner.count(Op::Exp) + planner.count(Op::ExpDiff) == 1);
}

TEST_CASE("a mask remains only where a tile may be ragged") {
  const auto masks_with = [](int valid_cols) {
    const auto top = kernel("top", [=](In<FP32, 8, 64> in, Out<FP32, 8> out) {
      store(row_max(exp(load<8, 64>(in, {0, 0}, {.valid_cols = valid_cols}))), {0}, out);
    });
    Planner planner{kHeld};
    const Device device{planner};
    static_cast<void>(top.source(device, Tensor<FP32>{device, {8, 64}}, Tensor<FP32>{device, {8}}));
    return planner.count(Op::Mask);
  };
  CHECK(masks_with(64) == 0);
  CHECK(masks_with(40) == 1);
}

TEST_CASE("a sum that a branch may put in place of zeros needs no mask or check") {
  const auto centre = kernel("centre", [](InOut<FP32, N, V> rows) {
    for (const Index i : grid(size(N))) {
      const auto x = load<1, V>(rows, {i, 0});
      Tile<1, 1, FP32> total = zeros<1, 1, FP32>();
      when(item(row_max(x)) > 1, [&] { total = row_sum(x); });
      store(row_expand_sub(x, total + row_min(x)), {i, 0}, rows);
    }
  });
  Planner planner{kHeld};
  const Device device{planner};
  INFO(centre.source(device, Tensor<FP32>{device, {2, 100}}));
  CHECK(planner.count(Op::Mask) == 0);
  CHECK(planner.count(Op::Check) == 0);
}

void build_and_verify(const std::function<void(jit::Builder&)>& build) {
  jit::Declarations declarations;
  declarations.signature = std::make_shared<jit::Signature>(
      "by_hand", std::span<const detail::ParameterType>{}, detail::Site{});
  jit::Builder builder{declarations, jit::Folding::Off};
  build(builder);
  jit::verify(builder.finish(), "the test");
}

TEST_CASE("the verifier rejects operands of the wrong type") {
  const auto apply = [](Op op, DType left, DType right) {
    build_and_verify([=](jit::Builder& out) {
      out.add({op, {left}, {out.integer(1, left), out.integer(2, right)}});
    });
  };
  CHECK_NOTHROW(apply(Op::Add, DType::INT32, DType::INT32));
  CHECK(throws([&] { apply(Op::Add, DType::INT32, DType::INT64); },
               {"the test", "add", "ill-typed"}));
  CHECK(throws([&] { apply(Op::And, DType::FP32, DType::FP32); }, {"ill-typed"}));
  CHECK(throws([&] { apply(Op::Neg, DType::INT32, DType::INT32); }, {"ill-typed"}));
}

TEST_CASE("the verifier rejects a value used outside its region") {
  const auto leak_counter = [](jit::Builder& out) {
    jit::Node loop{Op::For, {}, {out.integer(0), out.integer(4), out.integer(1)}};
    out.open_region();
    const jit::Value counter =
        out.add_counter(loop.operands[0], loop.operands[1], loop.operands[2]);
    loop.regions.push_back(out.close_region());
    out.add(loop);
    out.apply(Op::Neg, {counter});
  };
  CHECK(throws([&] { build_and_verify(leak_counter); }, {"neg", "not defined there"}));
}

TEST_CASE("the verifier rejects an operation that it does not know, as a bug") {
  const auto add = [](Op op) {
    build_and_verify([=](jit::Builder& out) { out.add({op, {DType::FP32}}); });
  };
  CHECK(throws([&] { add(static_cast<Op>(250)); }, {"operation number 250"}));
  CHECK_THROWS_AS(add(Op::Carried), Error::Internal);
}

TEST_CASE("a compiler's bug keeps its kind through a launch, and stops a contest") {
  struct Buggy final : jit::Backend {
    [[nodiscard]] std::string name() const override { return "buggy"; }
    [[nodiscard]] std::string description() const override { return name(); }
    std::unique_ptr<jit::Executable> compile(const jit::Program& program,
                                             const KernelOptions& options) override {
      if (options.stages == 1) jit::internal_error("planted");
      if (options.stages == 2) std::ignore = program.variables.at(0);
      return Device{"ref"}.backend().compile(program, options);
    }
    jit::GeneratedSource generate(const jit::Program&, const KernelOptions&,
                                  const jit::Observer&) override {
      return {};
    }
  };
  static Buggy backend;
  const Device device{backend};
  const Tensor<FP32> x{device, {1}};
  const auto sound = kernel("one", [](Out<FP32, 1> out) { write(1, {0}, out); });
  for (const int stages : {1, 2}) {
    const auto broken = sound.with_options({.stages = stages});
    CHECK_THROWS_AS(broken(device, x), Error::Internal);
    CHECK_THROWS_AS(autotune({.file = ""}, {sound, broken}, device, x), Error::Internal);
  }
}

TEST_CASE("a program with other headers than the library's is refused") {
  for (const detail::Headers& headers :
       {detail::Headers{.revision = 0}, {.operations = "Neg Cbrt Abs"}, {.options_bytes = 4}}) {
    CHECK(throws([&] { Device{"ref", std::source_location::current(), headers}; },
                 {"headers of another version", line()}));
    CHECK(throws([&] { detail::make_kernel("k", {}, nullptr, {}, {}, headers); },
                 {"compile it again"}));
  }
}

}  // namespace
}  // namespace pto::test
