// The order in which the group issues its products, waits for them, and hands their panels back.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "backends/cuda/plan/matrix/pipeline.hpp"

namespace pto::jit::cuda {

/// What some running products hold.
struct Running {
  std::set<int> variables;
  std::set<Value> retired;  ///< LoadPanels.

  [[nodiscard]] std::size_t size() const { return variables.size() + retired.size(); }
  void merge(Running other) {
    variables.merge(other.variables);
    retired.merge(other.retired);
  }
};

struct Action {
  enum class Kind : std::uint8_t {
    Run,
    Await,        ///< Until only `running` products are. The others have then `finished`.
    Release,      ///< The slot of the LoadPanel `node`.
    Retire,       ///< The same, but at the next Await.
    IfLaterTrip,  ///< Of the loop `node`. These four nest the actions between them.
    IfLoopRan,
    Else,
    End,
  };

  Kind kind = Kind::Run;
  Value node = nullptr;
  int running = 0;
  Running finished = {};
};

struct Actions {
  std::map<const Region*, std::vector<Action>> of_region;
  std::set<Value> asynchronous;  ///< The products that are issued by wgmma.
};

enum class WgmmaObstacle : std::uint8_t {
  None,
  FewRows,
  TurnedFactor,     ///< wgmma transposes nothing but 16-bit elements.
  UnroundedFactor,  ///< It truncates to TF32 what has not been rounded.
  WideSum,          ///< The assembler wants a sum to fit the registers that a thread starts with.
};

/// What keeps an Accumulate from wgmma, on a GPU that has it.
WgmmaObstacle find_wgmma_obstacle(Value product, const Layout& layout, const Pipeline& pipeline);

/// A product runs on until something needs its registers, even into the next trip of its loop.
/// Whatever can wait is put off until just before its first use, where a product may hide it.
///
/// The producers never wait for ever: a ring has at most one retired slot, and a ring of one slot
/// has none, so the slot that the group's next panel needs has always been released.
Actions plan_actions(const Program& planned, const Layout& layout, const Pipeline& pipeline,
                     const Target& target);

}  // namespace pto::jit::cuda
