// Scans of a chunk of a tile, within one block. An item holds an element of each tile of the scan.
// Items at or past `count` take no part, which matters only from the end. There is no identity:
// whether anything comes before a stretch of items follows from where the stretch is.

template <class Item>
INLINE Item from_lane(Group& group, Item item, int lane) {
  group.meet();
  unsigned words[sizeof(Item) / 4];
  memcpy(words, &item, sizeof item);
#pragma unroll
  for (unsigned& word : words) word = __shfl_sync(group.lanes, word, lane);
  memcpy(&item, words, sizeof item);
  return item;
}

template <bool Reversed, class Item, class Combine>
struct Scanner {
  Group& group;
  i64 count;
  const Combine& combine;

  // The kth of `n` things in the order of the scan.
  static INLINE int in_order(int k, int n) { return Reversed ? n - 1 - k : k; }

  // `own`, which stands for `length` items from `first` on, after what comes before those.
  INLINE Item after(const Item& earlier, const Item& own, i64 first, i64 length) const {
    return (Reversed ? first + length < count : first > 0) ? combine(earlier, own) : own;
  }

  // Each of `Lanes` neighbouring threads has the total of the `length` items from `first` on. This
  // joins each with those before it.
  template <int Lanes>
  INLINE Item among_lanes(Item total, i64 first, int length) const {
    const int lane = threadIdx.x % Lanes;
#pragma unroll
    for (int distance = 1; distance < Lanes; distance *= 2) {
      const Item earlier =
          from_lane(group, total, Reversed ? threadIdx.x + distance : threadIdx.x - distance);
      const bool has_earlier = Reversed
                                   ? lane + distance < Lanes && first + distance * length < count
                                   : lane >= distance;
      if (has_earlier) total = combine(earlier, total);
    }
    return total;
  }

  // What comes before this lane's items, given `carry` for what comes before all the lanes'.
  template <int Lanes>
  INLINE Item before_lane(Item& so_far, const Item& carry, i64 first, int length) const {
    const int lane = threadIdx.x % Lanes;
    so_far = after(carry, so_far, first - lane * length, Lanes * length);
    const Item neighbour = from_lane(group, so_far, Reversed ? threadIdx.x + 1 : threadIdx.x - 1);
    return lane == in_order(0, Lanes) ? carry : neighbour;
  }

  // The same from each lane's own total, and `carry` then takes in them all.
  template <int Lanes>
  INLINE Item pass_through_lanes(const Item& total, Item& carry, i64 first, int length) const {
    Item so_far = among_lanes<Lanes>(total, first, length);
    const Item before = before_lane<Lanes>(so_far, carry, first, length);
    carry = from_lane(group, so_far, threadIdx.x / Lanes * Lanes + in_order(Lanes - 1, Lanes));
    return before;
  }

  // These two take `N` items from `first` on, of which `item(k)` is the kth.
  template <int N, class Items>
  INLINE Item within_thread(const Items& item, i64 first) const {
#pragma unroll
    for (int k = 1; k < N; ++k) {
      const int own = in_order(k, N);
      if (!Reversed || first + own + 1 < count)
        item(own) = combine(item(in_order(k - 1, N)), item(own));
    }
    return item(in_order(N - 1, N));
  }

  template <int N, class Items>
  INLINE void spread(const Item& before, const Items& item, i64 first) const {
#pragma unroll
    for (int k = 0; k < N; ++k) item(k) = after(before, item(k), first, N);
  }

  template <class Cols, int Slots, int Width>
  INLINE void across(const Cols& cols, Item (&items)[Slots][Width], Item& carry) const {
    Item before[Slots];
#pragma unroll
    for (int k = 0; k < Slots; ++k) {
      const int slot = in_order(k, Slots);
      const i64 first = cols.position(slot);
      const Item total =
          within_thread<Width>([&](int lane) -> Item& { return items[slot][lane]; }, first);
      if constexpr (kColThreads <= 32)
        before[slot] = pass_through_lanes<kColThreads>(total, carry, first, Width);
      else
        before[slot] = among_lanes<32>(total, first, Width);
    }
    if constexpr (kColThreads > 32) across_warps<Width>(cols, before, carry);
#pragma unroll
    for (int slot = 0; slot < Slots; ++slot)
      spread<Width>(
          before[slot], [&](int lane) -> Item& { return items[slot][lane]; }, cols.position(slot));
  }

  // Turns each slot's total so far within its warp into all that comes before it. Every warp scans
  // the totals of all the warps, in batches of one to a lane.
  template <int Width, class Cols, int Slots>
  INLINE void across_warps(const Cols& cols, Item (&so_far)[Slots], Item& carry) const {
    constexpr int kWarps = kColThreads / 32, kTotals = Slots * kWarps;
    constexpr int kLanes =
        kTotals > 16 ? 32 : (kTotals > 8 ? 16 : (kTotals > 4 ? 8 : (kTotals > 2 ? 4 : 2)));
    constexpr int kBatches = (kTotals + kLanes - 1) / kLanes;
    const int warp = group.col / 32;
    Item* totals = group.next_buffer<Item>() + group.row * kTotals;
#pragma unroll
    for (int slot = 0; slot < Slots; ++slot)
      if (threadIdx.x % 32 == in_order(31, 32)) totals[slot * kWarps + warp] = so_far[slot];
    group.sync_block();
#pragma unroll
    for (int k = 0; k < kBatches; ++k) {
      const int batch = in_order(k, kBatches);
      const int own = batch * kLanes + threadIdx.x % kLanes;
      const i64 first = cols.position(0) + (own * 32 - group.col) * Width;
      const Item before =
          pass_through_lanes<kLanes>(totals[min(own, kTotals - 1)], carry, first, 32 * Width);
#pragma unroll
      for (int slot = 0; slot < Slots; ++slot)
        if (slot * kWarps / kLanes == batch)
          so_far[slot] =
              before_lane<32>(so_far[slot], from_lane(group, before, slot * kWarps % kLanes + warp),
                              cols.position(slot), Width);
    }
  }

  // One column slot of a `Band`.
  template <class Rows, int Slots, int ColSlots, int Width>
  INLINE void down(const Rows& rows, Item (&items)[Slots][ColSlots][Width], int col,
                   Item (&carry)[Width]) const {
    constexpr bool kSpansWarps = kGroupThreads > 32 && kRowThreads > 1;
    const i64 first = rows.position(0);
    Item total[Width];
    Item* totals = kSpansWarps ? group.next_buffer<Item>() : nullptr;
#pragma unroll
    for (int lane = 0; lane < Width; ++lane) {
      total[lane] =
          within_thread<Slots>([&](int slot) -> Item& { return items[slot][col][lane]; }, first);
      if constexpr (kSpansWarps) totals[lane * kGroupThreads + group.thread] = total[lane];
    }
    if constexpr (kSpansWarps) group.sync_block();
    Item before[Width];
#pragma unroll 4
    for (int k = 0; k < kRowThreads; ++k) {
      const int row = in_order(k, kRowThreads);
      const int other = row * kColThreads + group.col;
#pragma unroll
      for (int lane = 0; lane < Width; ++lane) {
        if (row == group.row) before[lane] = carry[lane];
        Item theirs = total[lane];
        if constexpr (kSpansWarps)
          theirs = totals[lane * kGroupThreads + other];
        else if constexpr (kRowThreads > 1)
          theirs = from_lane(group, theirs, threadIdx.x - group.thread + other);
        carry[lane] = after(carry[lane], theirs, first + (row - group.row) * Slots, Slots);
      }
    }
#pragma unroll
    for (int lane = 0; lane < Width; ++lane)
      spread<Slots>(before[lane], [&](int slot) -> Item& { return items[slot][col][lane]; }, first);
  }
};
