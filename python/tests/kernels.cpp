// What the tests of pto_tile.load compile. It supplies the header and the namespace.
constexpr Dim<"N"> N;
constexpr Dim<"V"> V;
constexpr Dim<"K"> K;

template <class T>
void focal(In<T, N, V> logits, In<INT64, N> labels, Scalar<accum_t<T>> gamma, Out<T, N> loss) {
  for (Index i : grid(size(N))) {
    const auto x = cast<accum_t<T>>(load<1, V>(logits, {i, 0}));
    const auto shifted = row_expand_sub(x, row_max(x));
    const auto log_p = row_gather(shifted, load<1, 1>(labels, {i})) - log(row_sum(exp(shifted)));
    store(cast<T>(-pow(1 - exp(log_p), gamma) * log_p), {i}, loss);
  }
}

// Its weight is shared by the rows, and its results are of several kinds.
void gate(In<FP64, N, V> in, Optional<In<FP64, V>> weight, Out<FP64, N, V> out,
          Out<INT32, N> largest, Out<FP64, N> energy) {
  for (Index i : grid(size(N))) {
    Tile<1, V, FP64> x = load<1, V>(in, {i, 0});
    store(row_argmax(x), {i}, largest);
    when(present(weight), [&] { x *= load<1, V>(weight, {0}); });
    store(tanh(x), {i, 0}, out);
    store(row_sum(x * x), {i}, energy);
  }
}

// It uses the position and the number of its rows, so samples cannot join them.
void ramp(In<FP64, N, V> x, Out<FP64, 1> mean) {
  for (Index i : grid(size(N)))
    grid_sum(row_sum(sin(load<1, V>(x, {i, 0}))) * cast<FP64>(i + 1) / cast<FP64>(size(N)), {0},
             mean);
}

void scaled_by_position(In<FP32, N> x, Out<FP32, N> y) {
  for (Index i : grid(size(N))) store(load<1, 1>(x, {i}) * cast<FP32>(i), {i}, y);
}

void scaled_by_count(In<FP32, N> x, Out<FP32, N> y) {
  for (Index i : grid(size(N))) store(load<1, 1>(x, {i}) * cast<FP32>(size(N)), {i}, y);
}

void powers(In<FP32, N> x, Index first, Scalar<Bool> negate, Out<FP32, N, K> y) {
  for (Index i : grid(size(N))) {
    const auto exponents = cast<FP32>(ci<K>(0)) + cast<FP32>(first);
    const auto all = exp(exponents * item(log(load<1, 1>(x, {i}))));
    when(negate, [&] { store(-all, {i, 0}, y); }, [&] { store(all, {i, 0}, y); });
  }
}

void square_where(In<FP32, N> x, In<INT64, N> chosen, Out<FP32, N> y) {
  for (Index i : grid(size(N)))
    when(read(chosen, {i}) != 0, [&] { store(load<1, 1>(x, {i}) * load<1, 1>(x, {i}), {i}, y); });
}

void add_squares(In<FP32, N, V> x, InOut<FP32, V> total) {
  for (Index i : grid(size(N))) {
    const auto row = load<1, V>(x, {i, 0});
    atomic_add(row * row, {0}, total);
  }
}

void scale(InOut<FP32, V> x, In<FP32, V> weight) {
  store(load<1, V>(x, {0}) * load<1, V>(weight, {0}), {0}, x);
}

void greatest(In<FP32, N, V> x, Out<FP32, 1> top) {
  for (Index i : grid(size(N))) grid_max(row_max(load<1, V>(x, {i, 0})), {0}, top);
}

// The other ways to define a kernel, and things that only look like one.
namespace forms {

using Row = In<FP32, V>;

static void put(Row from, Out<FP32, V> to) { store(load<1, V>(from, {0}), {0}, to); }

void takes_a_tile(const Tile<1, V, FP32>& x, Out<FP32, V> to) { store(x, {0}, to); }

void overloaded(int /*n*/) {}
void overloaded(float /*x*/) {}

template <int Count>
void counted(Row /*x*/, Out<FP32, V> /*y*/) {}

template <auto Count = 1>
constexpr auto kTwice = 2 * Count;

template <class T>
const auto typed = [](In<T, V> β, Out<T, V> y) { store(load<1, V>(β, {0}), {0}, y); };

void plain(const Row& lambda, Index /*unused*/, Out<FP32, V> y) { put(lambda, y); }

const auto with_options = kernel("with_options", plain, {.approximate_functions = true});

const auto bare = [](Row source, Out<FP32, V> y) { takes_a_tile(load<1, V>(source, {0}), y); };

const auto made = kernel("made } {", [](Row source, Out<FP32, V> y) { put(source, y); });

const auto derived = ad::vjp(made);

const auto generic = [](const auto& x) { return x; };

#if 0
void disabled(Row x, Out<FP32, V> y) {}
#endif

}  // namespace forms
