// Matrix products, PANEL columns at a time. GCC spills the 12 sums unless the loop is in assembly.
enum Kind { FLOATS, INTEGERS, INTEGERS_ADDED };  // An integer element is a pair of int16.

#ifdef __AVX512BW__
#define REG(n) "%%zmm" #n
#define SECOND "64"
#else
#define REG(n) "%%ymm" #n
#define SECOND "32"
#endif
#define OP(name, a, b, to) #name " " REG(a) "," REG(b) "," REG(to) "\n"
#define LOAD(from) "vmovups (%[" #from "])," REG(12) "\nvmovups " SECOND "(%[" #from "])," REG(13) "\n"
#define ROW(low, high, address)                                        \
  "vbroadcastss " address "," REG(14) "\n.if %c[kind]\n"               \
  OP(vpmaddwd, 12, 14, 15) OP(vpaddd, 15, low, low)                    \
  OP(vpmaddwd, 13, 14, 14) OP(vpaddd, 14, high, high) ".else\n"        \
  OP(vfmadd231ps, 12, 14, low) OP(vfmadd231ps, 13, 14, high) ".endif\n"
#define OUT(sum, scale, offset)                                                               \
  ".if %c[kind]\nvcvtdq2ps " REG(sum) "," REG(sum) "\n" OP(vmulps, scale, sum, sum) ".endif\n" \
  ".if %c[kind]==2\nvaddps " offset "(%[c])," REG(sum) "," REG(sum) "\n.endif\n"              \
  "vmovups " REG(sum) "," offset "(%[c])\n"
#define OUTS(low, high) OUT(low, 12, "0") OUT(high, 13, SECOND) "add %[ldc],%[c]\n"

template <int ROWS, Kind KIND>
INLINE void tile(long k, const float *a, long rs, long cs, const float *b, long ldb, float *c,
                 long ldc, const float *scale) {
  const float *end = b + k * ldb;
  asm volatile(
      ".irp r,0,1,2,3,4,5,6,7,8,9,10,11\nvpxor %%xmm\\r,%%xmm\\r,%%xmm\\r\n.endr\n.p2align 5\n"
      "1:" LOAD(b)
      ROW(0, 1, "(%[a])") ROW(2, 3, "(%[a],%[rs])") ROW(4, 5, "(%[a],%[rs],2)")
      ROW(6, 7, "(%[a],%[rs3])") ".if %c[rows]>4\n"
      ROW(8, 9, "(%[a],%[rs],4)") ROW(10, 11, "(%[a],%[rs5])") ".endif\n"
      "add %[cs],%[a]\nadd %[ldb],%[b]\ncmp %[end],%[b]\njne 1b\n"
      ".if %c[kind]\n" LOAD(scale) ".endif\n"
      OUTS(0, 1) OUTS(2, 3) OUTS(4, 5) OUTS(6, 7)
      ".if %c[rows]>4\n" OUTS(8, 9) OUTS(10, 11) ".endif\n"
      : [a] "+&r"(a), [b] "+&r"(b), [c] "+&r"(c)
      : [rs] "r"(4 * rs), [rs3] "r"(12 * rs), [rs5] "r"(20 * rs), [cs] "r"(4 * cs),
        [ldb] "r"(4 * ldb), [ldc] "rm"(4 * ldc), [end] "r"(end), [scale] "r"(scale),
        [rows] "i"(ROWS), [kind] "i"(KIND)
      : "memory", "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8",
        "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
}

// Rows of two arrays that the next product needs. Each tile of this one fetches a few lines.
struct Ahead {
  const float *p[2];
  long width[2], step[2], rows, each;
  long at = 0, which = 0;
  void fetch() {
    for (long n = each; n > 0 && rows; n -= 2) {
      soon(p[which] + at), soon(p[which] + at + 16);
      if ((at += 32) < width[which]) continue;
      p[which] += step[which], at = 0, rows -= which, which ^= 1;
    }
  }
};

// c (m, PANEL) = a (m, k) b (k, PANEL). m is even and at least 4. rs and cs are the strides of a.
template <Kind KIND>
INLINE void panel(long m, long k, const float *a, long rs, long cs, const float *b, long ldb,
                  float *c, long ldc, const float *scale, Ahead *ahead) {
  while (m) {
    long rows = m == 4 || m == 8 ? 4 : 6;
    if (ahead) ahead->fetch();
    if (rows == 4) tile<4, KIND>(k, a, rs, cs, b, ldb, c, ldc, scale);
    else tile<6, KIND>(k, a, rs, cs, b, ldb, c, ldc, scale);
    m -= rows, a += rows * rs, c += rows * ldc;
  }
}
