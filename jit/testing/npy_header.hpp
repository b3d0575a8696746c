// The header of a .npy file: a magic string, a version, and a Python dictionary literal.
#pragma once

#include <istream>
#include <string>

#include <pto/testing/npy.hpp>

namespace pto::jit {

struct NpyHeader {
  DType dtype = DType::FP32;  ///< For an integer type that pto lacks, the nearest.
  int element_bytes = 4;
  bool is_unsigned = false;
  Dimensions shape;
  bool big_endian = false;
  bool fortran_order = false;
};

/// What is wrong with a file, before the caller adds its name.
struct BadNpy {
  std::string reason;
};

/// Leaves `file` at the first element, having checked that all of them are there.
NpyHeader read_npy_header(std::istream& file);
std::string format_npy_header(DType dtype, const Dimensions& shape);

}  // namespace pto::jit
