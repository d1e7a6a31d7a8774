/* Operators of the 16-bit floats and their pairs. They are templates, so a program's own come first. */
#ifndef TUTTI_COMPAT_NARROW_OPERATORS_H
#define TUTTI_COMPAT_NARROW_OPERATORS_H

#include <tutti_compat/narrow_types.h>

#include <type_traits>

namespace tutti_compat {

/* T, undeduced, if the format has arithmetic: the 8-bit floats compute as float. */
template <class Format, class T>
using IfComputes = typename std::enable_if<sizeof(typename Format::Bits) == 2, T>::type;

/* A float has over twice the digits of these types, so rounding its result again is exact. */
#define TUTTI_NARROW_OPERATOR(op, assign)                                                              \
  template <class F>                                                                                   \
  inline IfComputes<F, NarrowFloat<F>> operator op(const NarrowFloat<F>& a, const NarrowFloat<F>& b) { \
    return F::decode(a.data) op F::decode(b.data);                                                     \
  }                                                                                                    \
  template <class F>                                                                                   \
  inline NarrowPair<F> operator op(const NarrowPair<F>& a, const NarrowPair<F>& b) {                   \
    return {a.x op b.x, a.y op b.y};                                                                   \
  }                                                                                                    \
  template <template <class> class T, class F>                                                         \
  inline IfNarrow<T, F>& operator assign(T<F>& a, const IfNarrow<T, F>& b) {                           \
    return a = tutti_compat::operator op<F>(a, b);                                                     \
  }

template <template <class> class T, class F>
using IfNarrow = typename std::enable_if<std::is_same<T<F>, NarrowFloat<F>>::value ||
                                             std::is_same<T<F>, NarrowPair<F>>::value,
                                         IfComputes<F, T<F>>>::type;

TUTTI_NARROW_OPERATOR(+, +=)
TUTTI_NARROW_OPERATOR(-, -=)
TUTTI_NARROW_OPERATOR(*, *=)
TUTTI_NARROW_OPERATOR(/, /=)

template <template <class> class T, class F>
inline IfNarrow<T, F> operator+(const T<F>& a) {
  return a;
}

template <class F>
inline IfComputes<F, NarrowFloat<F>> operator-(const NarrowFloat<F>& a) {
  return NarrowFloat<F>::from_bits(static_cast<typename F::Bits>(a.data ^ F::kSign));
}

template <class F>
inline NarrowPair<F> operator-(const NarrowPair<F>& a) {
  return {-a.x, -a.y};
}

#define TUTTI_NARROW_STEP(op, assign)                                    \
  template <class F>                                                     \
  inline IfComputes<F, NarrowFloat<F>>& operator op(NarrowFloat<F>& a) { \
    return a assign 1;                                                   \
  }                                                                      \
  template <class F>                                                     \
  inline NarrowPair<F>& operator op(NarrowPair<F>& a) {                  \
    return a assign NarrowPair<F>(1, 1);                                 \
  }                                                                      \
  template <template <class> class T, class F>                           \
  inline IfNarrow<T, F> operator op(T<F>& a, int) {                      \
    const T<F> before = a;                                               \
    op a;                                                                \
    return before;                                                       \
  }

TUTTI_NARROW_STEP(++, +=)
TUTTI_NARROW_STEP(--, -=)

#define TUTTI_NARROW_COMPARISON(op)                                           \
  template <class F>                                                          \
  inline bool operator op(const NarrowFloat<F>& a, const NarrowFloat<F>& b) { \
    return F::decode(a.data) op F::decode(b.data);                            \
  }                                                                           \
  template <class F>                                                          \
  inline bool operator op(const NarrowPair<F>& a, const NarrowPair<F>& b) {   \
    return a.x op b.x && a.y op b.y;                                          \
  }

TUTTI_NARROW_COMPARISON(==)
TUTTI_NARROW_COMPARISON(<)
TUTTI_NARROW_COMPARISON(>)
TUTTI_NARROW_COMPARISON(<=)
TUTTI_NARROW_COMPARISON(>=)
#ifdef __HIP_PLATFORM_AMD__
template <template <class> class T, class F, class = IfNarrow<T, F>>
inline bool operator!=(const T<F>& a, const T<F>& b) {
  return !(a == b);
}
#else
// CUDA's pairs are unequal only if both halves are.
TUTTI_NARROW_COMPARISON(!=)
#endif

}  // namespace tutti_compat

#endif
