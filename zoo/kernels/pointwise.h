// 1x1 convolutions in int16. Each block of pixels has its own scale, and cannot overflow int32.
constexpr long BLOCK = 128;
constexpr float LEVELS = 4095;

template <auto read> INLINE float read_block(const Map &m, long first, float *to) {
  Vec peak = all(1e-20f);
  GROUPS(c, m.channels) peak = larger(peak, read(m, first, BLOCK, c, to + c, m.channels, BLOCK));
  float top = 0;
  FOR(i, 8) top = std::max(top, peak[i]);
  return top / LEVELS;
}

INLINE __m256i whole(const float *x, Vec by) { return _mm256_cvtps_epi32(get(x) * by); }

INLINE void pair_channels(const float *x, long C, float unit, float *to) {
  Vec by = all(1 / unit);
  for (long i = 0; i < BLOCK * C; i += 16) {
    __m256i both = _mm256_packs_epi32(whole(x + i, by), whole(x + i + 8, by));
    put(to + i / 2, (Vec)_mm256_permute4x64_epi64(both, 0xD8));
  }
}

// Into panels (C / 16, BLOCK / 2, 16) if PANELS, or else rows of C + 16.
template <bool PANELS> INLINE void pair_pixels(const float *x, long C, float unit, float *to) {
  Vec by = all(1 / unit);
  FOR(r, BLOCK / 2) for (long c = 0; c < C; c += 8) {
    __m256i second = _mm256_slli_epi32(whole(x + (2 * r + 1) * C + c, by), 16);
    long at = PANELS ? c / 16 * (BLOCK * 8 + 16) + r * 16 + c % 16 : r * (C + 16) + c;
    put(to + at, (Vec)_mm256_blend_epi16(whole(x + 2 * r * C + c, by), second, 0xAA));
  }
}

// 32 columns of a block's product with weights (columns / 16, C / 2, 16), each column with a unit.
INLINE void times(const float *q, long C, float unit, const float *w, const float *units, long k,
                  float *out) {
  float scale[32];
  FOR(i, 32) scale[i] = unit * units[k + i];
  for (long h : {0, 16})
    panel<INTEGERS>(BLOCK, C / 2, q, C / 2, 1, w + (k + h) * C / 2, 16, out + h, 32, scale + h, 0);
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

// w is the transposed kernel. dw is (K / 16, C, 16).
extern "C" void pointwise_back(const Map &x, const Map &y, const float *w, const float *units,
                               float *dw) {
  long C = x.channels, K = y.channels;
#pragma omp parallel
  {
    Arena arena;
    float *a = arena.take(BLOCK * std::max(C, K)), *xp = arena.take(BLOCK * (C + 16) / 2);
    float *dp = arena.take(BLOCK * K / 2 + K), *q = arena.take(BLOCK * K / 2);
    float *own = arena.zeros(C * K), *sums = arena.zeros(2 * C), scale[16];
#pragma omp for schedule(dynamic, 16) nowait
    for (long first = 0; first < x.pixels(); first += BLOCK) {
      float x_unit = read_block<read_y>(x, first, a);
      pair_pixels<false>(a, C, x_unit, xp);
      float unit = read_block<read_dz>(y, first, a);
      pair_pixels<true>(a, K, unit, dp);
      if (x.wanted) pair_channels(a, K, unit, q);
      std::fill_n(scale, 16, unit * x_unit);
      FOR(n, K / 16)
        panel<INTEGERS_ADDED>(C, BLOCK / 2, xp, 1, C + 16, dp + n * (BLOCK * 8 + 16), 16,
                              own + n * C * 16, 16, scale, 0);
      if (x.wanted) GROUPS(c, C)
        times(q, K, unit, w, units, c, a), write_dy(x, first, BLOCK, c, a, 32, BLOCK, sums);
    }
    merge(dw, own, C * K), merge(x.sums, sums, 2 * C);
  }
}
