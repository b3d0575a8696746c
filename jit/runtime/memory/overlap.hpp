// Which memory a view covers, and whether two views share any.
#pragma once

#include <cstdint>

#include <pto/host/layout.hpp>

#include "jit/ir/signature.hpp"

namespace pto::jit {

/// The addresses from a view's lowest byte up to, not including, the one past its highest.
/// It has no initialisers, so that a launch need not clear an array of them.
struct ByteRange {
  std::int64_t begin;
  std::int64_t end;

  [[nodiscard]] bool intersects(const ByteRange& other) const {
    return begin < other.end && other.begin < end && begin != end && other.begin != other.end;
  }
};

ByteRange byte_range(const detail::Layout& layout);
/// Of the tensor that a launch's `words` give this parameter.
ByteRange byte_range(const Parameter& tensor, const std::int64_t* words);
inline ByteRange byte_range(const void* first, std::size_t bytes) {
  const auto begin = reinterpret_cast<std::int64_t>(first);
  return {begin, begin + static_cast<std::int64_t>(bytes)};
}

bool is_same_view(const detail::Layout& a, const detail::Layout& b);

}  // namespace pto::jit
