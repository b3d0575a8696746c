// Products by Hopper's wgmma, which four warps issue together and which runs behind their backs.
// The instruction names each register of its sum, so the generated code defines one for each width.
#if PTO_HOPPER

// Keeps the compiler from moving other work on a tile's registers past this point.
INLINE void pin(float& x) { asm volatile("" : "+f"(x)::"memory"); }
INLINE void pin(int& x) { asm volatile("" : "+r"(x)::"memory"); }
template <class T, int RowSlots, int ColSlots>
INLINE void pin(Held<T, RowSlots, ColSlots, 2>& tile) {
#pragma unroll
  for (int row = 0; row < RowSlots; ++row) {
#pragma unroll
    for (int col = 0; col < ColSlots; ++col) {
      if constexpr (sizeof(T) == 2)
        asm volatile("" : "+r"(tile.registers[row][col].words[0])::"memory");
      else
        pin(tile.registers[row][col].lanes[0]), pin(tile.registers[row][col].lanes[1]);
    }
  }
}

// Until no more than `Running` of the latest products are.
template <int Running>
INLINE void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Running) : "memory");
}

template <class P>
INLINE unsigned offset_of_step(int across, int step) {
  constexpr int kBytes = sizeof(typename P::Element);
  return P::kAlongDepth ? P::unswizzled(across, 32 * step)
                        : P::unswizzled(32 / kBytes * step, across * kBytes);
}

// Of 32 bytes of depth, from `across` on. The low word has the address and the distance between
// strips, and the high word the distance between groups of eight lines and the swizzle.
template <class P>
INLINE u64 describe(P panel, int across, int step) {
  constexpr unsigned kMode = P::kSwizzle == 128 ? 1 : P::kSwizzle == 64 ? 2 : 3;
  const unsigned address = (shared_address(shared_memory) + panel.start) % 0x40000;
  const unsigned low = address / 16 + offset_of_step<P>(across, step) / 16 +
                       ((P::kAlongDepth ? 1 : P::kStripBytes / 16) << 16);
  return u64(8 * P::kSwizzle / 16 | kMode << 30) << 32 | low;
}

template <class P>
INLINE u64 left_operand(P panel, int warpgroup, int block, int step) {
  panel.start += warpgroup * offset_of_step<P>(64, 0);
  return describe(panel, block * 2 * kRowThreads, step);
}

template <class T, int RowSlots, int ColSlots>
INLINE Fragment left_operand(const Held<T, RowSlots, ColSlots, 2>& tile, int, int block, int step) {
  return left_fragment(tile, block, step);
}

template <class Instruction, int Steps, bool Overwrites, class Sum, int RowSlots, int ColSlots,
          class Left, class Right>
INLINE void multiply_by_warpgroup(Held<Sum, RowSlots, ColSlots, 2>& sum, const Left& left,
                                  Right right, int warpgroup) {
  if constexpr (!Overwrites) pin(sum);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
  for (int step = 0; step < Steps; ++step) {
#pragma unroll
    for (int row = 0; row < RowSlots; row += 2) {
      const auto a = left_operand(left, warpgroup, row / 2, step);
      const u64 b = describe(right, 0, step);
      if (Overwrites && step == 0)
        Instruction::overwrite(sum.registers[row], sum.registers[row + 1], a, b);
      else
        Instruction::add(sum.registers[row], sum.registers[row + 1], a, b);
    }
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// For FP8, which the tensor cores add with fewer bits than FP32 has. They sum only `Trusted` steps
// of `Cols` columns at a time, and the other warpgroups keep them busy while this one adds that in.
template <class Instruction, int Steps, int Trusted, int Cols, int RowSlots, int ColSlots,
          class Left, class Right>
INLINE void multiply_by_partials(Held<float, RowSlots, ColSlots, 2>& sum, Left left, Right right,
                                 int warpgroup) {
  constexpr int kSlots = Cols / 8, kAcross = ColSlots / kSlots, kDown = RowSlots / 2;
#pragma unroll
  for (int part = 0; part < (Steps + Trusted - 1) / Trusted * kDown * kAcross; ++part) {
    const int across = part % kAcross, block = part / kAcross % kDown;
    const int first = part / (kAcross * kDown) * Trusted;
    Held<float, 2, kSlots, 2> partial;
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int step = first; step < first + Trusted && step < Steps; ++step) {
      const u64 a = left_operand(left, warpgroup, block, step);
      const u64 b = describe(right, across * Cols, step);
      if (step == first)
        Instruction::overwrite(partial.registers[0], partial.registers[1], a, b);
      else
        Instruction::add(partial.registers[0], partial.registers[1], a, b);
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    await_products<0>();
    pin(partial);
#pragma unroll
    for (int k = 0; k < 4 * kSlots; ++k) {
      float& total = sum.registers[2 * block + k / 2 % 2][across * kSlots + k / 4].lanes[k % 2];
      total += partial.registers[k / 2 % 2][k / 4].lanes[k % 2];
      pin(total);
    }
  }
}

#endif
