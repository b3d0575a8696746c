// Products by mma.sync. Both instruction sets leave a sum in the same layout, which is an ordinary
// one for sweeps: four threads share a row, two columns at a time, and a warp has 16 rows of each
// block of `2 * kRowThreads`.

template <int Slots>
struct FragmentRows {
  static constexpr int kSlots = Slots;

  int head;
  int extent;

  INLINE FragmentRows(int rows, int coordinate)
      : head(unsigned(coordinate) / 8 * 16 + unsigned(coordinate) % 8), extent(rows) {}

  INLINE int position(int slot) const { return head + slot / 2 * 2 * kRowThreads + slot % 2 * 8; }
  INLINE bool has(int slot) const {
    return (slot / 2 + 1) * 2 * kRowThreads <= extent || position(slot) < extent;
  }
};

// A warp's share of 16 lines by 32 bytes of depth, as four 8 x 16-byte matrices. The left factor
// wants the two halves of its lines adjacent, and the right one the two halves of the depth.
struct Fragment {
  unsigned words[4];
};

template <bool IsLeft, class P>
INLINE Fragment load_fragment(P panel, int first, int step) {
  using T = typename P::Element;
  constexpr int kHalfStep = 16 / sizeof(T);
  const unsigned lane = threadIdx.x % 32;
  const auto across = [&](unsigned matrix) {
    return first + 8 * (IsLeft ? matrix % 2 : matrix / 2);
  };
  const auto deep = [&](unsigned matrix) {
    return kHalfStep * (2 * step + (IsLeft ? matrix / 2 : matrix % 2));
  };
  Fragment fragment;
  auto& words = fragment.words;
  if constexpr (P::kAlongDepth) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(panel.address(across(lane / 8) + lane % 8, deep(lane / 8) * sizeof(T)))
                 : "memory");
  } else if constexpr (sizeof(T) == 2) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(panel.address(deep(lane / 8) + lane % 8, across(lane / 8) * sizeof(T)))
                 : "memory");
  } else {
    // ldmatrix transposes nothing but 16-bit elements.
    constexpr int kPerWord = 4 / sizeof(T);
#pragma unroll
    for (int matrix = 0; matrix < 4; ++matrix) {
      Pack<T, kPerWord> pack;
#pragma unroll
      for (int k = 0; k < kPerWord; ++k)
        pack.set(k,
                 panel.element(deep(matrix) + lane % 4 * kPerWord + k, across(matrix) + lane / 4));
      words[matrix] = pack.word(0);
    }
  }
  if constexpr (sizeof(T) == 4)
    for (unsigned& word : words) asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(f32(word)));
  return fragment;
}

template <class P>
INLINE Fragment left_fragment(P panel, int block, int step) {
  return load_fragment<true>(panel, block * 2 * kRowThreads + threadIdx.x / 32 * 16, step);
}

// A 16-bit tile in registers is already laid out as a left factor.
template <class T, int RowSlots, int ColSlots>
INLINE Fragment left_fragment(const Held<T, RowSlots, ColSlots, 2>& tile, int block, int step) {
  const auto word = [&](int row, int col) {
    return tile.registers[2 * block + row][2 * step + col].word(0);
  };
  return {word(0, 0), word(1, 0), word(0, 1), word(1, 1)};
}

#define MMA(T, Sum, constraint, form)                                                            \
  INLINE void mma(Tag<T>, Tag<T>, Sum(&upper)[2], Sum(&lower)[2], const Fragment& a,             \
                  const unsigned* b) {                                                           \
    asm("mma.sync.aligned." form                                                                 \
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                       \
        : constraint(upper[0]), constraint(upper[1]), constraint(lower[0]), constraint(lower[1]) \
        : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "r"(b[0]),         \
          "r"(b[1]));                                                                            \
  }
MMA(f16, float, "+f", "m16n8k16.row.col.f32.f16.f16.f32")
MMA(bf16, float, "+f", "m16n8k16.row.col.f32.bf16.bf16.f32")
MMA(float, float, "+f", "m16n8k8.row.col.f32.tf32.tf32.f32")
MMA(i8, int, "+r", "m16n8k32.row.col.s32.s8.s8.s32")
MMA(u8, int, "+r", "m16n8k32.row.col.s32.u8.u8.s32")

// FP8 is multiplied as FP16. A word's four elements of depth fill the places of two pairs, and both
// factors are permuted alike.
template <class A, class B>
INLINE void mma(Tag<A> left, Tag<B> right, float (&upper)[2], float (&lower)[2], const Fragment& a,
                const unsigned* b) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const unsigned above = a.words[2 * half], below = a.words[2 * half + 1];
    const unsigned wide[] = {pair_as_f16(right, b[half]), pair_as_f16(right, b[half] >> 16)};
    mma(Tag<f16>{}, Tag<f16>{}, upper, lower,
        {pair_as_f16(left, above), pair_as_f16(left, below), pair_as_f16(left, above >> 16),
         pair_as_f16(left, below >> 16)},
        wide);
  }
}

template <int Steps, class Sum, int RowSlots, int ColSlots, class Left, class Right>
INLINE void multiply_by_warp(Held<Sum, RowSlots, ColSlots, 2>& sum, const Left& left, Right right) {
#pragma unroll
  for (int step = 0; step < Steps; ++step) {
    Fragment a[RowSlots / 2];
#pragma unroll
    for (int block = 0; block < RowSlots / 2; ++block) a[block] = left_fragment(left, block, step);
#pragma unroll
    for (int col = 0; col < ColSlots; col += 2) {
      const Fragment b = load_fragment<false>(right, 8 * col, step);
#pragma unroll
      for (int k = 0; k < RowSlots; ++k)
        mma(Tag<typename Left::Element>{}, Tag<typename Right::Element>{},
            sum.registers[k / 2 * 2][col + k % 2].lanes,
            sum.registers[k / 2 * 2 + 1][col + k % 2].lanes, a[k / 2], b.words + k % 2 * 2);
    }
  }
}
