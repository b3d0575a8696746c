// A vector/cube machine: its buffers, the paths between them, its pipes and what their work costs.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <pto/sim.hpp>

#include "jit/support.hpp"

namespace pto::jit::sim {

/// The on-chip buffers, numbered as in MemorySpace, and the memory that holds tensors.
enum class Space : std::uint8_t { Vec, Mat, Left, Right, Acc, Bias, DDR };
inline constexpr int kBufferCount = static_cast<int>(Space::DDR);
inline constexpr std::array<std::string_view, kBufferCount + 1> kSpaceNames = {
    "Vec", "Mat", "Left", "Right", "Acc", "Bias", "DDR"};

/// S runs scalar code and issues work to the others: first the vector core's, then the cube core's.
enum class Pipe : std::uint8_t { S, MTE2, V, MTE3, CubeMTE2, MTE1, M, FIX, CubeMTE3 };
inline constexpr int kPipeCount = static_cast<int>(Pipe::CubeMTE3) + 1;
inline constexpr std::array<std::string_view, kPipeCount> kPipeNames = {
    "S", "MTE2", "V", "MTE3", "cube MTE2", "MTE1", "M", "FIX", "cube MTE3"};

constexpr Space space_of(MemorySpace memory) { return static_cast<Space>(memory); }
constexpr std::string_view label(Space space) { return kSpaceNames[static_cast<int>(space)]; }
constexpr std::string_view label(Pipe pipe) { return kPipeNames[static_cast<int>(pipe)]; }
constexpr bool is_on_cube(Pipe pipe) { return pipe >= Pipe::CubeMTE2; }

/// An array with an entry for each enumerator.
template <class Key, class T, int Count>
struct Table : std::array<T, Count> {
  using Entries = std::array<T, Count>;
  T& operator[](Key key) { return Entries::operator[](static_cast<int>(key)); }
  const T& operator[](Key key) const { return Entries::operator[](static_cast<int>(key)); }
};
template <class T>
using PerBuffer = Table<Space, T, kBufferCount>;
template <class T>
using PerPipe = Table<Pipe, T, kPipeCount>;

struct Buffer {
  std::int64_t bytes = 0;
  std::int64_t alignment = 1;
  std::int64_t row_multiple = 1;  ///< A tile's rows are padded to a multiple of this,
  std::int64_t row_bytes = 1;     ///< and each row to a multiple of this.
};

struct Path {
  Space from, to;
  Pipe pipe;
  double bytes_per_cycle;
};

struct VectorCost {
  double startup = 0;  ///< Paid once by instructions that run back to back.
  double per_repeat = 0;
  double per_row = 0;
};

/// What all cores share on the way to a tensor. As it starts, it holds nobody up.
struct SharedMemory {
  double ddr_bytes_per_cycle = std::numeric_limits<double>::infinity();
  double l2_bytes_per_cycle = std::numeric_limits<double>::infinity();
  std::int64_t l2_bytes = 0;
  std::int64_t line_bytes = 512;
  double miss_cycles = 0;
};

struct Machine {
  std::string name, description, timing_model;
  /// A built-in machine's name, or a digest of what its file says.
  std::string identity;
  double clock_ghz = 0;
  std::int64_t cube_cores = 0, vector_cores = 0;
  std::int64_t flag_ids = 0;
  std::int64_t repeat_bytes = 0;
  std::int64_t gather_bytes = 0;  ///< What each element costs when no stride is one.
  double flag_cycles = 0, cube_startup_cycles = 0, scalar_cycles = 0, scalar_tensor_cycles = 0;
  double launch_cycles = 0, transfer_startup_cycles = 0;
  SharedMemory memory;
  PerBuffer<Buffer> buffers = {};
  std::vector<Path> paths;
  std::vector<DType> vector_types;
  std::map<DType, double> cube_cycles_per_fractal;
  std::map<std::string, VectorCost, std::less<>> vector_costs;
  std::vector<pto::sim::Constant> constants;

  /// Null if data cannot go that way in one step.
  [[nodiscard]] const Path* path(Space from, Space to) const;
  /// The spaces after `from` on a shortest way to `to`; empty if there is none.
  [[nodiscard]] std::vector<Space> route(Space from, Space to) const;
  [[nodiscard]] bool has_vector_type(DType dtype) const;
  [[nodiscard]] const VectorCost& vector_cost(std::string_view instruction) const;
};

/// "a2a3", "a5", or the path of a JSON file. Throws an Error that names the faulty field.
Machine load_machine(std::string_view name);
Machine read_machine(std::istream& text);

}  // namespace pto::jit::sim
