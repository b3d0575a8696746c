// Many results from one kernel. Each is stored in a plane of its own, over a mark that shows which
// elements were valid.
#pragma once

#include "tests/support/test.hpp"

namespace pto::test {

inline constexpr int kPlaneRows = 12;
inline constexpr int kPlaneCols = 40;

template <class T>
using PlanesOut = Out<T, M, kPlaneRows, kPlaneCols>;

template <class P, TileLike... Xs>
void store_planes(const P& out, const Xs&... tiles) {
  int plane = 0;
  (store(tiles, {plane++, 0, 0}, out), ...);
}

using Formula = std::function<double(Int row, Int col)>;

/// Checks the planes in the order in which they were stored.
template <class T>
class Planes : public Tensor<T> {
 public:
  static constexpr double kMark = T::dtype == DType::Bool ? 1 : 127;

  explicit Planes(const Device& device, Int count = 24)
      : Tensor<T>(filled<T>(device, {count, kPlaneRows, kPlaneCols}, kMark)) {}

  Verdict next_is(Int rows, Int cols, const Formula& element) {
    const Int plane = next_++;
    return is_equal(this->slice(0, plane, plane + 1),
                    tabulate(kPlaneRows, kPlaneCols, [&](Int i, Int j) {
                      return i < rows && j < cols ? element(i, j) : kMark;
                    }));
  }

 private:
  Int next_ = 0;
};

/// Numbers below 101 that every element type holds, or for Bool their lowest bits.
inline Formula samples(DType dtype, Int seed) {
  return [=](Int row, Int col) {
    const Int number = ((row * 37) + (col * 11) + (seed * 53)) % 101;
    return static_cast<double>(dtype == DType::Bool ? number % 2 : number);
  };
}

template <class T>
Tensor<T> matrix_of(const Device& device, Int rows, Int cols, const Formula& element) {
  return tensor_of<T>(device, {rows, cols}, tabulate(rows, cols, element));
}

/// The padding of this tile holds the tensor's own elements, where a limited load would give zeros.
template <Extent R, Extent C, class P>
auto load_ragged(const P& tensor, const Index& rows, const Index& cols) {
  return set_validshape(load<R, C>(tensor, {0, 0}), rows, cols);
}

/// NVRTC is slow, so where it only compiles the kernels it sees one type of each size.
template <class Body>
void for_number_types(const Device& device, const Body& body) {
  for_types<FP32, BF16, UINT8, INT64>(device, body);
  if (!is_stand_in(device)) for_types<FP64, FP16, INT8, INT32>(device, body);
}

template <class Body>
void for_all_types(const Device& device, const Body& body) {
  for_number_types(device, body);
  for_types<Bool>(device, body);
}

/// Full, ragged in each way, and empty in each way, for a tile of [6, 20].
inline constexpr std::pair<Int, Int> kRegions[] = {{6, 20}, {4, 20}, {6, 13},
                                                   {3, 1},  {0, 20}, {6, 0}};

}  // namespace pto::test
