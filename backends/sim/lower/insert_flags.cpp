// Orders every two accesses that could race. A flag is set after the producer and awaited before
// the consumer in the block that holds both, where a loop or branch stands for all that is in it.
// Sets and waits therefore pair up on every path, whatever trips are run or skipped. A dependence
// on the previous trip is also set before its loop and awaited after it.
#include <algorithm>
#include <bit>
#include <ranges>
#include <set>

#include "backends/sim/lower/lower.hpp"

namespace pto::jit::sim {
namespace {

/// Per channel, a bit for each id that is in use.
using IdsInUse = std::array<std::uint32_t, kChannelCount>;
using PipePair = std::pair<Pipe, Pipe>;

/// An instruction of a block, and the flags around it.
struct Item {
  std::vector<Access> accesses;
  IdsInUse in_use;
  Block before = {}, after = {};
};

std::vector<Item> list_items(const Block& block, const IdsInUse& in_use) {
  std::vector<Item> items;
  items.reserve(block.size());
  for (const Instruction& instruction : block) {
    std::vector<Access> accesses;
    list_accesses(instruction, accesses);
    std::set<Access> seen;
    std::erase_if(accesses, [&](const Access& access) { return !seen.insert(access).second; });
    items.push_back({std::move(accesses), in_use});
  }
  return items;
}

/// The last position of each distinct access.
class AccessHistory {
 public:
  void record(const Item& item, std::ptrdiff_t position) {
    for (const Access& access : item.accesses) {
      latest_[access] = position;
      longest_ = std::max(longest_, access.end - access.begin);
    }
  }

  /// Per pair of pipes, the last position that races with `item`. A wait for it covers the rest.
  [[nodiscard]] std::map<PipePair, std::ptrdiff_t> last_rivals(const Item& item) const {
    std::map<PipePair, std::ptrdiff_t> rivals;
    for (const Access& later : item.accesses) {
      for (const auto& [earlier, position] :
           std::ranges::subrange{latest_.lower_bound({later.resource, later.begin - longest_}),
                                 latest_.lower_bound({later.resource, later.end})}) {
        if (!earlier.races_with(later)) continue;
        std::ptrdiff_t& last =
            rivals.try_emplace({earlier.pipe, later.pipe}, position).first->second;
        last = std::max(last, position);
      }
    }
    return rivals;
  }

 private:
  std::map<Access, std::ptrdiff_t> latest_;
  std::int64_t longest_ = 0;
};

Instruction flag_instruction(Opcode opcode, const Flag& flag, const Site& site) {
  const bool sets = opcode == Opcode::SetFlag;
  return {.opcode = opcode,
          .name = sets ? "set_flag" : "wait_flag",
          .pipe = sets ? flag.from : flag.to,
          .flag = flag,
          .site = site};
}

class FlagInserter {
 public:
  explicit FlagInserter(const Machine& machine)
      : spare_id_(static_cast<int>(machine.flag_ids) - 1) {}

  /// `loop` is the item that repeats this block, if one does.
  void synchronise(Block& block, const IdsInUse& in_use, Item* loop) {
    std::vector<Item> items = list_items(block, in_use);

    // Positions below zero are those of the previous trip.
    const auto count = std::ssize(items);
    AccessHistory history;
    if (loop != nullptr)
      for (std::ptrdiff_t k = 0; k < count; ++k) history.record(items[k], k - count);
    std::map<PipePair, std::ptrdiff_t> awaited;
    for (std::ptrdiff_t consumer = 0; consumer < count; ++consumer) {
      const auto is_awaited = [&](const PipePair& pipes, std::ptrdiff_t producer) {
        return awaited.contains(pipes) && awaited[pipes] >= producer;
      };
      std::set<std::ptrdiff_t, std::greater<>> producers;
      for (const auto& [pipes, producer] : history.last_rivals(items[consumer]))
        if (!is_awaited(pipes, producer)) producers.insert(producer);
      for (const std::ptrdiff_t producer : producers) {
        for (const PipePair& pipes : races(items[(producer + count) % count], items[consumer])) {
          if (is_awaited(pipes, producer)) continue;
          awaited[pipes] = producer;
          connect(items, producer, consumer, pipes, loop, block[consumer].site);
        }
      }
      history.record(items[consumer], consumer);
    }

    Block ordered;
    for (std::size_t k = 0; k < block.size(); ++k) {
      Item& item = items[k];
      for (Block& inner : block[k].blocks)
        synchronise(inner, item.in_use, block[k].opcode == Opcode::Loop ? &item : nullptr);
      std::ranges::move(item.before, std::back_inserter(ordered));
      ordered.push_back(std::move(block[k]));
      std::ranges::move(item.after, std::back_inserter(ordered));
    }
    block = std::move(ordered);
  }

 private:
  static std::vector<PipePair> races(const Item& earlier, const Item& later) {
    std::vector<PipePair> pairs;
    for (const Access& first : earlier.accesses)
      for (const Access& second : later.accesses)
        if (first.races_with(second) &&
            std::ranges::count(pairs, PipePair{first.pipe, second.pipe}) == 0)
          pairs.emplace_back(first.pipe, second.pipe);
    return pairs;
  }

  void connect(std::vector<Item>& items, std::ptrdiff_t producer, std::ptrdiff_t consumer,
               const PipePair& pipes, Item* loop, const Site& site) {
    Flag flag{pipes.first, pipes.second, 0, dependences_++};
    const bool is_carried = producer < 0;
    const std::span spanned =
        is_carried ? std::span{items} : std::span{items}.subspan(producer, consumer - producer + 1);
    std::uint32_t taken = 0;
    for (const Item& item : spanned) taken |= item.in_use[flag.channel()];
    flag.id = std::min(std::countr_one(taken), spare_id_);
    const Instruction set = flag_instruction(Opcode::SetFlag, flag, site);
    const Instruction wait = flag_instruction(Opcode::WaitFlag, flag, site);

    // With the ids used up, a set right before its wait still does, though it waits for more.
    if (flag.id == spare_id_) {
      items[consumer].before.insert(items[consumer].before.end(), {set, wait});
      return;
    }
    for (Item& item : spanned) item.in_use[flag.channel()] |= 1U << flag.id;
    items[is_carried ? producer + std::ssize(items) : producer].after.push_back(set);
    items[consumer].before.push_back(wait);
    if (!is_carried) return;
    loop->before.push_back(set);
    loop->after.insert(loop->after.begin(), wait);
  }

  int spare_id_;
  int dependences_ = 0;
};

}  // namespace

void insert_flags(Stream& stream, const Machine& machine) {
  FlagInserter{machine}.synchronise(stream.body, {}, nullptr);
}

}  // namespace pto::jit::sim
