/* Operators of the 16-bit floats and their pairs. They are templates, so a program's own come first. */
#ifndef TUTTI_COMPAT_NARROW_OPERATORS_H
#define TUTTI_COMPAT_NARROW_OPERATORS_H

#include <tutti_compat/narrow_types.h>

#include <type_traits>

namespace tutti_compat {

/* T, undeduced, if the format has arithmetic: the 8-bit floats compute as float. */
template <class Format, class Item>
using IfComputes = typename std::enable_if<sizeof(typename Format::Bits) == 2, Item>::type;

/* A float has over twice the digits of these types, so rounding its result again is exact. */
#define TUTTI_NARROW_OPERATOR(op, assign)                                                            \
  template <class Format>                                                                            \
  inline IfComputes<Format, NarrowFloat<Format>> operator op(const NarrowFloat<Format>& a,           \
                                                             const NarrowFloat<Format>& b) {         \
    return Format::decode(a.data) op Format::decode(b.data);                                         \
  }                                                                                                  \
  template <class Format>                                                                            \
  inline NarrowPair<Format> operator op(const NarrowPair<Format>& a, const NarrowPair<Format>& b) {  \
    return {a.x op b.x, a.y op b.y};                                                                 \
  }                                                                                                  \
  template <template <class> class Item, class Format>                                               \
  inline IfNarrow<Item, Format>& operator assign(Item<Format>& a, const IfNarrow<Item, Format>& b) { \
    return a = tutti_compat::operator op<Format>(a, b);                                              \
  }

template <template <class> class Item, class Format>
using IfNarrow = typename std::enable_if<std::is_same<Item<Format>, NarrowFloat<Format>>::value ||
                                             std::is_same<Item<Format>, NarrowPair<Format>>::value,
                                         IfComputes<Format, Item<Format>>>::type;

TUTTI_NARROW_OPERATOR(+, +=)
TUTTI_NARROW_OPERATOR(-, -=)
TUTTI_NARROW_OPERATOR(*, *=)
TUTTI_NARROW_OPERATOR(/, /=)

template <template <class> class Item, class Format>
inline IfNarrow<Item, Format> operator+(const Item<Format>& a) {
  return a;
}

template <class Format>
inline IfComputes<Format, NarrowFloat<Format>> operator-(const NarrowFloat<Format>& a) {
  return NarrowFloat<Format>::from_bits(static_cast<typename Format::Bits>(a.data ^ Format::kSign));
}

template <class Format>
inline NarrowPair<Format> operator-(const NarrowPair<Format>& a) {
  return {-a.x, -a.y};
}

#define TUTTI_NARROW_STEP(op, assign)                                                   \
  template <class Format>                                                               \
  inline IfComputes<Format, NarrowFloat<Format>>& operator op(NarrowFloat<Format>& a) { \
    return a assign 1;                                                                  \
  }                                                                                     \
  template <class Format>                                                               \
  inline NarrowPair<Format>& operator op(NarrowPair<Format>& a) {                       \
    return a assign NarrowPair<Format>(1, 1);                                           \
  }                                                                                     \
  template <template <class> class Item, class Format>                                  \
  inline IfNarrow<Item, Format> operator op(Item<Format>& a, int) {                     \
    const Item<Format> before = a;                                                      \
    op a;                                                                               \
    return before;                                                                      \
  }

TUTTI_NARROW_STEP(++, +=)
TUTTI_NARROW_STEP(--, -=)

#define TUTTI_NARROW_COMPARISON(op)                                                     \
  template <class Format>                                                               \
  inline bool operator op(const NarrowFloat<Format>& a, const NarrowFloat<Format>& b) { \
    return Format::decode(a.data) op Format::decode(b.data);                            \
  }                                                                                     \
  template <class Format>                                                               \
  inline bool operator op(const NarrowPair<Format>& a, const NarrowPair<Format>& b) {   \
    return a.x op b.x && a.y op b.y;                                                    \
  }

TUTTI_NARROW_COMPARISON(==)
TUTTI_NARROW_COMPARISON(<)
TUTTI_NARROW_COMPARISON(>)
TUTTI_NARROW_COMPARISON(<=)
TUTTI_NARROW_COMPARISON(>=)
#ifdef __HIP_PLATFORM_AMD__
template <template <class> class Item, class Format, class = IfNarrow<Item, Format>>
inline bool operator!=(const Item<Format>& a, const Item<Format>& b) {
  return !(a == b);
}
#else
// CUDA's pairs are unequal only if both halves are.
TUTTI_NARROW_COMPARISON(!=)
#endif

}  // namespace tutti_compat

#endif
