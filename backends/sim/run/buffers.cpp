#include "backends/sim/run/buffers.hpp"

#include <algorithm>
#include <cstring>

#include "backends/sim/run/violation.hpp"

namespace pto::jit::sim {
namespace {

/// Visits the tile's bytes as runs, leaving out the padding after each row.
template <class Visit>
void for_each_run(const Operand& tile, std::int64_t first, const Visit& visit) {
  if (tile.pitch == tile.row_bytes()) {
    visit(first, tile.size.rows * tile.pitch);
    return;
  }
  for (std::int64_t row = 0; row < tile.size.rows; ++row)
    visit(first + (row * tile.pitch), tile.row_bytes());
}

}  // namespace

// Only the bytes that the stream names exist, since a launch makes buffers for dozens of cores.
Buffers::Buffers(const Stream& stream, const Machine& machine)
    : machine_(machine), vector_cores_(stream.vector_cores) {
  PerBuffer<std::int64_t> extent = {};
  for_each_instruction(stream.body, [&](const Instruction& instruction) {
    for_each_operand(instruction, [&](const Operand& operand) {
      if (operand.is_tile()) extent[operand.space] = std::max(extent[operand.space], operand.end());
    });
  });
  for (int buffer = 0; buffer < kBufferCount; ++buffer) {
    const std::int64_t bytes = std::min(extent.at(buffer), machine.buffers.at(buffer).bytes) *
                               width_of(static_cast<Space>(buffer));
    contents_.at(buffer).bytes.assign(bytes, kPoison);
    contents_.at(buffer).written.assign(bytes, 0);
  }
}

View Buffers::locate(const Operand& tile) {
  const Buffer& buffer = machine_.buffers[tile.space];
  if (tile.address < 0 || tile.end() > buffer.bytes)
    throw Violation{fmt::format("out of range: bytes {} to {} of {}, which has {}", tile.address,
                                tile.end(), label(tile.space), buffer.bytes)};
  if (tile.address % buffer.alignment != 0)
    throw Violation{fmt::format("misaligned: address {} of {} is not a multiple of {}",
                                tile.address, label(tile.space), buffer.alignment)};
  return {contents_[tile.space].bytes.data() + (tile.address * width_of(tile.space)),
          tile.dtype,
          tile.size,
          {tile.size.rows > 1 ? tile.pitch : 0, tile.size.cols > 1 ? bytes_of(tile.dtype) : 0}};
}

View Buffers::read(const Operand& tile) {
  const View view = locate(tile);
  const unsigned char* written = contents_[tile.space].written.data();
  const std::int64_t first = tile.address * width_of(tile.space);
  for_each_run(tile, first, [&](std::int64_t start, std::size_t count) {
    if (const void* gap = std::memchr(written + start, 0, count))
      throw Violation{
          fmt::format("reads byte {} of {}, which nothing has written",
                      (static_cast<const unsigned char*>(gap) - written) / width_of(tile.space),
                      label(tile.space))};
  });
  return view;
}

View Buffers::write(const Operand& tile) {
  const View view = locate(tile);
  const std::int64_t first = tile.address * width_of(tile.space);
  for_each_run(tile, first, [&](std::int64_t start, std::size_t count) {
    std::memset(contents_[tile.space].written.data() + start, 1, count);
  });
  return view;
}

}  // namespace pto::jit::sim
