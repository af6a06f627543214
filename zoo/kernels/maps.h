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
using Vec = __m256;
using Half = uint16_t;

struct Map {
  long images, side, channels;
  Half *z, *dy;  // dy is the gradient before the ReLU.
  float *terms;  // Five rows: y = t0 z + t1, and dz = t2 dy + t3 z + t4.
  double *sums;  // Two rows: of z and z z on the way forward, of dy and dy z on the way back.
  long relu, add, wanted;  // add: dy holds another reader's part. wanted: dy is needed at all.
  long pixels() const { return images * side * side; }
};

INLINE Vec all(float x) { return _mm256_set1_ps(x); }
INLINE Vec get(const float *p) { return _mm256_loadu_ps(p); }
INLINE Vec get(const Half *p) { return _mm256_cvtph_ps(_mm_loadu_si128((__m128i *)p)); }
INLINE void put(float *p, Vec v) { _mm256_storeu_ps(p, v); }
INLINE void put(Half *p, Vec v) { _mm_storeu_si128((__m128i *)p, _mm256_cvtps_ph(v, 0)); }
INLINE void soon(const void *p) { _mm_prefetch((const char *)p, _MM_HINT_T1); }
INLINE Vec larger(Vec peak, Vec v) { return _mm256_max_ps(peak, _mm256_andnot_ps(all(-0.f), v)); }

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
  Vec s[4], t[4], least = all(m.relu ? 0 : -1e30f), peak[2] = {};
  UNROLLED(v, 4) s[v] = get(m.terms + c + 8 * v), t[v] = get(m.terms + C + c + 8 * v);
  for (const Half *z = m.z + first * C + c; count--; z += C, to += step) {
    soon(z + ahead * C);
    UNROLLED(v, 4) {
      Vec y = _mm256_max_ps(get(z + 8 * v) * s[v] + t[v], least);
      put(to + 8 * v, y), peak[v & 1] = larger(peak[v & 1], y);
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
    UNROLLED(v, 4) {
      Vec d = get(dy + 8 * v) * get(t + 8 * v) +
              (get(z + 8 * v) * get(t + C + 8 * v) + get(t + 2 * C + 8 * v));
      put(to + 8 * v, d), peak[v & 1] = larger(peak[v & 1], d);
    }
  }
  return larger(peak[0], peak[1]);
}

INLINE void add_sums(float *sums, long C, const Vec *a, const Vec *b) {
  UNROLLED(v, 4) {
    put(sums + 8 * v, get(sums + 8 * v) + a[v]);
    put(sums + C + 8 * v, get(sums + C + 8 * v) + b[v]);
  }
}

INLINE void write_z(const Map &m, long first, long count, long c, const float *from, long step,
                    long ahead, float *sums) {
  long C = m.channels;
  Vec a[4] = {}, b[4] = {};
  for (Half *z = m.z + first * C + c; count--; z += C, from += step) {
    soon(z + ahead * C);
    UNROLLED(v, 4) { Vec x = get(from + 8 * v); put(z + 8 * v, x), a[v] += x, b[v] += x * x; }
  }
  add_sums(sums + c, C, a, b);
}

INLINE void write_dy(const Map &m, long first, long count, long c, const float *from, long step,
                     long ahead, float *sums) {
  long C = m.channels, add = m.add;
  const float *t = m.terms + c;
  Vec a[4] = {}, b[4] = {}, least = all(m.relu ? 0 : -1e30f);
  for (Half *z = m.z + first * C + c, *dy = m.dy + first * C + c; count--;
       z += C, dy += C, from += step) {
    soon(z + ahead * C), soon(dy + ahead * C);
    UNROLLED(v, 4) {
      Vec x = get(z + 8 * v), d = get(from + 8 * v);
      if (add) d += get(dy + 8 * v);
      Vec y = x * get(t + 8 * v) + get(t + C + 8 * v);
      d = _mm256_and_ps(d, _mm256_cmp_ps(y, least, _CMP_GT_OQ));
      put(dy + 8 * v, d), a[v] += d, b[v] += d * x;
    }
  }
  add_sums(sums + c, C, a, b);
}

template <class T> void merge(T *total, float *own, long n) {
#pragma omp critical
  FOR(i, n) total[i] += own[i];
  memset(own, 0, n * 4);
}
