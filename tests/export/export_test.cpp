// What export_kernel refuses, and how many stages it takes. run.sh tests what it writes.
#include <pto/export.hpp>

#include "tests/support/test.hpp"

namespace pto::test {
namespace {

TEST_CASE("an export with a bad name, target, argument or folder is refused, and writes nothing") {
  const auto negate =
      kernel("negate", [](InOut<FP32, 8> x) { store(-load<1, 8>(x, {0}), {0}, x); });
  const Device host{"ref"};
  const TemporaryFolder folder;
  const auto refuses = [&](const ExportOptions& options, Int size, const char* words) {
    return throws([&] { export_kernel(negate, options, host, Tensor<FP32>{host, {size}}); },
                  {"'negate'", words, __FILE__});
  };
  CHECK(refuses({folder / "negate.o", "cpu"}, 8, "the name of a C function"));
  CHECK(refuses({folder / "negate"}, 8, "cannot export for 'ref'"));
  CHECK(refuses({folder / "negate", "sm_75"}, 8, "cannot export for 'sm_75'"));
  CHECK(refuses({folder / "negate", "sm_99"}, 8, "cannot export for 'sm_99'"));
  if (Device::available("cpu")) {
    CHECK(refuses({folder / "negate", "cpu"}, 9, "argument 1 has the shape [9]"));
    CHECK(refuses({"/dev/null/negate", "cpu"}, 8, "cannot write /dev/null/negate.o"));
  }
  CHECK(folder.files().empty());
}

TEST_CASE("an export refuses interleaved views, which its entry could never be given") {
  if (!Device::available("cpu")) skip("it needs the cpu device");
  const auto copy = kernel(
      "copy", [](In<FP32, 2, 4> x, Out<FP32, 2, 4> y) { store(load<2, 4>(x, {0, 0}), {0, 0}, y); });
  const Device host{"ref"};
  const TemporaryFolder folder;
  const Tensor<FP32> both{host, {2, 8}};
  CHECK(throws(
      [&] {
        export_kernel(copy, {folder / "copy", "cpu"}, host, both.slice(1, 0, 4),
                      both.slice(1, 4, 8));
      },
      {"argument 2 is interleaved with argument 1"}));
}

TEST_CASE("an export is refused a name that its header could not define") {
  const auto one = kernel("one", [](Out<FP32, 1> out) { write(1, {0}, out); });
  const Tensor<FP32> x{Device{"ref"}, {1}};
  const TemporaryFolder folder;
  for (const char* name :
       {"double", "class", "restrict", "free", "NULL", "size_t", "pto_error", "_Bool"})
    CHECK(throws([&] { export_kernel(one, {folder / name, "cpu"}, x.device(), x); },
                 {name, "already uses", line()}));
  CHECK(folder.files().empty());
}

TEST_CASE("an export has only the stages that it cannot do without") {
  if (!Device::available("cpu")) skip("it needs the cpu device");
  const Device cpu{"cpu"};
  const TemporaryFolder folder;
  const auto header_of = [&](const auto& exported, const auto&... arguments) {
    export_kernel(exported, {folder / "k"}, cpu, arguments...);
    return read_file(folder / "k.h");
  };
  const auto scale = kernel("scale", [](In<FP32, V> weights, InOut<FP32, N, 8> x) {
    const Scalar<FP32> weight = item(row_max(load<1, V>(weights, {0})));
    for (const Index i : grid(size(N))) store(load<1, 8>(x, {i, 0}) * weight, {i, 0}, x);
  });
  const Tensor<FP32> weights{cpu, {1 << 18}}, x{cpu, {4, 8}};
  CHECK(contains(scale.explain(cpu, weights, x), {"takes 2 launches"}));
  CHECK(contains(header_of(scale, weights, x), {"k_stage_count = 1 "}));

  const auto sum = kernel("sum", [](In<FP32, 4, 8> rows, Out<FP32, 8> sums) {
    for (const Index i : grid(4)) grid_sum(load<1, 8>(rows, {i, 0}), {0}, sums);
  });
  CHECK(contains(header_of(sum, x, Tensor<FP32>{cpu, {8}}), {"k_stage_count = 2 "}));
}

}  // namespace
}  // namespace pto::test
