// 1x1 convolutions in int16. Each block of pixels has its own scale, and cannot overflow int32.
constexpr long BLOCK = 128;
constexpr float LEVELS = 4095;

template <auto read> INLINE float read_block(const Map &m, long first, float *to) {
  Vec peak = all(1e-20f);
  GROUPS(c, m.channels) peak = larger(peak, read(m, first, BLOCK, c, to + c, m.channels, BLOCK));
  float top = 0;
  FOR(i, LANES) top = std::max(top, peak[i]);
  return top / LEVELS;
}

INLINE Integers whole(const float *x, Vec by) { return SIMD(cvtps_epi32)(get(x) * by); }

INLINE void pair_channels(const float *x, long C, float unit, float *to) {
  Vec by = all(1 / unit);
  for (long i = 0; i < BLOCK * C; i += 2 * LANES) {
    Integers both = SIMD(packs_epi32)(whole(x + i, by), whole(x + i + LANES, by)), order;
    UNROLLED(q, LANES / 2) order[q] = q % (LANES / 4) * 2 + q / (LANES / 4);
    put(to + i / 2, (Vec)__builtin_shuffle(both, order));
  }
}

constexpr long PANEL_SIZE = (BLOCK / 2 + 1) * PANEL;

// Into panels (C / PANEL, BLOCK / 2, PANEL) if PANELS, or else rows of C + 16.
template <bool PANELS> INLINE void pair_pixels(const float *x, long C, float unit, float *to) {
  Vec by = all(1 / unit);
  FOR(r, BLOCK / 2) for (long c = 0; c < C; c += LANES) {
    Integers low = (Integers)SIMD(set1_epi32)(0xFFFF) & whole(x + 2 * r * C + c, by);
    Integers high = SIMD(slli_epi32)(whole(x + (2 * r + 1) * C + c, by), 16);
    long at = PANELS ? c / PANEL * PANEL_SIZE + r * PANEL + c % PANEL : r * (C + 16) + c;
    put(to + at, (Vec)(low | high));
  }
}

// 32 columns of a block's product with weights (columns / PANEL, C / 2, PANEL), each with a unit.
INLINE void times(const float *q, long C, float unit, const float *w, const float *units, long k,
                  float *out) {
  float scale[32];
  FOR(i, 32) scale[i] = unit * units[k + i];
  for (long h = 0; h < 32; h += PANEL)
    panel<INTEGERS>(BLOCK, C / 2, q, C / 2, 1, w + (k + h) * C / 2, PANEL, out + h, 32, scale + h, 0);
}

extern "C" void pointwise(const Map &x, const Map &y, const float *w, const float *units) {
  long C = x.channels, K = y.channels;
#pragma omp parallel
  {
    Arena arena;
    float *a = arena.take(BLOCK * C), *q = arena.take(BLOCK * C), *sums = arena.zeros(2 * K);
#pragma omp for schedule(dynamic, 16) nowait
    for (long first = 0; first < x.pixels(); first += BLOCK) {
      float unit = read_block<read_y>(x, first, a);
      pair_channels(a, C, unit, q);
      GROUPS(k, K) times(q, C, unit, w, units, k, a), write_z(y, first, BLOCK, k, a, 32, BLOCK, sums);
    }
    merge(y.sums, sums, 2 * K);
  }
}

// w is the transposed kernel. dw is (K / PANEL, C, PANEL).
extern "C" void pointwise_back(const Map &x, const Map &y, const float *w, const float *units,
                               float *dw) {
  long C = x.channels, K = y.channels;
#pragma omp parallel
  {
    Arena arena;
    float *a = arena.take(BLOCK * std::max(C, K)), *xp = arena.take(BLOCK * (C + 16) / 2);
    float *dp = arena.take(BLOCK * K / 2 + K), *q = arena.take(BLOCK * K / 2);
    float *own = arena.zeros(C * K), *sums = arena.zeros(2 * C), scale[PANEL];
#pragma omp for schedule(dynamic, 16) nowait
    for (long first = 0; first < x.pixels(); first += BLOCK) {
      float x_unit = read_block<read_y>(x, first, a);
      pair_pixels<false>(a, C, x_unit, xp);
      float unit = read_block<read_dz>(y, first, a);
      pair_pixels<true>(a, K, unit, dp);
      if (x.wanted) pair_channels(a, K, unit, q);
      std::fill_n(scale, PANEL, unit * x_unit);
      FOR(n, K / PANEL)
        panel<INTEGERS_ADDED>(C, BLOCK / 2, xp, 1, C + 16, dp + n * PANEL_SIZE, PANEL,
                              own + n * C * PANEL, PANEL, scale, 0);
      if (x.wanted) GROUPS(c, C)
        times(q, K, unit, w, units, c, a), write_dy(x, first, BLOCK, c, a, 32, BLOCK, sums);
    }
    merge(dw, own, C * K), merge(x.sums, sums, 2 * C);
  }
}
