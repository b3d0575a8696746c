#include "jit/runtime/cache/build_id.hpp"

#include <algorithm>
#include <cstring>
#include <span>

#include <link.h>

#include "jit/support.hpp"

namespace pto::jit {
namespace {

std::string find_in_notes(const char* notes, std::size_t size) {
  for (const char* at = notes; at + sizeof(ElfW(Nhdr)) <= notes + size;) {
    ElfW(Nhdr) note;
    std::memcpy(&note, at, sizeof note);
    const char* description = at + sizeof note + round_up(note.n_namesz, 4);
    if (note.n_type == NT_GNU_BUILD_ID) return {description, note.n_descsz};
    at = description + round_up(note.n_descsz, 4);
  }
  return {};
}

int inspect(dl_phdr_info* object, std::size_t /*size*/, void* result) {
  const std::span segments{object->dlpi_phdr, object->dlpi_phnum};
  const auto this_code = reinterpret_cast<ElfW(Addr)>(&inspect) - object->dlpi_addr;
  const auto holds_this_code = [&](const ElfW(Phdr) & segment) {
    return segment.p_type == PT_LOAD && this_code - segment.p_vaddr < segment.p_memsz;
  };
  if (std::ranges::none_of(segments, holds_this_code)) return 0;

  auto& id = *static_cast<std::string*>(result);
  for (const auto& segment : segments)
    if (segment.p_type == PT_NOTE && id.empty())
      id = find_in_notes(reinterpret_cast<const char*>(object->dlpi_addr + segment.p_vaddr),
                         segment.p_memsz);
  return 1;
}

}  // namespace

const std::string& build_id() {
  static const std::string id = [] {
    std::string found;
    dl_iterate_phdr(&inspect, &found);
    return found;
  }();
  return id;
}

}  // namespace pto::jit
