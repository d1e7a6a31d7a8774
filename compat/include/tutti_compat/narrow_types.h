/* The class behind half, bfloat16 and the 8-bit floats, and the pairs of 16-bit floats. */
#ifndef TUTTI_COMPAT_NARROW_TYPES_H
#define TUTTI_COMPAT_NARROW_TYPES_H

#include <tutti_compat/float_formats.h>

#include <type_traits>

namespace tutti_compat {

template <class Format>
struct RawFloat {
  typename Format::Bits x;
};

template <class Format>
struct alignas(4) RawPair {
  typename Format::Bits x, y;
};

template <class FormatType>
struct NarrowFloat {
  using Format = FormatType;
  using Bits = typename Format::Bits;

  NarrowFloat() = default;
  constexpr NarrowFloat(RawFloat<Format> raw) : data(raw.x) {}
  NarrowFloat(float value) : NarrowFloat(rounded(value)) {}
  NarrowFloat(double value) : NarrowFloat(rounded(value)) {}
  NarrowFloat(long double value) : NarrowFloat(static_cast<double>(value)) {}
  template <class Integer,
            typename std::enable_if<std::is_integral<Integer>::value || std::is_enum<Integer>::value,
                                    decltype(+Integer(), 0)>::type = 0>
  NarrowFloat(Integer value) : NarrowFloat(rounded(+value)) {}
  template <class Other>
  explicit NarrowFloat(NarrowFloat<Other> value) : NarrowFloat(Other::decode(value.data)) {}

  // Templates, so that the type stays trivial.
  template <class = void>
  NarrowFloat(const volatile NarrowFloat& other) : data(other.data) {}
  template <class = void>
  void operator=(NarrowFloat other) volatile {
    data = other.data;
  }

  static constexpr NarrowFloat from_bits(Bits bits) { return RawFloat<Format>{bits}; }

  /* The vendors' 8-bit types saturate, and their 16-bit types overflow. */
  template <class Number>
  static NarrowFloat rounded(Number value, Rounding rounding = Rounding::kNearest) {
    return from_bits(Format::encode(value, rounding, sizeof(Bits) == 1));
  }

  // The one implicit conversion to a number, which keeps mixed expressions unambiguous.
  operator float() const { return Format::decode(data); }
  operator float() const volatile { return Format::decode(data); }
  template <class Integer,
            typename std::enable_if<std::is_integral<Integer>::value && !std::is_same<Integer, bool>::value,
                                    int>::type = 0>
  explicit operator Integer() const {
    return to_integer<Integer>(Format::decode(data), Rounding::kTowardZero);
  }
  constexpr operator RawFloat<Format>() const { return {data}; }

  // HIP's name and CUDA's.
  union {
    Bits data;
    Bits __x;
  };
};

template <class Format>
struct alignas(4) NarrowPair {
  NarrowPair() = default;
  constexpr NarrowPair(NarrowFloat<Format> low, NarrowFloat<Format> high) : x(low), y(high) {}
  constexpr NarrowPair(RawPair<Format> raw) : x(RawFloat<Format>{raw.x}), y(RawFloat<Format>{raw.y}) {}
  constexpr operator RawPair<Format>() const { return {x.data, y.data}; }

  NarrowFloat<Format> x, y;
};

using Half = NarrowFloat<FloatFormat<5, 10>>;
using BFloat16 = NarrowFloat<FloatFormat<8, 7>>;
using Half2 = NarrowPair<Half::Format>;
using BFloat162 = NarrowPair<BFloat16::Format>;

}  // namespace tutti_compat

#endif
