#include "jit/testing/npy_header.hpp"

#include <algorithm>
#include <charconv>

#include <fmt/ranges.h>

#include "jit/support.hpp"

namespace pto::jit {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::uint32_t kLongestHeader = 1 << 16;

struct Code {
  std::string_view text;
  DType dtype;
};
constexpr Code kCodes[] = {{"f8", DType::FP64},  {"f4", DType::FP32},  {"f2", DType::FP16},
                           {"i1", DType::INT8},  {"u1", DType::UINT8}, {"i4", DType::INT32},
                           {"i8", DType::INT64}, {"b1", DType::Bool},  {"i2", DType::INT32},
                           {"u2", DType::INT32}, {"u4", DType::INT64}, {"u8", DType::INT64}};

std::string take(std::istream& file, std::size_t count) {
  std::string bytes(count, '\0');
  if (!file.read(bytes.data(), std::ssize(bytes)))
    throw BadNpy{"it is truncated inside its header"};
  return bytes;
}

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

/// The text from the value of `key` onwards.
std::string_view entry(std::string_view dictionary, std::string_view key) {
  const std::size_t at = dictionary.find(key);
  if (at == std::string_view::npos) throw BadNpy{fmt::format("its header has no '{}'", key)};
  return skip(skip(dictionary.substr(at + key.size()), "'\""), ": ");
}

void parse_type(std::string_view text, NpyHeader& header) {
  if (text.starts_with('[')) throw BadNpy{"it holds a structured array; save one field"};
  text = skip(text, "'\"");
  const std::string_view code = text.substr(0, text.find_first_of("'\""));
  if (skip(code, "<>|=").starts_with('O'))
    throw BadNpy{"it holds an object array; save plain numbers"};
  const auto* found = std::ranges::find(kCodes, skip(code, "<>|="), &Code::text);
  if (found == std::end(kCodes))
    throw BadNpy{
        fmt::format("its element type {:?} is not float16, float32, float64, an integer or bool",
                    code.substr(0, 16))};
  header.dtype = found->dtype;
  header.element_bytes = found->text[1] - '0';
  header.is_unsigned = found->text[0] == 'u';
  header.big_endian = code.starts_with('>');
}

Dimensions parse_shape(std::string_view text) {
  if (!text.starts_with('(')) throw BadNpy{"its shape is not a tuple"};
  Dimensions shape;
  for (text = skip(text.substr(1), " "); !text.starts_with(')'); text = skip(text, "L, ")) {
    std::int64_t extent = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), extent);
    if (error == std::errc::result_out_of_range) throw BadNpy{"its shape has an absurd size"};
    if (error != std::errc{} || extent < 0) throw BadNpy{"its shape is not a tuple of sizes"};
    if (shape.size() == detail::kMaxRank)
      throw BadNpy{fmt::format("its shape has more than {} dimensions", detail::kMaxRank)};
    shape.push_back(extent);
    text.remove_prefix(end - text.data());
  }
  return shape.size() == 0 ? Dimensions{1} : shape;
}

void require_all_elements(std::istream& file, const NpyHeader& header) {
  const std::streampos start = file.tellg();
  const std::int64_t present = file.seekg(0, std::ios::end).tellg() - start;
  file.seekg(start);
  long double needed = header.element_bytes;
  for (const std::int64_t extent : header.shape) needed *= static_cast<long double>(extent);
  if (needed > static_cast<long double>(present))
    throw BadNpy{fmt::format("it is truncated: the shape {} needs {:.0f} bytes, and {} are there",
                             detail::to_string(header.shape), static_cast<double>(needed),
                             present)};
}

}  // namespace

NpyHeader read_npy_header(std::istream& file) {
  const std::string start = take(file, kMagic.size() + 2);
  if (start.starts_with("PK"))
    throw BadNpy{"it is an .npz archive; save each array with numpy.save"};
  if (!start.starts_with(kMagic)) throw BadNpy{"it is not a .npy file"};
  const int version = static_cast<unsigned char>(start[kMagic.size()]);
  if (version < 1 || version > 3)
    throw BadNpy{fmt::format("its format version is {}, not 1, 2 or 3", version)};

  std::uint32_t length = 0;
  for (int shift = 0; const char byte : take(file, version == 1 ? 2 : 4)) {
    length |= std::uint32_t{static_cast<unsigned char>(byte)} << shift;
    shift += 8;
  }
  if (length > kLongestHeader) throw BadNpy{fmt::format("its header claims {} bytes", length)};
  const std::string dictionary = take(file, length);

  NpyHeader header;
  parse_type(entry(dictionary, "descr"), header);
  const std::string_view order = entry(dictionary, "fortran_order");
  header.fortran_order = order.starts_with("True");
  if (!header.fortran_order && !order.starts_with("False"))
    throw BadNpy{"its fortran_order is neither True nor False"};
  header.shape = parse_shape(entry(dictionary, "shape"));
  require_all_elements(file, header);
  return header;
}

std::string format_npy_header(DType dtype, const Dimensions& shape) {
  constexpr std::size_t kPrefix = 10;
  std::string dictionary =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({},), }}",
                  bytes_of(dtype) == 1 ? '|' : '<',
                  std::ranges::find(kCodes, dtype, &Code::dtype)->text, fmt::join(shape, ", "));
  dictionary.append(63 - ((kPrefix + dictionary.size()) % 64), ' ') += '\n';
  return fmt::format("{}{:c}{:c}{}{}{}", kMagic, 1, 0, static_cast<char>(dictionary.size() & 0xff),
                     static_cast<char>(dictionary.size() >> 8), dictionary);
}

}  // namespace pto::jit
