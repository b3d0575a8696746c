#pragma once

#include <cfenv>

namespace pto::jit {

/// While one lives, this thread rounds to nearest and keeps subnormals, whatever its owner has set.
/// Threads differ in that, and a result must not depend on which one compiled or computed it.
class StandardFloatMode {
 public:
  StandardFloatMode() {
    fegetmode(&callers_);
    fesetmode(FE_DFL_MODE);
  }
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;
  ~StandardFloatMode() { fesetmode(&callers_); }

 private:
  femode_t callers_ = {};
};

}  // namespace pto::jit
