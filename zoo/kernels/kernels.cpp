// The layers of hwcc19 for training on a CPU with AVX2 or AVX-512. network.py compiles and calls them.
#include "maps.h"
#include "product.h"
#include "pointwise.h"
#include "winograd.h"

extern "C" long panel_width() { return PANEL; }

// Each pixel's 3x3 neighbourhood, so that the first convolution is a 1x1 one.
extern "C" void patches(const float *padded, long C, const Map &y) {
  long S = y.side;
#pragma omp parallel for
  FOR(n, y.images) FOR(i, S) FOR(j, S) {
    float patch[32] = {};
    FOR(a, 3) FOR(b, 3 * C) patch[a * 3 * C + b] = padded[((n * (S + 2) + i + a) * (S + 2) + j) * C + b];
    FOR(v, PARTS) put(y.z + ((n * S + i) * S + j) * 32 + LANES * v, get(patch + LANES * v));
  }
}

// The z whose y is largest, and its place in the window.
extern "C" void pool(const Map &x, const Map &y, long size, long stride, Half *places) {
  long C = x.channels, S = x.side, T = y.side;
#pragma omp parallel for schedule(dynamic, 16)
  FOR(n, x.images) FOR(i, T) FOR(j, T) for (long c = 0; c < C; c += LANES) {
    Vec sign = SIMD(and_ps)(get(x.terms + c), all(-0.f)), best = all(-1e30f), place = {}, count = {};
    const Half *corner = x.z + ((n * S + i * stride) * S + j * stride) * C + c;
    FOR(a, size) FOR(b, size) {
      if (c % 32 == 0) soon(corner + ((a + stride) * S + b) * C);
      Vec z = SIMD(xor_ps)(get(corner + (a * S + b) * C), sign);
      place = z > best ? count : place, best = SIMD(max_ps)(z, best), count += 1;
    }
    long at = ((n * T + i) * T + j) * C + c;
    put(y.z + at, SIMD(xor_ps)(best, sign)), put(places + at, place);
  }
}

extern "C" void pool_back(const Map &x, const Map &y, long size, long stride, const Half *places) {
  long C = x.channels, S = x.side, T = y.side;
#pragma omp parallel for schedule(dynamic, 16)
  FOR(n, x.images) FOR(row, S) FOR(column, S) {
    long windows = 0, at[4];
    Vec place[4];
    for (long a = row % stride; a < size && a <= row; a += stride)
      for (long b = column % stride; b < size && b <= column; b += stride)
        if (long i = (row - a) / stride, j = (column - b) / stride; i < T && j < T)
          at[windows] = ((n * T + i) * T + j) * C, place[windows++] = all(a * size + b);
    for (long c = 0; c < C; c += LANES) {
      Vec sum = {};
      FOR(w, windows) sum += get(places + at[w] + c) == place[w] ? get(y.dy + at[w] + c) : all(0);
      put(x.dy + ((n * S + row) * S + column) * C + c, sum);
    }
  }
}

#ifdef __AVX512BW__
#define LIBMVEC(name) _ZGVeN16v_##name
#else
#define LIBMVEC(name) _ZGVdN8v_##name
#endif
extern "C" Vec LIBMVEC(expf)(Vec), LIBMVEC(logf)(Vec);  // glibc's.

// both = [fx (1 - G), x G^n], or with `back` the gradients of the three from that of `both`.
extern "C" void gate(const Map &x, const Map &fx, const Map &logits, const Map &both, float n, long back) {
  long C = x.channels, P = x.side * x.side;
  const Map *maps[] = {&x, &fx, &logits};
#pragma omp parallel
  {
    Arena arena;
    float *v[5], *sums[3], *unused = arena.zeros(4 * C);
    for (auto &p : v) p = arena.take(P * 32);
    for (auto &p : sums) p = arena.zeros(2 * C);
#pragma omp for schedule(dynamic, 16) nowait
    FOR(image, x.images) GROUPS(c, C) {
      long first = image * P;
      FOR(m, 3) read_y(*maps[m], first, P, c, v[m], 32, P);
      if (back) FOR(h, 2) read_dz(both, first, P, h * C + c, v[3 + h], 32, P);
      for (long i = 0; i < P * 32; i += LANES) {
        Vec g = 1 / (1 + LIBMVEC(expf)(-SIMD(max_ps)(get(v[2] + i), all(-60))));
        Vec carry = LIBMVEC(expf)(n * LIBMVEC(logf)(g)), a = get(v[0] + i), f = get(v[1] + i);
        if (!back) { put(v[3] + i, f * (1 - g)), put(v[4] + i, a * carry); continue; }
        Vec df = get(v[3] + i) * (1 - g), da = get(v[4] + i) * carry;
        put(v[0] + i, da), put(v[1] + i, df), put(v[2] + i, da * a * n * (1 - g) - df * f * g);
      }
      if (back) FOR(m, 3) write_dy(*maps[m], first, P, c, v[m], 32, P, sums[m]);
      else FOR(h, 2) write_z(both, first, P, h * C + c, v[3 + h], 32, P, unused);
    }
    if (back) FOR(m, 3) merge(maps[m]->sums, sums[m], 2 * C);
  }
}
