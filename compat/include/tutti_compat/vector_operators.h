/* What HIP's vector types have and CUDA's lack. The operators are templates, so a program's own come first.
 */
#ifndef TUTTI_COMPAT_VECTOR_OPERATORS_H
#define TUTTI_COMPAT_VECTOR_OPERATORS_H

#include <type_traits>
#include <utility>

#define TUTTI_LANE_FROM_PARAMETER(T, lane) lane(static_cast<T>(lane##_value))
#define TUTTI_LANE_FROM_SCALAR(T, lane) lane(static_cast<T>(scalar))
#define TUTTI_LANE_FROM_VECTOR(T, lane) lane(static_cast<T>(other.lane))
#define TUTTI_LANE_TYPE(T, lane) class lane##_type
#define TUTTI_LANE_OF_ANY_TYPE(T, lane) lane##_type lane##_value

/* The lanes may have any type, since HIP lets braces narrow. */
#define TUTTI_VECTOR_MEMBERS(name, T, count)                                                          \
  using value_type = T;                                                                               \
  using TuttiLanes = std::integral_constant<int, count>;                                              \
  name() = default;                                                                                   \
  template <TUTTI_LANES_##count(TUTTI_LANE_TYPE, T), int kCount = (count),                            \
            typename std::enable_if<(kCount > 1), int>::type = 0>                                     \
  constexpr name(TUTTI_LANES_##count(TUTTI_LANE_OF_ANY_TYPE, T))                                      \
      : TUTTI_LANES_##count(TUTTI_LANE_FROM_PARAMETER, T) {}                                          \
  template <class Scalar, tutti_compat::IfScalar<Scalar> = 0>                                         \
  explicit constexpr name(Scalar scalar) : TUTTI_LANES_##count(TUTTI_LANE_FROM_SCALAR, T) {}          \
  template <class Other, typename std::enable_if<Other::TuttiLanes::value == (count), int>::type = 0> \
  explicit constexpr name(const Other& other) : TUTTI_LANES_##count(TUTTI_LANE_FROM_VECTOR, T) {}

namespace tutti_compat {

template <class T>
using IfScalar = typename std::enable_if<std::is_arithmetic<T>::value, int>::type;

template <class Vector, class = typename Vector::TuttiLanes>
using IfVector = Vector;

template <class Vector>
typename Vector::value_type& lane_of(Vector& vector, int lane) {
  return reinterpret_cast<typename Vector::value_type*>(&vector)[lane];
}

}  // namespace tutti_compat

#define TUTTI_VECTOR_OPERATOR(op, assign)                                                             \
  template <class V, class Other, class = decltype(tutti_compat::IfVector<V>(std::declval<Other>()))> \
  V& operator assign(V& left, const Other& right) {                                                   \
    V lanes(right);                                                                                   \
    for (int lane = 0; lane < V::TuttiLanes::value; ++lane)                                           \
      tutti_compat::lane_of(left, lane) assign tutti_compat::lane_of(lanes, lane);                    \
    return left;                                                                                      \
  }                                                                                                   \
  template <class V>                                                                                  \
  tutti_compat::IfVector<V> operator op(V left, const V& right) {                                     \
    return operator assign<V, V>(left, right);                                                        \
  }                                                                                                   \
  template <class V, class Scalar, tutti_compat::IfScalar<Scalar> = 0>                                \
  tutti_compat::IfVector<V> operator op(V left, Scalar right) {                                       \
    return operator assign<V, V>(left, V(right));                                                     \
  }                                                                                                   \
  template <class V, class Scalar, tutti_compat::IfScalar<Scalar> = 0>                                \
  tutti_compat::IfVector<V> operator op(Scalar left, const V& right) {                                \
    V result(left);                                                                                   \
    return operator assign<V, V>(result, right);                                                      \
  }

TUTTI_VECTOR_OPERATOR(+, +=)
TUTTI_VECTOR_OPERATOR(-, -=)
TUTTI_VECTOR_OPERATOR(*, *=)
TUTTI_VECTOR_OPERATOR(/, /=)
TUTTI_VECTOR_OPERATOR(%, %=)
TUTTI_VECTOR_OPERATOR(&, &=)
TUTTI_VECTOR_OPERATOR(|, |=)
TUTTI_VECTOR_OPERATOR(^, ^=)
TUTTI_VECTOR_OPERATOR(<<, <<=)
TUTTI_VECTOR_OPERATOR(>>, >>=)

#define TUTTI_VECTOR_UNARY(op)                                                      \
  template <class V>                                                                \
  tutti_compat::IfVector<V> operator op(V vector) {                                 \
    for (int lane = 0; lane < V::TuttiLanes::value; ++lane)                         \
      tutti_compat::lane_of(vector, lane) = op tutti_compat::lane_of(vector, lane); \
    return vector;                                                                  \
  }

TUTTI_VECTOR_UNARY(-)
TUTTI_VECTOR_UNARY(~)

#define TUTTI_VECTOR_STEP(op, assign)                     \
  template <class V>                                      \
  tutti_compat::IfVector<V>& operator op(V& vector) {     \
    return vector assign 1;                               \
  }                                                       \
  template <class V>                                      \
  tutti_compat::IfVector<V> operator op(V& vector, int) { \
    const V before = vector;                              \
    vector assign 1;                                      \
    return before;                                        \
  }

TUTTI_VECTOR_STEP(++, +=)
TUTTI_VECTOR_STEP(--, -=)

template <class V, class = tutti_compat::IfVector<V>>
bool operator==(V left, V right) {
  for (int lane = 0; lane < V::TuttiLanes::value; ++lane)
    if (tutti_compat::lane_of(left, lane) != tutti_compat::lane_of(right, lane)) return false;
  return true;
}

template <class V, class = tutti_compat::IfVector<V>>
bool operator!=(V left, V right) {
  return !operator==<V>(left, right);
}

#endif
