// A factor of a product, in shared memory: `Lines` lines of `Length` elements, cut into strips of
// `Swizzle` bytes. The 16-byte chunks of each strip are permuted from line to line as the copy
// engine and wgmma expect, which also spares ldmatrix any bank conflict. With `AlongDepth` a line
// runs along the summed axis. With `Rounds` its elements are rounded to TF32 as they arrive.
template <class T, int Lines, int Length, int Swizzle, bool AlongDepth, bool Rounds>
struct Panel {
  using Element = T;
  static constexpr int kLines = Lines;
  static constexpr int kSwizzle = Swizzle;
  static constexpr bool kAlongDepth = AlongDepth;
  static constexpr bool kRounds = Rounds;
  static constexpr int kStrips = Length * sizeof(T) / Swizzle;
  static constexpr int kStripBytes = Lines * Swizzle;
  static constexpr int kBytes = kStrips * kStripBytes;

  unsigned start;  // Bytes into shared memory.

  // The same memory, for a product that sums along its other axis.
  INLINE Panel<T, Lines, Length, Swizzle, !AlongDepth, Rounds> turned() const { return {start}; }

  static INLINE unsigned unswizzled(unsigned line, unsigned byte) {
    return byte / Swizzle * kStripBytes + line * Swizzle + byte % Swizzle;
  }
  INLINE unsigned offset(unsigned line, unsigned byte) const {
    const unsigned twist = line * Swizzle / 128 % (Swizzle / 16) * 16;
    return start + byte / Swizzle * kStripBytes + line * Swizzle + (byte % Swizzle ^ twist);
  }
  INLINE unsigned address(unsigned line, unsigned byte) const {
    return shared_address(shared_memory) + offset(line, byte);
  }
  template <class As = T>
  INLINE As& element(unsigned line, unsigned position) const {
    return *reinterpret_cast<As*>(shared_memory + offset(line, position * sizeof(T)));
  }

  // What a sweep reads, whose columns count as the depth.
  template <class A>
  INLINE Pack<T, A::kWidth> get(A at) const {
    constexpr int kPackBytes = A::kWidth * sizeof(T);
    Pack<T, A::kWidth> pack;
    if constexpr (AlongDepth && kPackBytes >= 4 && kPackBytes <= 16) {
      pack = read_pack<A::kWidth, false>(&element(at.row, at.col));
    } else if constexpr (AlongDepth && A::kWidth == 2) {
      const unsigned pair = element<unsigned short>(at.row, at.col);
      pack.set(0, from_bits(Tag<T>{}, pair & 0xff));
      pack.set(1, from_bits(Tag<T>{}, pair >> 8));
    } else {
#pragma unroll
      for (int lane = 0; lane < A::kWidth; ++lane)
        pack.set(lane,
                 AlongDepth ? element(at.row, at.col + lane) : element(at.col + lane, at.row));
    }
    return pack;
  }

  // What a sweep writes, whose rows are this panel's lines.
  template <class A, class P>
  INLINE void set(A at, const P& pack) const {
    if constexpr (A::kWidth == 2 && sizeof(T) == 2) {
      element<unsigned>(at.row, at.col) = pack.word(0);
    } else {
#pragma unroll
      for (int lane = 0; lane < A::kWidth; ++lane) element(at.row, at.col + lane) = pack[lane];
    }
  }

  // To nearest even, as TMA does, by one warp.
  INLINE void round_to_tf32() const {
    __syncwarp();
    unsigned* const words = reinterpret_cast<unsigned*>(shared_memory + start);
#pragma unroll 4
    for (int k = threadIdx.x % 32; k < kBytes / 4; k += 32)
      asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(words[k]) : "f"(f32(words[k])));
  }

  // The padding of the summed axis must be zero, and no sweep writes there.
  INLINE void clear() const {
    for (int byte = 16 * threadIdx.x; byte < kBytes; byte += 16 * kGroupThreads)
      *reinterpret_cast<uint4*>(shared_memory + start + byte) = {};
  }
};

// wgmma and TMA see ordinary writes to shared memory only after this.
INLINE void publish_shared() {
#if PTO_HOPPER
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

// Where a panel comes from. `Aligned` says that every chunk is contiguous and on a 16-byte
// boundary.
template <class T, bool Aligned>
struct Source {
  const T* origin;
  i64 line_stride, stride;
  Span lines, elements;

  template <int Bytes>
  static INLINE void start_copy(unsigned to, const void* from) {
    if constexpr (Bytes == 16)
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
    else
      asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(from) : "memory");
  }

  // Starts to fill the whole panel, with zeros outside the window.
  template <int Threads, class P>
  INLINE void copy_to(P panel, unsigned thread) const {
    constexpr int kChunks = P::kSwizzle / 16, kLanes = 16 / sizeof(T);
    constexpr int kLinesAtOnce = Threads / kChunks, kStripLanes = kChunks * kLanes;
    const int first_line = thread / kChunks, first = thread % kChunks * kLanes;
    if (Aligned && Threads > 32 && lines.covers(0, P::kLines) &&
        elements.covers(0, P::kStrips * kStripLanes)) {
      const T* from = origin + first_line * line_stride + first;
#pragma unroll
      for (int line = 0; line < P::kLines; line += kLinesAtOnce, from += kLinesAtOnce * line_stride)
#pragma unroll
        for (int strip = 0; strip < P::kStrips; ++strip)
          if (line + kLinesAtOnce <= P::kLines || first_line + line < P::kLines)
            start_copy<16>(
                panel.address(first_line + line, first * sizeof(T)) + strip * P::kStripBytes,
                from + strip * kStripLanes);
      return;
    }
#pragma unroll 1
    for (int position = first; position < P::kStrips * kStripLanes; position += kStripLanes) {
      unsigned mask = 0;
      for (int lane = 0; lane < kLanes; ++lane)
        mask |= unsigned(elements.covers(position + lane)) << lane;
#pragma unroll 1
      for (int line = first_line; line < P::kLines; line += kLinesAtOnce)
        copy_chunk(panel, line, position, lines.covers(line) ? mask : 0);
    }
  }

  template <class P>
  INLINE void copy_chunk(P panel, int line, int position, unsigned mask) const {
    constexpr int kLanes = 16 / sizeof(T);
    const T* from = origin + line * line_stride + position * stride;
    const unsigned to = panel.address(line, position * sizeof(T));
    const bool is_whole = stride == 1 && __popc(mask) == kLanes;
    if (is_whole && (Aligned || u64(from) % 16 == 0)) {
      start_copy<16>(to, from);
    } else if (!Aligned && is_whole && u64(from) % 4 == 0) {
#pragma unroll
      for (int byte = 0; byte < 16; byte += 4) start_copy<4>(to + byte, from + byte / sizeof(T));
    } else {
      write_pack<false>(&panel.element(line, position),
                        read_lanes<kLanes>(from, stride, mask, T{}));
    }
  }
};
