// How a group shares out a tile. Along each axis, consecutive threads take consecutive packs, and
// each thread takes several of those, its slots. Every tile with an extent shares that extent's
// layout, so element-wise work and broadcasts never cross threads.

// One axis, as one thread sees it. An axis too long for its slots is walked in chunks. With `Edges`
// the packs start `head` elements in, where memory is aligned, and the few elements before and
// after them go one each to the first threads.
template <class Index, int Threads, int Width, int Slots, bool Edges>
struct Line {
  static constexpr int kWidth = Width;
  static constexpr int kSlots = Slots;
  static constexpr bool kEdges = Edges;

  int thread;
  Index head;
  Index packs;
  int edges;
  int first = int(head) + thread * Width;
  Index chunk = 0;

  INLINE Line(Index extent, int coordinate, int unaligned = 0)
      : thread(coordinate),
        head(min(Index(unaligned), extent)),
        packs(Index(u64(extent - head) / Width)),
        edges(extent - packs * Width) {
    __builtin_assume(thread >= 0 && thread < Threads);
    // Seeing through this, the compiler would derive it afresh for every slot.
    if constexpr (Edges) asm("" : "+r"(first));
  }

  INLINE bool has_chunk() const {
    return chunk * (Slots * Threads) < packs || (Edges && chunk == 0);
  }
  INLINE Index last_chunk() const {
    return (packs + (Slots * Threads - 1)) / (Slots * Threads) - 1;
  }
  INLINE Index pack(int slot) const { return (chunk * Slots + slot) * Threads + thread; }
  INLINE bool has(int slot) const { return pack(slot) < packs; }
  INLINE Index position(int slot) const {
    return chunk * (Slots * Threads * Width) + first + distance(slot);
  }
  static INLINE int distance(int slot) { return slot * Threads * Width; }
  INLINE bool has_edge() const { return chunk == 0 && thread < edges; }
  INLINE Index edge_position() const { return thread < head ? thread : packs * Width + thread; }
};

// Rows that are scanned. A thread's slots are consecutive, so it exchanges once for all of them.
template <class Index, int Threads, int Slots>
struct Band {
  static constexpr int kSlots = Slots;

  Index extent;
  int thread;
  Index chunk = 0;

  INLINE Band(Index rows, int coordinate) : extent(rows), thread(coordinate) {}

  INLINE bool has_chunk() const { return chunk * (Slots * Threads) < extent; }
  INLINE Index last_chunk() const {
    return (extent + (Slots * Threads - 1)) / (Slots * Threads) - 1;
  }
  INLINE bool has(int slot) const { return position(slot) < extent; }
  INLINE Index position(int slot) const { return (chunk * Threads + thread) * Slots + slot; }
};

// An axis of extent 1: every thread along it has a copy.
using Point = Line<int, 1, 1, 1, false>;

// A pack's place among its thread's slots, and in the tile.
template <int Width, bool IsEdge, class RowIndex = int, class ColIndex = int>
struct At {
  static constexpr int kWidth = Width;
  int row_slot = 0;
  int col_slot = 0;
  RowIndex row = 0;
  ColIndex col = 0;
  bool exists = true;
  ColIndex distance = 0;  // From the thread's first pack of this chunk.
};

// Visits every slot of the current chunk, whether or not the tile reaches it.
template <class Rows, class Cols, class Visit>
INLINE void for_slots(const Rows& rows, const Cols& cols, const Visit& visit) {
  using RowIndex = decltype(rows.position(0));
  using ColIndex = decltype(cols.position(0));
#pragma unroll
  for (int r = 0; r < Rows::kSlots; ++r) {
#pragma unroll
    for (int c = 0; c < Cols::kSlots; ++c)
      visit(At<Cols::kWidth, false, RowIndex, ColIndex>{
          r, c, rows.position(r), cols.position(c), rows.has(r) && cols.has(c), cols.distance(c)});
    if constexpr (Cols::kEdges)
      visit(At<1, true, RowIndex, ColIndex>{r, 0, rows.position(r), cols.edge_position(),
                                            rows.has(r) && cols.has_edge(),
                                            cols.edge_position() - cols.position(0)});
  }
}

template <class Rows, class Cols, class Visit>
INLINE void for_packs(const Rows& rows, const Cols& cols, const Visit& visit) {
  for_slots(rows, cols, [&](auto at) {
    if (at.exists) visit(at);
  });
}

// One of `Parts` runs of a line's slots.
template <int Parts, class Whole>
struct PartOf : Whole {
  int part;

  INLINE bool has(int slot) const {
    return slot * Parts / Whole::kSlots == part && Whole::has(slot);
  }
};

// A thread's share of a tile, on chip. The last `SharedSlots` of each row are in shared memory,
// which no other thread touches.
template <class T, int RowSlots, int ColSlots, int Width, int SharedSlots = 0, int SharedOffset = 0>
struct Held {
  using Element = T;
  static constexpr int kInRegisters = ColSlots - SharedSlots;
  Pack<T, Width> registers[RowSlots][kInRegisters > 0 ? kInRegisters : 1];
  Pack<T, 1> edge[RowSlots];

  // An axis of extent 1 has one slot, which serves every slot of a larger tile.
  static INLINE int row(int slot) { return RowSlots == 1 ? 0 : slot; }
  static INLINE int col(int slot) { return ColSlots == 1 ? 0 : slot; }

  template <class A>
  static INLINE Pack<T, Width>* shared_slot(A at) {
    if (col(at.col_slot) < kInRegisters) return nullptr;
    const int slot = row(at.row_slot) * SharedSlots + col(at.col_slot) - kInRegisters;
    return reinterpret_cast<Pack<T, Width>*>(shared_memory + SharedOffset) +
           slot * (kGroups * kGroupThreads) + threadIdx.x;
  }

  template <int W, bool IsEdge, class... Indices>
  INLINE auto& operator[](At<W, IsEdge, Indices...> at) {
    if constexpr (IsEdge && Width > 1)
      return edge[row(at.row_slot)];
    else
      return col(at.col_slot) < kInRegisters ? registers[row(at.row_slot)][col(at.col_slot)]
                                             : *shared_slot(at);
  }

  template <class A>
  INLINE auto get(A at) {
    return (*this)[at];
  }
  template <class A, class P>
  INLINE void set(A at, const P& pack) {
    (*this)[at] = pack;
  }
};

// Any address is harmless here.
INLINE void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// This group's part of the launch's workspace in global memory.
struct Workspace {
  char* next;

  template <class T>
  INLINE T* take(i64 rows, i64 cols) {
    char* start = next;
    next += (rows * cols * sizeof(T) + 15) / 16 * 16;
    return reinterpret_cast<T*>(start);
  }
};

// A tile too large for the chip. Along an axis of extent 1 each thread keeps its own copy.
template <class T, bool OneRow, bool OneCol>
struct Spilled {
  i64 pitch;
  T* elements;

  INLINE Spilled(Workspace& workspace, const Group& group, i64 rows, i64 cols)
      : pitch(OneCol ? kColThreads * kBlocks : cols),
        elements(workspace.take<T>(OneRow ? kRowThreads : rows, pitch) +
                 (OneRow ? group.row * pitch : 0) + (OneCol ? group.col : 0)) {}

  template <class A>
  INLINE T* address(A at) const {
    return elements + (OneRow ? 0 : at.row * pitch) + (OneCol ? 0 : at.col);
  }

  template <class A>
  INLINE auto get(A at) const {
    constexpr int kLanes = OneCol ? 1 : A::kWidth;
    Pack<T, kLanes> pack;
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) pack.set(lane, address(at)[lane]);
    return pack;
  }

  template <class A, class P>
  INLINE void set(A at, const P& pack) const {
#pragma unroll
    for (int lane = 0; lane < A::kWidth; ++lane)
      if (at.exists) address(at)[lane] = pack[lane];
  }
};
