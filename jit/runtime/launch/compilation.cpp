#include "jit/runtime/launch/compilation.hpp"

#include <stdexcept>

#include "jit/runtime/deep_stack.hpp"
#include "jit/runtime/float_mode.hpp"
#include "jit/runtime/fork_guard.hpp"

namespace pto::jit {

void run_compilation(const Program& program, const std::function<void()>& compile) try {
  constexpr std::size_t kLeastStack = 16 << 20;
  constexpr std::size_t kStackPerNode = 8 << 10;
  const ForkGuard no_fork;
  const StandardFloatMode mode;
  run_on_deep_stack(kLeastStack + (kStackPerNode * program.nodes->size()), compile);
} catch (const std::logic_error& mistake) {
  internal_error(mistake.what());
}

}  // namespace pto::jit
