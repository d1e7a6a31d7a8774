/* __vadd4 and its kin, which treat a word as four bytes or two halves. */
#ifndef TUTTI_COMPAT_PACKED_INTEGERS_H
#define TUTTI_COMPAT_PACKED_INTEGERS_H

namespace tutti_compat {

enum PackedFlags { kSignedLanes = 1, kSaturateLanes = 2, kSumLanes = 4 };

inline unsigned each_lane(unsigned a, unsigned b, int width, int flags, int (*operation)(int, int)) {
  const int mask = (1 << width) - 1;
  const int sign = (flags & kSignedLanes) != 0 ? 1 << (width - 1) : 0;
  unsigned result = 0;
  for (int at = 0; at < 32; at += width) {
    int lane = operation(((static_cast<int>(a >> at) & mask) ^ sign) - sign,
                         ((static_cast<int>(b >> at) & mask) ^ sign) - sign);
    if ((flags & kSaturateLanes) != 0) lane = lane < -sign ? -sign : lane > mask - sign ? mask - sign : lane;
    result += static_cast<unsigned>(lane & mask) << ((flags & kSumLanes) != 0 ? 0 : at);
  }
  return result;
}

}  // namespace tutti_compat

#define TUTTI_PACKED(name, flags, result)                                                                \
  namespace tutti_compat {                                                                               \
  inline unsigned packed_##name(unsigned left, unsigned right, int width) {                              \
    return each_lane(left, right, width, flags, [](int a, int b) -> int { return result; });             \
  }                                                                                                      \
  }                                                                                                      \
  inline unsigned __v##name##2(unsigned a, unsigned b) { return tutti_compat::packed_##name(a, b, 16); } \
  inline unsigned __v##name##4(unsigned a, unsigned b) { return tutti_compat::packed_##name(a, b, 8); }

#define TUTTI_PACKED_BOTH(name, flags, result)          \
  TUTTI_PACKED(name##s, kSignedLanes | (flags), result) \
  TUTTI_PACKED(name##u, flags, result)

#define TUTTI_PACKED_ORDER(name, op)               \
  TUTTI_PACKED_BOTH(cmp##name, 0, a op b ? -1 : 0) \
  TUTTI_PACKED_BOTH(set##name, 0, a op b ? 1 : 0)

#define TUTTI_PACKED_UNARY(name, binary)                                    \
  inline unsigned __v##name##2(unsigned a) { return __v##binary##2(0, a); } \
  inline unsigned __v##name##4(unsigned a) { return __v##binary##4(0, a); }

TUTTI_PACKED(add, 0, a + b)
TUTTI_PACKED(sub, 0, a - b)
TUTTI_PACKED(addss, kSignedLanes | kSaturateLanes, a + b)
TUTTI_PACKED(subss, kSignedLanes | kSaturateLanes, a - b)
TUTTI_PACKED(addus, kSaturateLanes, a + b)
TUTTI_PACKED(subus, kSaturateLanes, a - b)
TUTTI_PACKED(haddu, 0, (a + b) / 2)
TUTTI_PACKED(cmpeq, 0, a == b ? -1 : 0)
TUTTI_PACKED(cmpne, 0, a != b ? -1 : 0)
TUTTI_PACKED(seteq, 0, a == b ? 1 : 0)
TUTTI_PACKED(setne, 0, a != b ? 1 : 0)
TUTTI_PACKED_ORDER(lt, <)
TUTTI_PACKED_ORDER(le, <=)
TUTTI_PACKED_ORDER(gt, >)
TUTTI_PACKED_ORDER(ge, >=)
TUTTI_PACKED_BOTH(min, 0, a < b ? a : b)
TUTTI_PACKED_BOTH(max, 0, a < b ? b : a)
TUTTI_PACKED_BOTH(avg, 0, (a + b + (a + b < 0 ? -1 : 1)) / 2)
TUTTI_PACKED_BOTH(absdiff, 0, a < b ? b - a : a - b)
TUTTI_PACKED_BOTH(sad, kSumLanes, a < b ? b - a : a - b)
TUTTI_PACKED_UNARY(neg, sub)
TUTTI_PACKED_UNARY(negss, subss)
TUTTI_PACKED_UNARY(abs, absdiffs)

inline unsigned __vabsss2(unsigned a) { return __vmaxs2(a, __vnegss2(a)); }
inline unsigned __vabsss4(unsigned a) { return __vmaxs4(a, __vnegss4(a)); }

#endif
