// How the loads of one sweep bring a chunk of their tiles to the thread, all before any is used.
#pragma once

#include <map>
#include <set>

#include "backends/cuda/emit/writer.hpp"

namespace pto::jit::cuda {

class Fetches {
 public:
  Fetches(Writer& out, Value sweep);

  /// The `Held` or panel where a Load, Get or ReadPanel finds its packs; null for any other node.
  [[nodiscard]] const std::string* tile_of(Value node) const;
  /// Whether a Set has been done, by the fetch of its load or by an earlier pass.
  [[nodiscard]] bool performs(Value set) const;
  /// Whether nothing in the sweep needs the old value of the Set's variable, which is on chip.
  [[nodiscard]] bool can_set_early(Value set) const;
  /// Says that an earlier pass has done a Set, so that later ones read its value from the variable.
  void note_done(Value set);
  /// An access that moves packs, for the pack `at`.
  [[nodiscard]] std::string access(Value node) const;

  /// How many parts a chunk must be taken in, for its loads to fit the registers beside the sums of
  /// products.
  [[nodiscard]] int count_parts(const Shape& domain) const;

  /// Declares every access of the sweep, and fetches the loads.
  void emit();
  /// In a loop over packs, before `node` is used.
  void emit_if_late(Value node);

 private:
  [[nodiscard]] bool can_fetch_into(Value load, Value set) const;
  [[nodiscard]] Value load_replaced_by(Value value) const;
  [[nodiscard]] bool is_touched_once(Value access) const;
  [[nodiscard]] bool is_late(Value node) const;
  void for_packs(const std::string& statement);
  void declare_shifted(Value load);
  /// The statements that fetch the pack `at`. The first waits for nothing.
  [[nodiscard]] std::string start(Value load) const;
  [[nodiscard]] std::string finish(Value load) const;
  void emit_prefetches();

  Writer& out_;
  const std::vector<Value>& body_;
  std::map<Value, std::string> tiles_;
  std::map<Value, Value> fetched_into_;  ///< The Set whose variable a Load is fetched into.
  std::set<Value> done_;
};

}  // namespace pto::jit::cuda
