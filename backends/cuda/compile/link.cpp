#include "backends/cuda/compile/link.hpp"

#include <algorithm>
#include <iterator>
#include <memory>
#include <sstream>

#include "backends/cuda/shared_library.hpp"

namespace pto::jit::cuda {
namespace {

constexpr std::string_view kLinkingRequest = "// To be linked, after compiling with ";

/// Declared here because the library is optional, and so is its header. Zero means success.
struct Linker {
  struct Job;
  static constexpr int kCubinInput = 1;

  template <class Function>
  struct Import {
    Function* call;
    Import(const Linker& linker, const char* name)
        : call(linker.library.find<Function>(
              fmt::format("__nvJitLink{}_{}_0", name, linker.major).c_str())) {}
  };

  SharedLibrary library;
  int major;
  Import<int(Job**, unsigned, const char**)> create{*this, "Create"};
  Import<int(Job**)> destroy{*this, "Destroy"};
  Import<int(Job*, int, const void*, std::size_t, const char*)> add{*this, "AddData"};
  Import<int(Job*)> complete{*this, "Complete"};
  Import<int(Job*, std::size_t*)> get_size{*this, "GetLinkedCubinSize"};
  Import<int(Job*, void*)> get{*this, "GetLinkedCubin"};
};

/// Null if there is none.
const Linker* linker(int version) {
  static const Linker* const loaded = [major = version / 1000]() -> const Linker* {
    std::vector<std::string> paths;
    for (const char* folder : {"", PTO_CUDA_LIBRARY_DIR "/", "/usr/local/cuda/lib64/"})
      paths.push_back(fmt::format("{}libnvJitLink.so.{}", folder, major));
    try {
      return new Linker{{paths, {}}, major};
    } catch (const Error&) {
      return nullptr;
    }
  }();
  return loaded;
}

}  // namespace

std::string request_linking(int threads) {
  // A function that is compiled alone cannot see the kernel's launch bounds.
  constexpr int kRegistersInBlock = 64 << 10;
  constexpr int kMostRegisters = 128;
  return fmt::format("{}--relocatable-device-code=true --maxrregcount={}", kLinkingRequest,
                     std::min(kRegistersInBlock / threads, kMostRegisters));
}

std::vector<std::string> linking_options(std::string_view source) {
  if (!source.starts_with(kLinkingRequest)) return {};
  source.remove_prefix(kLinkingRequest.size());
  std::istringstream line{std::string{source.substr(0, source.find('\n'))}};
  return {std::istream_iterator<std::string>{line}, {}};
}

bool has_linker(int version) { return linker(version) != nullptr; }

std::optional<std::string> link_cubin(const std::string& relocatable, const Target& target,
                                      int version) {
  const Linker& api = *linker(version);
  const std::string architecture = "-arch=" + target.architecture();
  const char* option = architecture.c_str();
  Linker::Job* job = nullptr;
  if (api.create.call(&job, 1, &option) != 0) return std::nullopt;
  const std::unique_ptr<Linker::Job*, decltype(api.destroy.call)> owner{&job, api.destroy.call};

  std::size_t size = 0;
  if (api.add.call(job, Linker::kCubinInput, relocatable.data(), relocatable.size(), "kernel") !=
          0 ||
      api.complete.call(job) != 0 || api.get_size.call(job, &size) != 0)
    return std::nullopt;
  std::string cubin(size, '\0');
  if (api.get.call(job, cubin.data()) != 0) return std::nullopt;
  return cubin;
}

}  // namespace pto::jit::cuda
