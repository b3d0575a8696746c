// Writes a sketch one statement at a time, and knows what is in scope.
#pragma once

#include <deque>

#include "tests/fuzz/kernels/sketch.hpp"

namespace pto::fuzz {

/// What a kernel dwells on. A theme adds to the plain kernels' choices, and so leaves their seeds
/// alone.
enum class Theme : std::uint8_t { Plain, Rounding, FarIndices, Smooth };

/// A dimension of tensors that tiles walk along.
struct Track {
  Side tile, tensor;
  int label = kOne;  ///< Of a plain load's valid extent.
  std::optional<Value> offset = {};
  bool is_in_grid = false;
};

struct Variable {
  int slot;
  Value model;
  bool is_padded;
};

/// A tensor whose elements each belong to one grid iteration.
struct Store {
  int parameter;
  int alias;  ///< An input that is the same view, or -1.
  Track *rows, *cols;
  bool has_block_axis;
};

class Author {
 public:
  using Filter = std::function<bool(const Value&)>;

  Author(std::uint64_t seed, const Abilities& abilities, const std::set<std::uint64_t>& left_out)
      : abilities(abilities), dice(seed, 0), seed_(seed), left_out_(left_out) {}

  /// Adds the line `auto v = expression;`, and gives `model` its name.
  Value define(Value model, const std::string& expression, std::function<ValueId(Trace&)> call);
  /// The same with no line: `text` is shown at each use.
  Value inline_value(Value model, std::string text, std::function<ValueId(Trace&)> call);
  /// A value that the line added next will record.
  Value reserve(Value model, const char* prefix);
  void add_line(std::string text, std::function<void(Trace&)> call);
  int add_parameter(Parameter parameter);
  int new_label() { return next_label_++; }

  /// Runs `write` as the next part of the current statement, with dice of its own, unless that part
  /// is left out.
  void part(const std::function<void()>& write);
  /// Runs `write` one level deeper. What it offers and nothing uses is stored at its end.
  void scope(const std::function<void()>& write);

  /// The same for the body of a function, which stores nothing and sees no outer variable. It ends
  /// with `finish`, which is given what nothing has used.
  void function_scope(const std::function<void()>& write,
                      const std::function<void(std::vector<Value>)>& finish);

  /// Lets later statements use `value`.
  void offer(const Value& value, bool is_worth_storing = true);
  /// Prefers recent values.
  std::optional<Value> pick(const Filter& filter);

  [[nodiscard]] int depth() const { return depth_; }
  [[nodiscard]] bool is_smooth() const { return theme == Theme::Smooth; }
  /// Whether to make sure that a launch succeeds, which a smooth kernel always does.
  bool takes_care(int chance) { return dice.percent(chance) || is_smooth(); }
  [[nodiscard]] Int free_parameters() const;

  Abilities abilities;
  Dice dice;
  Sketch sketch;
  Theme theme = Theme::Plain;
  std::vector<DType> favourite_types;
  std::deque<Track> tracks;
  std::vector<Variable> variables;
  std::vector<Store> stores;
  std::vector<Store> inputs;  ///< Those that can be loaded again.
  Int longest_side = std::numeric_limits<Int>::max();
  Int grid_size = 0;  ///< Zero if there is no grid, or an empty one.
  Int most_runs = 1;  ///< Of the current statement, over the whole launch.
  int order = 0;      ///< How many derivatives will be taken of the current statement.
  bool has_grid = false;
  bool may_store = true;
  bool streams = false;             ///< Its last track is a Dim that products run along.
  bool suits_reverse_mode = false;  ///< Statements avoid most of what that refuses.

 private:
  struct Offer {
    Value value;
    std::uint64_t key;
    int serial;
    bool is_used = false;
  };

  void run_part(std::uint64_t id, const std::function<void()>& write);

  std::uint64_t seed_;
  const std::set<std::uint64_t>& left_out_;
  std::vector<Offer> offers_;
  std::uint64_t statement_ = 0;
  int parts_ = 0;
  int serial_ = 0;
  int depth_ = 0;
  int next_label_ = kFirstFreeLabel;
};

}  // namespace pto::fuzz
