// Wider convolutions by Winograd's F(M, R) in float32 (Lavin and Gray, 2016). The points are pairs
// of opposite signs, then 0, and infinity if one more is needed. The way back is the transpose.
struct Matrix { float at[10][10]; };

constexpr double point(int n, int p) {
  constexpr double four[] = {0.4, 0.8, 1.25, 2.5}, three[] = {0.5, 1, 2};
  return p >= (n - 1) / 2 * 2 ? 0 : (n > 8 ? four : three)[p / 2] * (p % 2 ? -1 : 1);
}

constexpr Matrix powers(int n, int columns) {
  Matrix m{};
  FOR(p, n) {
    double power = 1;
    FOR(i, columns)
      m.at[p][i] = n % 2 == 0 && p == n - 1 ? i == columns - 1 : power, power *= point(n, p);
  }
  return m;
}

constexpr Matrix lagrange(int n) {
  Matrix m{};
  int finite = n - (n % 2 == 0);
  FOR(p, n) {
    double c[11] = {1};
    FOR(q, finite) if (q != p) {
      double gap = p < finite ? point(n, p) - point(n, q) : 1;
      for (int i = n - 1; i >= 0; i--) c[i] = ((i ? c[i - 1] : 0) - point(n, q) * c[i]) / gap;
    }
    FOR(i, n) m.at[p][i] = c[i] * c[i] < 1e-20 ? 0 : c[i];
  }
  return m;
}

// From W values to one for each of N points.
template <int N, int W, const Matrix &m>
INLINE void expand(const float *from, long in, float *to, long out) {
  Vec x[W];
  UNROLLED(i, W) x[i] = get(from + i * in);
  UNROLLED(p, N) {
    bool paired = p < (N - 1) / 2 * 2;
    if (paired && p % 2) continue;
    Vec part[2] = {};
    UNROLLED(i, W) if (m.at[p][i] != 0) part[i % 2] += x[i] * m.at[p][i];
    put(to + p * out, part[0] + part[1]);
    if (paired) put(to + (p + 1) * out, part[0] - part[1]);
  }
}

template <int N, int W, const Matrix &m, bool ADD = false>
INLINE void contract(const float *from, long in, float *to, long out) {
  constexpr int PAIRED = (N - 1) / 2 * 2;
  Vec x[N];
  UNROLLED(p, N) x[p] = get(from + p * in);
  UNROLLED(q, PAIRED / 2) { Vec a = x[2 * q], b = x[2 * q + 1]; x[2 * q] = a + b, x[2 * q + 1] = a - b; }
  UNROLLED(i, W) {
    Vec sum = ADD ? get(to + i * out) : all(0);
    UNROLLED(p, N) {
      float factor = p >= PAIRED ? m.at[p][i] : p % 2 == i % 2 ? m.at[p / 2 * 2][i] : 0;
      if (factor != 0) sum += x[p] * factor;
    }
    put(to + i * out, sum);
  }
}

// (tiles, points, channels), padded so that neither stride crowds the cache's sets.
struct Tiles {
  long channels, point, tile;
  float *p;
  Tiles(Arena &arena, long count, long points, long C)
      : channels(C), point(C + 16), tile((points * point / 16 | 1) * 16), p(arena.take(count * tile)) {}
  float *at(long t, long q) const { return p + t * tile + q * point; }
};

template <int M, int R> struct Winograd {
  static constexpr int N = M + R - 1, PAD = (R - 1) / 2, LINE = N * 32;
  static constexpr Matrix A = powers(N, M), G = powers(N, R), B = lagrange(N);

  template <int W, const Matrix &m> INLINE void spread(float *patch, float *to, long step) {
    FOR(j, W * PARTS) expand<N, W, m>(patch + LANES * j, LINE, patch + LANES * j, LINE);
    FOR(i, N) FOR(v, PARTS) {
      if (v * LANES % 16 == 0) UNROLLED(j, N) soon(to + (i * N + j) * step + 32 + LANES * v);
      expand<N, W, m>(patch + i * LINE + LANES * v, 32, to + i * N * step + LANES * v, step);
    }
  }

  template <int W, const Matrix &m, bool ADD>
  INLINE void gather(const float *from, long step, float *patch, float *to, long line) {
    FOR(i, N) FOR(v, PARTS) {
      if (v * LANES % 16 == 0) UNROLLED(j, N) soon(from + (i * N + j) * step + 32 + LANES * v);
      contract<N, W, m>(from + i * N * step + LANES * v, step, patch + i * LINE + LANES * v, 32);
    }
    FOR(j, W * PARTS) contract<N, W, m, ADD>(patch + LANES * j, LINE, to + LANES * j, line);
  }

  // Calls work(tile, image's first pixel, top, left, channel) for each part of some images.
  static void each(const Map &m, long first, long images, auto work) {
    long S = m.side, t = 0;
    FOR(n, images) for (long top = 0; top < S; top += M) for (long left = 0; left < S; left += M, t++)
      GROUPS(c, m.channels) work(t, (first + n) * S * S, top, left, c);
  }

  static void inputs(const Map &x, long first, long images, const Tiles &V) {
    alignas(64) float patch[N * LINE];
    long S = x.side;
    each(x, first, images, [&](long t, long origin, long top, long left, long c) {
      long from = std::max(left - PAD, 0L), to = std::min(left - PAD + N, S), skip = from - left + PAD;
      FOR(i, N) {
        long row = top - PAD + i;
        float *line = patch + i * LINE;
        if (row < 0 || row >= S) { FOR(j, N * PARTS) put(line + LANES * j, all(0)); continue; }
        UNROLLED(v, PARTS) put(line + LANES * v, all(0)), put(line + LINE - 32 + LANES * v, all(0));
        read_y(x, origin + row * S + from, to - from, c, line + skip * 32, 32, S > 16 ? M * S : S * S);
      }
      spread<N, B>(patch, V.at(t, 0) + c, V.point);
    });
  }

  static Ahead ahead(const Tiles &a, const Tiles &b, long q, long tiles, long calls) {
    long lines = tiles * (a.channels + b.channels) / 16;
    return {{a.at(0, q + 1), b.at(0, q + 1)}, {a.channels, b.channels}, {a.tile, b.tile},
            q + 1 < N * N ? tiles : 0, lines / calls + 1};
  }

  INLINE void blend(const float *g, long step, const float *by, float *to, long count) {
    Vec f[R];
    UNROLLED(r, R) f[r] = all(by[r]);
    _Pragma("GCC unroll 2") for (long i = 0; i < count; i += LANES) {
      Vec sum = {};
      UNROLLED(r, R) sum += get(g + r * step + i) * f[r];
      put(to + i, sum);
    }
  }

  INLINE void unblend(float *g, long step, const float *by, const float *from, long count) {
    Vec f[R];
    UNROLLED(r, R) f[r] = all(by[r]);
    for (long i = 0; i < count; i += LANES) {
      Vec x = get(from + i);
      UNROLLED(r, R) put(g + r * step + i, get(g + r * step + i) + x * f[r]);
    }
  }

  // g is (R, R, K / PANEL, C, PANEL). Transformed, it would not fit the cache, so each panel is made anew.
  static void multiply(const Tiles &in, const Tiles &out, long tiles, const float *g, Arena arena) {
    long C = in.channels, K = out.channels, size = C * K, step = size + 272;
    float *row = arena.take(R * step), *u = arena.take(C * PANEL);
    FOR(i, N) {
      FOR(b, R) blend(g + b * size, R * size, G.at[i], row + b * step, size);
      FOR(j, N) {
        long q = i * N + j;
        Ahead next = ahead(in, out, q, tiles, K / PANEL * (tiles / 6));
        FOR(n, K / PANEL) {
          blend(row + n * C * PANEL, step, G.at[j], u, C * PANEL);
          panel<FLOATS>(tiles, C, in.at(0, q), in.tile, 1, u, PANEL, out.at(0, q) + PANEL * n, out.tile, 0, &next);
        }
      }
    }
  }

  static void correlate(const Tiles &V, const Tiles &D, long tiles, float *dg, Arena arena) {
    long C = V.channels, K = D.channels, size = C * K, step = size + 272;
    float *row = arena.take(R * step), *u = arena.take(C * PANEL), *b = arena.take(tiles * PANEL);
    FOR(i, N) {
      memset(row, 0, R * step * 4);
      FOR(j, N) {
        long q = i * N + j;
        Ahead next = ahead(V, D, q, tiles, K / PANEL * (C / 6));
        FOR(n, K / PANEL) {
          FOR(t, tiles) memcpy(b + PANEL * t, D.at(t, q) + PANEL * n, 4 * PANEL);
          panel<FLOATS>(C, tiles, V.at(0, q), 1, V.tile, b, PANEL, u, PANEL, 0, &next);
          unblend(row + n * C * PANEL, step, G.at[j], u, C * PANEL);
        }
      }
      FOR(r, R) unblend(dg + r * size, R * size, G.at[i], row + r * step, size);
    }
  }

  static void forward(const Map &x, const Map &y, long images, const float *g) {
    long S = x.side, tiles = images * (S / M) * (S / M), K = y.channels;
#pragma omp parallel
    {
      Arena arena;
      Tiles V(arena, tiles, N * N, x.channels), Y(arena, tiles, N * N, K);
      float *patch = arena.take(N * LINE), *sums = arena.zeros(2 * K);
#pragma omp for schedule(dynamic) nowait
      for (long first = 0; first < x.images; first += images) {
        inputs(x, first, images, V);
        multiply(V, Y, tiles, g, arena);
        each(y, first, images, [&](long t, long origin, long top, long left, long k) {
          gather<M, A, false>(Y.at(t, 0) + k, Y.point, patch, patch, LINE);
          FOR(i, M) write_z(y, origin + (top + i) * S + left, M, k, patch + i * LINE, 32, M * S, sums);
        });
        merge(y.sums, sums, 2 * K);
      }
    }
  }

  static void back(const Map &x, const Map &y, long images, const float *transposed, float *dg) {
    long S = x.side, across = S / M, tiles = images * across * across, C = x.channels, K = y.channels;
#pragma omp parallel
    {
      Arena arena;
      Tiles V(arena, tiles, N * N, C), D(arena, tiles, N * N, K);
      long line = (S + R - 1) * 32;
      float *patch = arena.take(N * LINE), *sums = arena.zeros(2 * C);
      float *own = arena.zeros(R * R * C * K), *image = arena.take((S + R - 1) * line);
#pragma omp for schedule(dynamic) nowait
      for (long first = 0; first < x.images; first += images) {
        inputs(x, first, images, V);
        each(y, first, images, [&](long t, long origin, long top, long left, long k) {
          FOR(i, M) read_dz(y, origin + (top + i) * S + left, M, k, patch + i * LINE, 32, M * S);
          spread<M, A>(patch, D.at(t, 0) + k, D.point);
        });
        correlate(V, D, tiles, own, arena);
        if (!x.wanted) continue;
        multiply(D, V, tiles, transposed, arena);
        FOR(n, images) GROUPS(c, C) {
          memset(image, 0, (S + R - 1) * line * 4);
          FOR(i, across) FOR(j, across)
            gather<N, B, true>(V.at((n * across + i) * across + j, 0) + c, V.point, patch,
                               image + i * M * line + j * M * 32, line);
          FOR(i, S)
            write_dy(x, ((first + n) * S + i) * S, S, c, image + (i + PAD) * line + PAD * 32, 32,
                     S > 16 ? 2 * S : S * S, sums);
        }
      }
      merge(dg, own, R * R * C * K), merge(x.sums, sums, 2 * C);
    }
  }
};

// `tile` is M and `size` is R. A thread takes `images` at a time. With dg, it is the way back.
extern "C" void winograd(const Map &x, const Map &y, long tile, long size, long images,
                         const float *g, float *dg) {
#define CASE(M, R) \
  if (tile == M && size == R) \
    return dg ? Winograd<M, R>::back(x, y, images, g, dg) : Winograd<M, R>::forward(x, y, images, g);
  CASE(8, 3) CASE(7, 3) CASE(6, 3) CASE(7, 2) CASE(6, 2)
  abort();
}
