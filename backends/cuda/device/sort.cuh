// Sorts of rows in memory, by the threads of one group. An entry is a 32-bit key above the
// complement of its column. No two are equal and none is zero, and in falling order they are the
// sorted row.

// NaN has the highest key, and both zeros have one.
INLINE unsigned key_of(int x) { return x ^ 0x80000000; }
INLINE unsigned key_of(float x) {
  const int bits = to_bits(x == 0 ? 0.f : x);
  return x != x ? ~0u : bits ^ (bits >> 31 | 0x80000000);
}
// False if the key stands for several values.
INLINE bool undo_key(unsigned key, int& x) { return x = key ^ 0x80000000, true; }
INLINE bool undo_key(unsigned key, float& x) {
  x = f32(key ^ (int(~key) >> 31 | 0x80000000));
  return x == x && x != 0;
}

// Padding keeps the eight entries of one thread out of the banks of the next thread's.
INLINE int padded(int entry) { return entry + entry / 8; }

// `Steps` steps of a bitonic merge in registers, down to the one between entries `stride` apart.
template <int Steps>
INLINE void merge_steps(const Group& group, u64* buffer, int entries, int stride, int rising_bit) {
  constexpr int kHeld = 1 << Steps;
  for (int task = group.thread; task < entries / kHeld; task += kGroupThreads) {
    const int first = (task & -stride) * kHeld + (task & stride - 1);
    const bool rises = first & rising_bit;
    u64 held[kHeld];
#pragma unroll
    for (int k = 0; k < kHeld; ++k) held[k] = buffer[padded(first + k * stride)];
#pragma unroll
    for (int bit = kHeld / 2; bit > 0; bit /= 2) {
#pragma unroll
      for (int k = 0; k < kHeld; ++k) {
        if (k & bit) continue;
        const u64 a = held[k], b = held[k + bit];
        const bool swaps = a < b != rises;
        held[k] = swaps ? b : a, held[k + bit] = swaps ? a : b;
      }
    }
#pragma unroll
    for (int k = 0; k < kHeld; ++k) buffer[padded(first + k * stride)] = held[k];
  }
}

// Sorts each `Run` of the entries. It begins and ends with a barrier.
template <int Run>
INLINE void sort_runs(Group& group, u64* buffer, int entries) {
  group.sync();
#pragma unroll 1
  for (int merged = 2; merged <= Run; merged *= 2) {
    const int rising_bit = merged % Run;
#pragma unroll 1
    for (int span = merged; span > 1; span /= 8) {
      if (span >= 8)
        merge_steps<3>(group, buffer, entries, span / 8, rising_bit);
      else if (span == 4)
        merge_steps<2>(group, buffer, entries, 1, rising_bit);
      else
        merge_steps<1>(group, buffer, entries, 1, rising_bit);
      group.sync();
    }
  }
}

template <class T, class RowSpan, class ColSpan>
struct Sorter {
  static constexpr int kDigitCounts = 4 * 256;

  Group& group;
  IndexedAccess<T, RowSpan, ColSpan> source;
  i64 offset;
  T fill;
  i64 rows, count, kept;
  u64* buffer;
  T* values;
  int* columns;

  INLINE T element(i64 row, unsigned col) const { return source.load(row, col, offset, fill); }

  INLINE u64 entry(i64 row, unsigned col) const {
    return col < count ? u64(key_of(widened(element(row, col)))) << 32 | ~col : 0;
  }

  INLINE void write(i64 row, i64 rank, u64 entry) const {
    if (rank >= min(count, kept)) return;
    const unsigned col = ~unsigned(entry);
    decltype(widened(fill)) value;
    values[row * kept + rank] =
        undo_key(entry >> 32, value) ? op_cast(Tag<T>{}, value) : element(row, col);
    columns[row * kept + rank] = col;
  }

  // For rows of up to `Run` elements, `Rows` at a time.
  template <int Run, int Rows>
  INLINE void sort_in_buffer() const {
    for (i64 first = 0; first < rows; first += Rows) {
      const int entries = min(rows - first, i64(Rows)) * Run;
      group.sync();
#pragma unroll 4
      for (int k = group.thread; k < entries; k += kGroupThreads)
        buffer[padded(k)] = entry(first + k / Run, k % Run);
      sort_runs<Run>(group, buffer, entries);
      for (int k = group.thread; k < entries; k += kGroupThreads)
        write(first + k / Run, k % Run, buffer[padded(k)]);
    }
    group.sync();
  }

  // For at most `Run` / 2 of a longer row. That is dealt into `Run` piles. As many entries as are
  // wanted are no lower than the best of that many piles, and few more are.
  template <int Run>
  INLINE void select() const {
    for (i64 row = 0; row < rows; ++row) {
      group.sync();
      for (int pile = group.thread; pile < Run; pile += kGroupThreads) {
        u64 best = 0;
        for_pile<Run>(row, pile, [&](u64 entry) { best = max(best, entry); });
        buffer[padded(pile)] = best;
      }
      sort_runs<Run>(group, buffer, Run);
      // Those that found room give a higher bound, should there be too many.
      while (gather_from_bound<Run>(row) > Run) {
      }
      for (int rank = group.thread; rank < kept; rank += kGroupThreads)
        write(row, rank, buffer[padded(rank)]);
    }
    group.sync();
  }

  template <int Run, class Visit>
  INLINE void for_pile(i64 row, int pile, const Visit& visit) const {
    constexpr int kInFlight = 16;
    unsigned col = pile;
    if (source.rows.covers(row) && source.cols.covers(0, count)) {
      for (; col + (kInFlight - 1) * Run < count; col += kInFlight * Run) {
        T loaded[kInFlight];
#pragma unroll
        for (int k = 0; k < kInFlight; ++k)
          loaded[k] = source.address(row, col, offset)[k * Run * source.col_stride];
#pragma unroll
        for (int k = 0; k < kInFlight; ++k)
          visit(u64(key_of(widened(loaded[k]))) << 32 | ~(col + k * Run));
      }
    }
#pragma unroll 4
    for (; col < count; col += Run) visit(entry(row, col));
  }

  // Replaces the sorted buffer by the row's entries from its last wanted one up, sorted.
  template <int Run>
  INLINE unsigned gather_from_bound(i64 row) const {
    unsigned* found = reinterpret_cast<unsigned*>(buffer + padded(Run));
    const u64 bound = buffer[padded(kept - 1)];
    group.sync();
    for (int k = group.thread; k <= Run; k += kGroupThreads) buffer[padded(k)] = 0;
    group.sync();
    for (int pile = group.thread; pile < Run; pile += kGroupThreads) {
      for_pile<Run>(row, pile, [&](u64 entry) {
        if (entry < bound) return;
        if (const unsigned place = atomicAdd(found, 1); place < Run) buffer[padded(place)] = entry;
      });
    }
    sort_runs<Run>(group, buffer, Run);
    return *found;
  }

  // For any row, a byte of the key at a time, between the two rows of `spare`. It needs whole
  // warps.
  INLINE void sort_by_digits(u64* spare, i64 pitch) const {
    unsigned* const counts = reinterpret_cast<unsigned*>(buffer);
    for (i64 row = 0; row < rows; ++row) {
      u64 *from = spare, *to = spare + pitch;
      group.sync();
      for (int k = group.thread; k < kDigitCounts; k += kGroupThreads) counts[k] = 0;
      group.sync();
#pragma unroll 8
      for (unsigned col = group.thread; col < count; col += kGroupThreads) {
        const u64 own = from[col] = entry(row, col);
#pragma unroll
        for (int byte = 0; byte < 4; ++byte) atomicAdd(&counts[byte * 256 + digit(own, byte)], 1);
      }
#pragma unroll 1
      for (int byte = 0; byte < 4 && count > 0; ++byte) {
        group.sync();
        if (counts[byte * 256 + digit(from[0], byte)] == count) continue;
        distribute(from, to, byte, counts + byte * 256);
        u64* const sorted = to;
        to = from, from = sorted;
      }
      group.sync();
#pragma unroll 8
      for (unsigned rank = group.thread; rank < min(count, kept); rank += kGroupThreads)
        write(row, rank, from[rank]);
    }
    group.sync();
  }

  static INLINE unsigned digit(u64 entry, int byte) {
    return ~unsigned(entry >> 32) >> 8 * byte & 255;
  }

  // Turns the count of each digit into where its entries start.
  INLINE void find_starts(unsigned* counts) const {
    group.sync();
    if (group.thread >= 32) return;
    unsigned own[8], total = 0;
#pragma unroll
    for (int k = 0; k < 8; ++k) own[k] = total, total += counts[8 * group.thread + k];
    unsigned so_far = total;
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
      const unsigned earlier = __shfl_up_sync(~0u, so_far, distance);
      if (group.thread >= distance) so_far += earlier;
    }
#pragma unroll
    for (int k = 0; k < 8; ++k) counts[8 * group.thread + k] = so_far - total + own[k];
  }

  // How many entries with this digit the warp has had, counting the lanes before this one.
  static INLINE unsigned rank_in_warp(unsigned digit, unsigned* of_warp) {
    unsigned alike = ~0u;
#pragma unroll
    for (int bit = 0; bit < 8; ++bit) {
      const unsigned are_set = __ballot_sync(~0u, digit >> bit & 1);
      alike &= digit >> bit & 1 ? are_set : ~are_set;
    }
    const unsigned rank = of_warp[digit] + __popc(alike & (1u << threadIdx.x % 32) - 1);
    __syncwarp();
    if (alike >> threadIdx.x % 32 == 1) of_warp[digit] = rank + 1;
    __syncwarp();
    return rank;
  }

  // A stable pass. Each warp takes a stretch of each round, and counts its own digits. The round is
  // put in order on chip, so that each digit's entries reach memory together.
  INLINE void distribute(const u64* from, u64* to, int byte, unsigned* starts) const {
    constexpr int kHeld = 8, kWarps = kGroupThreads / 32;
    u64* const ordered = buffer + kDigitCounts / 2;
    unsigned* const firsts = reinterpret_cast<unsigned*>(ordered + kHeld * kGroupThreads);
    unsigned* const of_warps = firsts + 256;
    unsigned* const of_warp = of_warps + group.thread / 32 * 256;
    find_starts(starts);
    u64 held[kHeld];
    const auto fetch = [&](unsigned round) {
      const unsigned first = round + group.thread / 32 * (32 * kHeld) + group.thread % 32;
#pragma unroll
      for (int k = 0; k < kHeld; ++k) held[k] = first + 32 * k < count ? from[first + 32 * k] : 0;
    };
    fetch(0);
    for (unsigned round = 0; round < count; round += kHeld * kGroupThreads) {
      unsigned ranks[kHeld];
      for (int k = group.thread % 32; k < 256; k += 32) of_warp[k] = 0;
      __syncwarp();
#pragma unroll
      for (int k = 0; k < kHeld; ++k) ranks[k] = rank_in_warp(digit(held[k], byte), of_warp);
      group.sync();
      for (int k = group.thread; k < 256; k += kGroupThreads) {
        unsigned next = 0;
#pragma unroll
        for (int warp = 0; warp < kWarps; ++warp) {
          const unsigned theirs = of_warps[warp * 256 + k];
          of_warps[warp * 256 + k] = next, next += theirs;
        }
        firsts[k] = next, starts[k] += next;
      }
      find_starts(firsts);
      group.sync();
#pragma unroll
      for (int k = 0; k < kHeld; ++k) {
        const unsigned own = digit(held[k], byte);
        ordered[firsts[own] + of_warp[own] + ranks[k]] = held[k];
      }
      fetch(round + kHeld * kGroupThreads);
      group.sync();
#pragma unroll
      for (int k = 0; k < kHeld; ++k) {
        const unsigned place = group.thread + k * kGroupThreads;
        const u64 entry = ordered[place];
        // `starts` has moved on to where this round's entries of the digit end.
        const unsigned own = digit(entry, byte);
        const unsigned end = own == 255 ? kHeld * kGroupThreads : firsts[own + 1];
        if (entry != 0) to[starts[own] - (end - place)] = entry;
      }
    }
  }
};
