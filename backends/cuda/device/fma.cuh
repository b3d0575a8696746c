// Exact FP32 products. Each thread has the sums that mma.sync would give it, and reads four
// elements of depth at a time from the panels.

// Those of `Count` neighbouring lines of the product, from `across` on.
template <int Count>
struct Quads {
  float of_line[Count][4];

  template <class P>
  INLINE Quads(P panel, unsigned across, unsigned deep) {
    if constexpr (P::kAlongDepth) {
#pragma unroll
      for (int line = 0; line < Count; ++line) {
        const Pack<float, 4> quad = read_pack<4, false>(&panel.element(across + line, deep));
#pragma unroll
        for (int k = 0; k < 4; ++k) of_line[line][k] = quad[k];
      }
    } else {
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const Pack<float, Count> side = read_pack<Count, false>(&panel.element(deep + k, across));
#pragma unroll
        for (int line = 0; line < Count; ++line) of_line[line][k] = side[line];
      }
    }
  }
};

template <int Steps, int RowSlots, int ColSlots, class Left, class Right>
INLINE void multiply_by_thread(Held<float, RowSlots, ColSlots, 2>& sum, Left left, Right right) {
  const FragmentRows<RowSlots> rows(0, threadIdx.x / 4);
#pragma unroll 1
  for (unsigned step = 0; step < Steps; ++step) {
#pragma unroll
    for (unsigned deep = 8 * step, half = 0; half < 2; ++half, deep += 4) {
      float a[RowSlots][4];
#pragma unroll
      for (int row = 0; row < RowSlots; ++row) {
        const Quads<1> quad(left, rows.position(row), deep);
#pragma unroll
        for (int k = 0; k < 4; ++k) a[row][k] = quad.of_line[0][k];
      }
#pragma unroll
      for (int col = 0; col < ColSlots; ++col) {
        const Quads<2> b(right, 8 * col + threadIdx.x % 4 * 2, deep);
#pragma unroll
        for (int k = 0; k < 4; ++k) {
#pragma unroll
          for (int slot = 0; slot < 2 * RowSlots; ++slot) {
            float& total = sum.registers[slot / 2][col].lanes[slot % 2];
            total = fmaf(a[slot / 2][k], b.of_line[slot % 2][k], total);
          }
        }
      }
    }
  }
}
