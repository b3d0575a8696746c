// The order in which the group issues its products, waits for them, and hands their panels back.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "backends/cuda/matrix/pipeline.hpp"

namespace pto::jit::cuda {

struct Action {
  enum class Kind : std::uint8_t {
    Run,
    Await,    ///< Until only `running` products are. The others have then finished with `variables`.
    Release,  ///< The slot of the LoadPanel `node`.
    Retire,   ///< The same, but at the next Await.
    TakeTurn,
    PassTurn,
    IfLaterTrip,  ///< Of the loop `node`. These four nest the actions between them.
    IfLoopRan,
    Else,
    End,
  };

  Kind kind = Kind::Run;
  Value node = nullptr;
  int running = 0;
  std::set<int> variables = {};
};

struct Actions {
  std::map<const Region*, std::vector<Action>> of_region;
  std::set<Value> asynchronous;  ///< The products that are issued by wgmma.
  bool takes_turns = false;
};

/// A product runs on until something needs its registers, even into the next trip of its loop.
/// Whatever can wait is put off until just before its first use, where a product may hide it.
Actions plan_actions(const Program& planned, const Layout& layout, const Pipeline& pipeline,
                     const Target& target);

}  // namespace pto::jit::cuda
