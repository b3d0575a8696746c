// A single row or column of 4-byte elements, such as scales, which a loop's sweeps read from shared
// memory. It goes through a ring, as a panel does.
template <class T, int Length, bool IsRow>
struct LinePanel {
  unsigned start;

  template <class A>
  INLINE auto get(A at) const {
    const T* elements = reinterpret_cast<const T*>(shared_memory + start);
    if constexpr (IsRow)
      return read_pack<A::kWidth, false>(elements + at.col);
    else
      return Pack<T, 1>{elements[at.row]};
  }
};

template <class T>
struct LineSource {
  const T* origin;
  i64 stride;
  Span across, elements;

  template <int Threads, int Length, bool IsRow>
  INLINE void copy_to(LinePanel<T, Length, IsRow> panel, unsigned thread) const {
#pragma unroll
    for (int first = 0; first < Length; first += Threads) {
      const int k = first + thread;
      // Reading no bytes gives a zero.
      if (first + Threads <= Length || k < Length)
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(
                         shared_address(shared_memory) + panel.start + 4 * k),
                     "l"(origin + k * stride), "r"(across.covers(0) && elements.covers(k) ? 4 : 0)
                     : "memory");
    }
  }
};
