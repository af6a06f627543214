// Feature maps are float16, (pixels, channels), and hold what a convolution gave. Batch
// normalisation, ReLU and their gradients are applied as a map is read, 32 channels at a time.
#include <immintrin.h>
#include <sys/mman.h>
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#define INLINE static inline __attribute__((always_inline))
#define FOR(i, n) for (long i = 0; i < (n); i++)
#define UNROLLED(i, n) _Pragma("GCC unroll 16") for (int i = 0; i < (n); i++)
#define GROUPS(c, n) for (long c = 0; c < (n); c += 32)
#ifdef __AVX512BW__
#define SIMD(name) _mm512_##name
using Vec = __m512;
using Integers = __m512i;
using Halves = __m256i_u;
#else
#define SIMD(name) _mm256_##name
using Vec = __m256;
using Integers = __m256i;
using Halves = __m128i_u;
#endif
using Half = uint16_t;
constexpr int LANES = sizeof(Vec) / 4, PARTS = 32 / LANES, PANEL = 2 * LANES;

struct Map {
  long images, side, channels;
  Half *z, *dy;  // dy is the gradient before the ReLU.
  float *terms;  // Five rows: y = t0 z + t1, and dz = t2 dy + t3 z + t4.
  double *sums;  // Two rows: of z and z z on the way forward, of dy and dy z on the way back.
  long relu, add, wanted;  // add: dy holds another reader's part. wanted: dy is needed at all.
  long pixels() const { return images * side * side; }
};

INLINE Vec all(float x) { return SIMD(set1_ps)(x); }
INLINE Vec get(const float *p) { return SIMD(loadu_ps)(p); }
INLINE Vec get(const Half *p) { return SIMD(cvtph_ps)(*(Halves *)p); }
INLINE void put(float *p, Vec v) { SIMD(storeu_ps)(p, v); }
INLINE void put(Half *p, Vec v) { *(Halves *)p = SIMD(cvtps_ph)(v, 0); }
INLINE void soon(const void *p) { _mm_prefetch((const char *)p, _MM_HINT_T1); }
INLINE Vec larger(Vec peak, Vec v) { return SIMD(max_ps)(peak, SIMD(andnot_ps)(all(-0.f), v)); }

// Each thread's working memory, on huge pages. It starts anew with each Arena.
struct Arena {
  char *next;
  Arena() {
    static thread_local char *start = nullptr;
    if (!start) madvise(start = (char *)aligned_alloc(1 << 21, 1 << 27), 1 << 27, MADV_HUGEPAGE);
    next = start;
  }
  float *take(long n) { char *p = next; next += (n * 4 + 63) / 64 * 64 + 192; return (float *)p; }
  float *zeros(long n) { return (float *)memset(take(n), 0, n * 4); }
};

// Each of the next four moves `count` pixels from `first` on, and prefetches `ahead` pixels on.
INLINE Vec read_y(const Map &m, long first, long count, long c, float *to, long step, long ahead) {
  long C = m.channels;
  Vec s[PARTS], t[PARTS], least = all(m.relu ? 0 : -1e30f), peak[2] = {};
  UNROLLED(v, PARTS) s[v] = get(m.terms + c + LANES * v), t[v] = get(m.terms + C + c + LANES * v);
  for (const Half *z = m.z + first * C + c; count--; z += C, to += step) {
    soon(z + ahead * C);
    UNROLLED(v, PARTS) {
      Vec y = SIMD(max_ps)(get(z + LANES * v) * s[v] + t[v], least);
      put(to + LANES * v, y), peak[v & 1] = larger(peak[v & 1], y);
    }
  }
  return larger(peak[0], peak[1]);
}

INLINE Vec read_dz(const Map &m, long first, long count, long c, float *to, long step, long ahead) {
  long C = m.channels;
  const float *t = m.terms + 2 * C + c;
  Vec peak[2] = {};
  for (const Half *z = m.z + first * C + c, *dy = m.dy + first * C + c; count--;
       z += C, dy += C, to += step) {
    soon(z + ahead * C), soon(dy + ahead * C);
    UNROLLED(v, PARTS) {
      Vec d = get(dy + LANES * v) * get(t + LANES * v) +
              (get(z + LANES * v) * get(t + C + LANES * v) + get(t + 2 * C + LANES * v));
      put(to + LANES * v, d), peak[v & 1] = larger(peak[v & 1], d);
    }
  }
  return larger(peak[0], peak[1]);
}

INLINE void add_sums(float *sums, long C, const Vec *a, const Vec *b) {
  UNROLLED(v, PARTS) {
    put(sums + LANES * v, get(sums + LANES * v) + a[v]);
    put(sums + C + LANES * v, get(sums + C + LANES * v) + b[v]);
  }
}

INLINE void write_z(const Map &m, long first, long count, long c, const float *from, long step,
                    long ahead, float *sums) {
  long C = m.channels;
  Vec a[PARTS] = {}, b[PARTS] = {};
  for (Half *z = m.z + first * C + c; count--; z += C, from += step) {
    soon(z + ahead * C);
    UNROLLED(v, PARTS) { Vec x = get(from + LANES * v); put(z + LANES * v, x), a[v] += x, b[v] += x * x; }
  }
  add_sums(sums + c, C, a, b);
}

INLINE void write_dy(const Map &m, long first, long count, long c, const float *from, long step,
                     long ahead, float *sums) {
  long C = m.channels, add = m.add;
  const float *t = m.terms + c;
  Vec a[PARTS] = {}, b[PARTS] = {}, least = all(m.relu ? 0 : -1e30f);
  for (Half *z = m.z + first * C + c, *dy = m.dy + first * C + c; count--;
       z += C, dy += C, from += step) {
    soon(z + ahead * C), soon(dy + ahead * C);
    UNROLLED(v, PARTS) {
      Vec x = get(z + LANES * v), d = get(from + LANES * v);
      if (add) d += get(dy + LANES * v);
      Vec y = x * get(t + LANES * v) + get(t + C + LANES * v);
      d = y > least ? d : all(0);
      put(dy + LANES * v, d), a[v] += d, b[v] += d * x;
    }
  }
  add_sums(sums + c, C, a, b);
}

template <class T> void merge(T *total, float *own, long n) {
#pragma omp critical
  FOR(i, n) total[i] += own[i];
  memset(own, 0, n * 4);
}
