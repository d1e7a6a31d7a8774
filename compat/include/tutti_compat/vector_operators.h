/* What HIP's vector types have and CUDA's lack. The operators are templates, so a program's own come first.
 */
#ifndef TUTTI_COMPAT_VECTOR_OPERATORS_H
#define TUTTI_COMPAT_VECTOR_OPERATORS_H

#include <type_traits>
#include <utility>

#define TUTTI_LANE_FROM_PARAMETER(Item, lane) lane(static_cast<Item>(lane##_value))
#define TUTTI_LANE_FROM_SCALAR(Item, lane) lane(static_cast<Item>(scalar))
#define TUTTI_LANE_FROM_VECTOR(Item, lane) lane(static_cast<Item>(other.lane))
#define TUTTI_LANE_TYPE(Item, lane) class lane##_type
#define TUTTI_LANE_OF_ANY_TYPE(Item, lane) lane##_type lane##_value

/* The lanes may have any type, since HIP lets braces narrow. */
#define TUTTI_VECTOR_MEMBERS(name, Item, count)                                                       \
  using value_type = Item;                                                                            \
  using TuttiLanes = std::integral_constant<int, count>;                                              \
  name() = default;                                                                                   \
  template <TUTTI_LANES_##count(TUTTI_LANE_TYPE, Item), int kCount = (count),                         \
            typename std::enable_if<(kCount > 1), int>::type = 0>                                     \
  constexpr name(TUTTI_LANES_##count(TUTTI_LANE_OF_ANY_TYPE, Item))                                   \
      : TUTTI_LANES_##count(TUTTI_LANE_FROM_PARAMETER, Item) {}                                       \
  template <class Scalar, tutti_compat::IfScalar<Scalar> = 0>                                         \
  explicit constexpr name(Scalar scalar) : TUTTI_LANES_##count(TUTTI_LANE_FROM_SCALAR, Item) {}       \
  template <class Other, typename std::enable_if<Other::TuttiLanes::value == (count), int>::type = 0> \
  explicit constexpr name(const Other& other) : TUTTI_LANES_##count(TUTTI_LANE_FROM_VECTOR, Item) {}

namespace tutti_compat {

template <class Item>
using IfScalar = typename std::enable_if<std::is_arithmetic<Item>::value, int>::type;

template <class Vector, class = typename Vector::TuttiLanes>
using IfVector = Vector;

template <class Vector>
typename Vector::value_type& lane_of(Vector& vector, int lane) {
  return reinterpret_cast<typename Vector::value_type*>(&vector)[lane];
}

}  // namespace tutti_compat

#define TUTTI_VECTOR_OPERATOR(op, assign)                                              \
  template <class Compound, class Other,                                               \
            class = decltype(tutti_compat::IfVector<Compound>(std::declval<Other>()))> \
  Compound& operator assign(Compound& left, const Other& right) {                      \
    Compound lanes(right);                                                             \
    for (int lane = 0; lane < Compound::TuttiLanes::value; ++lane)                     \
      tutti_compat::lane_of(left, lane) assign tutti_compat::lane_of(lanes, lane);     \
    return left;                                                                       \
  }                                                                                    \
  template <class Compound>                                                            \
  tutti_compat::IfVector<Compound> operator op(Compound left, const Compound& right) { \
    return operator assign<Compound, Compound>(left, right);                           \
  }                                                                                    \
  template <class Compound, class Scalar, tutti_compat::IfScalar<Scalar> = 0>          \
  tutti_compat::IfVector<Compound> operator op(Compound left, Scalar right) {          \
    return operator assign<Compound, Compound>(left, Compound(right));                 \
  }                                                                                    \
  template <class Compound, class Scalar, tutti_compat::IfScalar<Scalar> = 0>          \
  tutti_compat::IfVector<Compound> operator op(Scalar left, const Compound& right) {   \
    Compound result(left);                                                             \
    return operator assign<Compound, Compound>(result, right);                         \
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
  template <class Compound>                                                         \
  tutti_compat::IfVector<Compound> operator op(Compound vector) {                   \
    for (int lane = 0; lane < Compound::TuttiLanes::value; ++lane)                  \
      tutti_compat::lane_of(vector, lane) = op tutti_compat::lane_of(vector, lane); \
    return vector;                                                                  \
  }

TUTTI_VECTOR_UNARY(-)
TUTTI_VECTOR_UNARY(~)

#define TUTTI_VECTOR_STEP(op, assign)                                   \
  template <class Compound>                                             \
  tutti_compat::IfVector<Compound>& operator op(Compound& vector) {     \
    return vector assign 1;                                             \
  }                                                                     \
  template <class Compound>                                             \
  tutti_compat::IfVector<Compound> operator op(Compound& vector, int) { \
    const Compound before = vector;                                     \
    vector assign 1;                                                    \
    return before;                                                      \
  }

TUTTI_VECTOR_STEP(++, +=)
TUTTI_VECTOR_STEP(--, -=)

template <class Compound, class = tutti_compat::IfVector<Compound>>
bool operator==(Compound left, Compound right) {
  for (int lane = 0; lane < Compound::TuttiLanes::value; ++lane)
    if (tutti_compat::lane_of(left, lane) != tutti_compat::lane_of(right, lane)) return false;
  return true;
}

template <class Compound, class = tutti_compat::IfVector<Compound>>
bool operator!=(Compound left, Compound right) {
  return !operator==<Compound>(left, right);
}

#endif
