/* The vendors' functions on the bits and bytes of integers. */
#ifndef TUTTI_COMPAT_INTEGER_INTRINSICS_H
#define TUTTI_COMPAT_INTEGER_INTRINSICS_H

#include <tutti_compat/rounding.h>
#include <tutti_compat/vector_types.h>

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(unsigned x) { return x == 0 ? 32 : __builtin_clz(x); }
inline int __clzll(unsigned long long x) { return x == 0 ? 64 : __builtin_clzll(x); }
inline int __ffs(unsigned x) { return __builtin_ffs(static_cast<int>(x)); }
inline int __ffsll(unsigned long long x) { return __builtin_ffsll(static_cast<long long>(x)); }

inline unsigned long long __brevll(unsigned long long x) {
  x = (x & 0x5555555555555555ULL) << 1 | (x >> 1 & 0x5555555555555555ULL);
  x = (x & 0x3333333333333333ULL) << 2 | (x >> 2 & 0x3333333333333333ULL);
  x = (x & 0x0f0f0f0f0f0f0f0fULL) << 4 | (x >> 4 & 0x0f0f0f0f0f0f0f0fULL);
  return __builtin_bswap64(x);
}
inline unsigned __brev(unsigned x) { return static_cast<unsigned>(__brevll(x) >> 32); }

/* The place of the offset-th set bit, counted from `base` upward, or downward for a negative offset. */
inline unsigned __fns(unsigned mask, unsigned base, int offset) {
  if (offset == 0) return base < 32 && (mask >> base & 1) != 0 ? base : ~0U;
  const int step = offset < 0 ? -1 : 1;
  for (unsigned at = base; at < 32; at += static_cast<unsigned>(step)) {
    if ((mask >> at & 1) != 0) offset -= step;
    if (offset == 0) return at;
  }
  return ~0U;
}

namespace tutti_compat {

inline unsigned long long joined(unsigned low, unsigned high) {
  return static_cast<unsigned long long>(high) << 32 | low;
}

/* Sums wrap, as on a GPU. */
template <class Item>
inline Item dot_product(Item sum, Item a0, Item b0, Item a1, Item b1) {
  return static_cast<Item>(static_cast<unsigned>(sum) + static_cast<unsigned>(a0 * b0 + a1 * b1));
}

}  // namespace tutti_compat

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned result = 0;
  for (int byte = 0; byte < 4; ++byte)
    result |= static_cast<unsigned>(tutti_compat::joined(low, high) >> 8 * (selector >> 4 * byte & 7) & 0xff)
              << 8 * byte;
  return result;
}

inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
  return static_cast<unsigned>(tutti_compat::joined(low, high) << (shift < 32 ? shift : 32) >> 32);
}
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned shift) {
  return static_cast<unsigned>(tutti_compat::joined(low, high) >> (shift < 32 ? shift : 32));
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return __funnelshift_lc(low, high, shift & 31);
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return __funnelshift_rc(low, high, shift & 31);
}

inline int __mulhi(int a, int b) { return static_cast<int>(1LL * a * b >> 32); }
inline unsigned __umulhi(unsigned a, unsigned b) { return static_cast<unsigned>(1ULL * a * b >> 32); }
inline long long __mul64hi(long long a, long long b) {
  return static_cast<long long>(static_cast<__int128_t>(a) * b >> 64);
}
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<unsigned long long>(static_cast<__uint128_t>(a) * b >> 64);
}
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
inline int __mul24(int a, int b) {
  return static_cast<int>((((a & 0xffffff) ^ 0x800000) - 0x800000LL) *
                          (((b & 0xffffff) ^ 0x800000) - 0x800000LL));
}

inline int __hadd(int a, int b) { return static_cast<int>((0LL + a + b) >> 1); }
inline int __rhadd(int a, int b) { return static_cast<int>((1LL + a + b) >> 1); }
inline unsigned __uhadd(unsigned a, unsigned b) { return static_cast<unsigned>((0ULL + a + b) >> 1); }
inline unsigned __urhadd(unsigned a, unsigned b) { return static_cast<unsigned>((1ULL + a + b) >> 1); }
inline unsigned __usad(unsigned a, unsigned b, unsigned sum) { return sum + (a < b ? b - a : a - b); }
inline unsigned __sad(int a, int b, unsigned sum) {
  return sum + static_cast<unsigned>(__builtin_llabs(0LL + a - b));
}

#define TUTTI_DOT_PRODUCTS(Item, Bytes, Shorts)                                               \
  inline Item __dp2a_lo(Shorts a, Bytes b, Item sum) {                                        \
    return tutti_compat::dot_product<Item>(sum, a.x, b.x, a.y, b.y);                          \
  }                                                                                           \
  inline Item __dp2a_hi(Shorts a, Bytes b, Item sum) {                                        \
    return tutti_compat::dot_product<Item>(sum, a.x, b.z, a.y, b.w);                          \
  }                                                                                           \
  inline Item __dp4a(Bytes a, Bytes b, Item sum) {                                            \
    return __dp2a_hi(make_##Shorts(a.z, a.w), b, __dp2a_lo(make_##Shorts(a.x, a.y), b, sum)); \
  }                                                                                           \
  TUTTI_PACKED_DOT_PRODUCT(__dp2a_lo, Item, Shorts, Bytes)                                    \
  TUTTI_PACKED_DOT_PRODUCT(__dp2a_hi, Item, Shorts, Bytes)                                    \
  TUTTI_PACKED_DOT_PRODUCT(__dp4a, Item, Bytes, Bytes)

#define TUTTI_PACKED_DOT_PRODUCT(name, Item, A, B)                                  \
  inline Item name(Item a, Item b, Item sum) {                                      \
    return name(tutti_compat::same_bits<A>(a), tutti_compat::same_bits<B>(b), sum); \
  }

TUTTI_DOT_PRODUCTS(int, char4, short2)
TUTTI_DOT_PRODUCTS(unsigned, uchar4, ushort2)

#endif
