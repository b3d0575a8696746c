// Atomic updates of global memory. Each `update` gives the element that it replaced.

// Swaps the word around the element until no other thread has come between.
template <class T, class Combine>
INLINE T update_by_swapping(T* address, T x, const Combine& combine) {
  using Word = decltype(to_bits(x));
  auto* word = reinterpret_cast<Word*>(u64(address) / sizeof(Word) * sizeof(Word));
  const unsigned shift = 8 * (u64(address) % sizeof(Word));
  const Word mask = ~Word(0) >> 8 * (sizeof(Word) - sizeof(T)) << shift;
  for (Word seen = *static_cast<volatile Word*>(word);;) {
    const T old = from_bits(Tag<T>{}, seen >> shift);
    const T result = op_cast(Tag<T>{}, combine(widened(old), widened(x)));
    const Word wanted = (seen & ~mask) | to_bits(result) << shift;
    const Word found = wanted == seen ? seen : atomicCAS(word, seen, wanted);
    if (found == seen) return old;
    seen = found;
  }
}

struct AtomicAdd {
  static INLINE float update(float* address, float x) { return atomicAdd(address, x); }
  static INLINE double update(double* address, double x) { return atomicAdd(address, x); }
  static INLINE int update(int* address, int x) { return atomicAdd(address, x); }
  static INLINE i64 update(i64* address, i64 x) {
    return atomicAdd(reinterpret_cast<u64*>(address), u64(x));
  }
  static INLINE f16 update(f16* address, f16 x) {
    asm volatile("atom.add.noftz.f16 %0, [%1], %0;" : "+h"(x.bits) : "l"(address) : "memory");
    return x;
  }
  template <class T>
  static INLINE T update(T* address, T x) {
    return update_by_swapping(address, x, [](auto a, auto b) { return op_add(a, b); });
  }
};

#define ATOMIC_EXTREME(Name, native, operation)                                              \
  struct Name {                                                                              \
    static INLINE int update(int* address, int x) { return native(address, x); }             \
    static INLINE i64 update(i64* address, i64 x) { return native(address, x); }             \
    template <class T>                                                                       \
    static INLINE T update(T* address, T x) {                                                \
      return update_by_swapping(address, x, [](auto a, auto b) { return operation(a, b); }); \
    }                                                                                        \
  };
ATOMIC_EXTREME(AtomicMax, atomicMax, op_maximum)
ATOMIC_EXTREME(AtomicMin, atomicMin, op_minimum)

// Each adds 16 aligned bytes in one instruction, from sm_90.
#define VECTOR_ADD(T, type)                                                           \
  INLINE void add_vector(T* address, uint4 x) {                                       \
    asm volatile("red.global.add." type                                               \
                 " [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(address)), \
                 "r"(x.x), "r"(x.y), "r"(x.z), "r"(x.w)                               \
                 : "memory");                                                         \
  }
VECTOR_ADD(float, "v4.f32")
VECTOR_ADD(f16, "noftz.v4.f16x2")
VECTOR_ADD(bf16, "noftz.v4.bf16x2")
