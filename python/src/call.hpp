// One call from Python: its arguments, checked under their Python names, and its queue.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <pto/core/error.hpp>
#include <pto/host/layout.hpp>

#include "python/src/exchange.hpp"

namespace pto_tile {

enum class Access : std::uint8_t { read, write };

/// The name that NumPy and PyTorch have for it.
const char* python_name(pto::DType dtype);

/// The error's text without the places in this module, which mean nothing to a Python programmer.
std::string python_message(const pto::Error& error);

class Call {
 public:
  /// `arguments` has one object for each name, and then the backend.
  Call(const char* function, std::span<const char* const> names, const nb::args& arguments);

  [[nodiscard]] bool is_none(std::size_t position) const { return object(position).is_none(); }

  /// A view of that argument. The first array asked for decides the device and the stream.
  const pto::detail::Layout& array(std::size_t position, Access access);
  const pto::detail::Layout& array(std::size_t position, Access access,
                                   std::span<const pto::DType> allowed);

  template <class T>
  [[nodiscard]] T value(std::size_t position, const char* kind) const {
    T converted{};
    if (!nb::try_cast(object(position), converted)) refuse_type(position, kind);
    return converted;
  }

  [[nodiscard]] std::int64_t integer(std::size_t position) const;
  /// A number that stays finite, if it is, when it is rounded to `dtype`.
  [[nodiscard]] double real(std::size_t position, pto::DType dtype) const;
  /// The same, for the dtype that sums of the first array are taken in.
  [[nodiscard]] double real(std::size_t position) const;

  /// Calls `work(queue)` without the GIL.
  template <class Work>
  void run(const Work& work) const {
    const pto::Queue queue = open_queue();
    try {
      const WithoutGil released;
      work(queue);
      if (must_wait_) pto::Stream{queue.device, queue.stream}.synchronize();
    } catch (const pto::Error::Internal&) {
      throw;
    } catch (const pto::Error&) {
      explain_overlaps();
      throw;
    }
  }

 private:
  struct Borrowed {
    std::size_t position;
    Access access;
    pto::detail::Layout layout;
    nb::object capsule;
  };

  [[nodiscard]] nb::handle object(std::size_t position) const { return arguments_[position]; }
  [[nodiscard]] const char* name(std::size_t position) const;
  [[nodiscard]] std::string about(std::size_t position, const std::string& what) const;
  [[noreturn]] void refuse_type(std::size_t position, const std::string& kind) const;
  [[noreturn]] void refuse_value(std::size_t position, const std::string& what) const;
  [[noreturn]] void refuse_number(std::size_t position, pto::DType dtype) const;

  Description describe_array(std::size_t position, nb::object& capsule);
  [[nodiscard]] pto::Device device_for(std::size_t position, int place) const;
  [[nodiscard]] pto::detail::Layout layout_for(std::size_t position, const DLTensor& tensor) const;
  [[nodiscard]] pto::Queue open_queue() const;
  void explain_overlaps() const;

  const char* function_;
  std::span<const char* const> names_;
  const nb::args& arguments_;
  std::vector<Borrowed> borrowed_;

  // All of the first array.
  int place_ = 0;
  const ExchangeApi* api_ = nullptr;
  void* stream_ = nullptr;
  std::optional<LibraryAllocator> allocator_;

  /// Some array's library has another stream, or does not say, so only waiting can order its later
  /// work after ours.
  bool must_wait_ = false;
};

}  // namespace pto_tile
