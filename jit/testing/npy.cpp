#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <vector>

#include <pto/testing/npy.hpp>

#include "jit/ir/number.hpp"
#include "jit/runtime/backend.hpp"
#include "jit/runtime/float_mode.hpp"
#include "jit/runtime/save_file.hpp"
#include "jit/testing/npy_header.hpp"

namespace pto {
namespace {

using namespace jit;

NpyHeader open_npy(std::ifstream& file, const std::string& path, const Site& site) {
  // Opening a pipe would wait for a writer.
  std::error_code ignored;
  if (const auto status = std::filesystem::status(path, ignored);
      exists(status) && !is_regular_file(status))
    fail({}, site, "cannot read {}: it is not a plain file", path);
  file.open(path, std::ios::binary);
  if (!file) fail({}, site, "cannot open {}: {}", path, std::strerror(errno));
  try {
    return read_npy_header(file);
  } catch (const BadNpy& bad) {
    fail({}, site, "cannot read {}: {}", path, bad.reason);
  }
}

/// Where the element at a row-major position is in a column-major file.
std::int64_t fortran_position(const Dimensions& shape, std::int64_t position) {
  std::int64_t stored = 0;
  for (std::size_t axis = shape.size(); axis-- > 0; position /= shape[axis])
    stored = (stored * shape[axis]) + (position % shape[axis]);
  return stored;
}

/// Nothing for an unsigned number past INT64.
std::optional<Number> decode(const NpyHeader& header, const char* element) {
  if (is_float(header.dtype)) return load_element(header.dtype, element);
  std::uint64_t bits = 0;
  std::memcpy(&bits, element, header.element_bytes);
  const int unused = header.is_unsigned ? 0 : 64 - (8 * header.element_bytes);
  const std::int64_t value = static_cast<std::int64_t>(bits << unused) >> unused;
  if (header.is_unsigned && value < 0) return std::nullopt;
  return convert(Number::from_integer(value), DType::INT64, header.dtype);
}

}  // namespace

testing::NpyInfo testing::npy_info(const std::string& path, std::source_location here) {
  std::ifstream file;
  const NpyHeader header = open_npy(file, path, {"read_npy", here});
  return {header.dtype, header.shape};
}

void detail::read_npy(const std::string& path, const Layout& into, const Site& site) try {
  const StandardFloatMode mode;
  std::ifstream file;
  const NpyHeader header = open_npy(file, path, site);
  if (is_float(header.dtype) != is_float(into.dtype))
    fail({}, site, "{} holds {}, which are not read as {}", path,
         is_float(header.dtype) ? "floats" : "integers or bools", name_of(into.dtype));
  const std::int64_t count = element_count(into.shape);
  const int size = header.element_bytes;
  std::vector<char> stored(count * size);
  if (header.shape != into.shape || !file.read(stored.data(), std::ssize(stored)))
    fail({}, site, "{} changed while it was read", path);
  if (count == 0) return;

  if (header.big_endian)
    for (auto element = stored.begin(); element != stored.end(); element += size)
      std::reverse(element, element + size);
  // Narrow and unsigned integers are checked, and any byte but zero is true.
  if (header.fortran_order || header.dtype != into.dtype || !is_float(into.dtype)) {
    std::vector<char> converted(count * bytes_of(into.dtype));
    for (std::int64_t position = 0; position < count; ++position) {
      const std::int64_t at =
          header.fortran_order ? fortran_position(header.shape, position) : position;
      const std::optional<Number> decoded = decode(header, &stored[at * size]);
      if (!decoded) fail({}, site, "element {} of {} is too large for INT64", position, path);
      const Number given = *decoded;
      const Number value = convert(given, header.dtype, into.dtype);
      if (is_float(into.dtype) ? overflowed(given.real(), value, into.dtype) : value != given)
        fail({}, site, "element {} of {} is {}, which does not fit {}", position, path,
             jit::to_string(header.dtype, given), name_of(into.dtype));
      store_element(into.dtype, &converted[position * bytes_of(into.dtype)], value);
    }
    stored = std::move(converted);
  }
  into.device.backend().upload(into.data, stored.data(), stored.size());
} catch (const std::bad_alloc&) {
  no_room_on_host(into, site);
}

void detail::write_npy(const std::string& path, const Layout& from, const Site& site) try {
  const StandardFloatMode mode;
  const DType host = is_narrow_float(from.dtype) ? DType::FP32 : from.dtype;
  const DType stored = from.dtype == DType::FP16 ? from.dtype : host;
  const std::int64_t count = element_count(from.shape);
  std::vector<char> bytes(count * bytes_of(host));
  copy_to_host(from, bytes.data());
  for (std::int64_t position = 0; stored != host && position < count; ++position)
    store_element(stored, &bytes[position * bytes_of(stored)],
                  load_element(host, &bytes[position * bytes_of(host)]));

  const std::string_view elements{bytes.data(), static_cast<std::size_t>(count * bytes_of(stored))};
  if (const std::error_code error =
          save_file(path, {format_npy_header(stored, from.shape), elements}))
    fail({}, site, "cannot write {}: {}", path, error.message());
} catch (const std::bad_alloc&) {
  no_room_on_host(from, site);
}

}  // namespace pto
