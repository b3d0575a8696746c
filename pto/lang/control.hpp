// Grids, loops, branches, checks and printing. A C++ loop over `grid` or `range` runs its body
// once, which traces it.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>
#include <utility>

#include <pto/lang/tile.hpp>

namespace pto {
namespace detail {

/// Closes a region when asked, and reports one that `break` or `return` left open.
class OpenRegion {
 public:
  explicit OpenRegion(const Site& site) : site_(site) {}
  OpenRegion(const OpenRegion&) = delete;
  OpenRegion& operator=(const OpenRegion&) = delete;
  ~OpenRegion() {
    if (open_) record::abandon_region(site_);
  }

  void close() {
    release();
    record::close_region();
  }
  /// For a region that has been closed some other way.
  void release() { open_ = false; }
  [[nodiscard]] bool is_open() const { return open_; }
  [[nodiscard]] const Site& site() const { return site_; }

 private:
  Site site_;
  bool open_ = true;
};

template <Op Code, std::size_t Axes>
struct Loop {
  std::array<record::Bounds, Axes> bounds;
  Site site;

  struct End {};

  struct Iterator {
    std::array<ValueId, Axes> indices;
    OpenRegion body;

    bool operator!=(End /*end*/) const { return body.is_open(); }
    void operator++() { body.close(); }

    auto operator*() const {
      if constexpr (Axes == 1) {
        return Index{indices[0], body.site()};
      } else {
        return [&]<std::size_t... K>(std::index_sequence<K...>) {
          return std::array<Index, Axes>{Index{indices[K], body.site()}...};
        }(std::make_index_sequence<Axes>{});
      }
    }
  };

  [[nodiscard]] Iterator begin() const {
    std::array<ValueId, Axes> indices;
    record::open_loop(Code, bounds, indices, site);
    return {indices, OpenRegion{site}};
  }
  [[nodiscard]] End end() const { return {}; }
};

using Range = Loop<Op::For, 1>;

/// One axis of a grid: a range, or a count.
struct GridAxis {
  record::Bounds bounds;
  Here where;

  GridAxis(const Range& range, Here here = Here::current())
      : bounds(range.bounds[0]), where(here) {}

  template <Operand X>
  GridAxis(const X& count, Here here = Here::current())
      : bounds{IndexOperand{0, here}.id, IndexOperand{count, here}.id, IndexOperand{1, here}.id},
        where(here) {}
};

/// A message that knows where it was written, for functions that end in a parameter pack.
struct LocatedText {
  std::string_view text;
  Here where;

  template <std::convertible_to<std::string_view> S>
  LocatedText(const S& message, Here here = Here::current()) : text(message), where(here) {}
};

}  // namespace detail

/// A sequential loop with run-time bounds. `step` may be negative, but not zero.
inline detail::Range range(detail::IndexOperand start, detail::IndexOperand stop,
                           detail::IndexOperand step = 1,
                           detail::Here here = detail::Here::current()) {
  return {{{{start.id, stop.id, step.id}}}, {"range", here}};
}

inline detail::Range range(detail::IndexOperand stop, detail::Here here = detail::Here::current()) {
  return range({0, here}, stop, {1, here}, here);
}

/// Independent iterations, run in any order on any core. Each axis is a count or a `range`.
template <class... Rest>
detail::Loop<detail::Op::Grid, 1 + sizeof...(Rest)> grid(const detail::GridAxis& first,
                                                         const Rest&... rest) {
  return {{first.bounds, detail::GridAxis{rest, first.where}.bounds...}, {"grid", first.where}};
}

/// Runs one of the two arms. The other touches no memory.
template <detail::Operand X, std::invocable Then, std::invocable Otherwise>
void when(const X& condition, Then&& then, Otherwise&& otherwise,
          detail::Here here = detail::Here::current()) {
  static_assert(
      std::is_void_v<std::invoke_result_t<Then>> && std::is_void_v<std::invoke_result_t<Otherwise>>,
      "pto: an arm of when() returns nothing; assign to an outer Tile or Scalar");
  const detail::Site site{"when", here};
  detail::record::open_then(detail::scalar_of<"when", DType::Bool>(condition, site), site);
  detail::OpenRegion arms{site};
  std::forward<Then>(then)();
  detail::record::open_else();
  std::forward<Otherwise>(otherwise)();
  arms.close();
}

template <detail::Operand X, std::invocable Then>
void when(const X& condition, Then&& then, detail::Here here = detail::Here::current()) {
  when(condition, std::forward<Then>(then), [] {}, here);
}

/// Fails the launch unless `condition` holds; a tile must hold at every valid element. Each `{}`
/// in the message shows one of the integer `values`.
template <detail::Operand X, detail::Operand... Values>
void check(const X& condition, const detail::LocatedText& message, const Values&... values) {
  const detail::Site site{"check", message.where};
  detail::require_element<"check", DType::Bool, detail::form_of<X>>();
  const std::array<detail::ValueId, sizeof...(Values)> shown = {
      detail::scalar_of<"a value that check shows", DType::INT64>(values, site)...};
  detail::record::check(detail::value_of(condition, DType::Bool, site), message.text, shown, site);
}

/// Prints a scalar, or the valid region of a tile, to standard output when the kernel runs.
template <detail::Traced X>
void print(std::string_view label, const X& value, detail::Here here = detail::Here::current()) {
  const detail::Site site{"print", here};
  detail::record::print(label, value.record(site), site);
}

}  // namespace pto
