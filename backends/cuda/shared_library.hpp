// A library opened at run time, so that one build of pto works with and without it.
#pragma once

#include <string>
#include <vector>

#include <dlfcn.h>

#include "jit/support.hpp"

namespace pto::jit::cuda {

class SharedLibrary {
 public:
  /// Opens the first of `candidates` that exists, for good.
  SharedLibrary(const std::vector<std::string>& candidates, std::string remedy)
      : remedy_(std::move(remedy)) {
    for (const std::string& candidate : candidates)
      if (handle_ == nullptr) handle_ = dlopen(candidate.c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (handle_ == nullptr) fail({}, {}, "{} was not found; {}", candidates[0], remedy_);
  }

  template <class Function>
  Function* find(const char* name) const {
    void* symbol = dlsym(handle_, name);
    if (symbol == nullptr) fail({}, {}, "the function {} was not found; {}", name, remedy_);
    return reinterpret_cast<Function*>(symbol);
  }

 private:
  std::string remedy_;
  void* handle_ = nullptr;
};

// Declares a member named after a function of `library`. The second level lets CUDA's headers first
// rename the function to its current version.
#define PTO_IMPORT_AS(name) decltype(&::name) name = library.find<decltype(::name)>(#name)
#define PTO_IMPORT(name) PTO_IMPORT_AS(name)

}  // namespace pto::jit::cuda
