#include "kernels/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integers.cpp"
#include <hwy/foreach_target.h>

#include "kernels/reduce-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tutti::core::HWY_NAMESPACE {

template <class Stored, class Accumulated = Stored>
struct Integer {
  using Element = Stored;
  using Lane = Accumulated;
  using Single = Integer;
  static constexpr int kParts = 1;

  template <int, class D>
  static HWY_INLINE auto load(D d, const Element* from) {
    return hn::LoadU(d, reinterpret_cast<const Lane*>(from));
  }
  template <class D, class V>
  static HWY_INLINE V pack(D /*d*/, V value) {
    return value;
  }
};

// Vector units multiply no lanes narrower than 16 bits.
struct WidenedByte {
  using Element = std::uint8_t;
  using Lane = std::uint32_t;
  using Single = WidenedByte;
  static constexpr int kParts = 1;

  template <int, class D>
  static HWY_INLINE auto load(D d, const Element* from) {
    return hn::PromoteTo(d, hn::LoadU(hn::Rebind<Element, D>(), from));
  }
  template <class D, class V>
  static HWY_INLINE auto pack(D d, V value) {
    return hn::U8FromU32(hn::And(value, hn::Set(d, 0xff)));
  }
};

// Wrapping arithmetic gives the same bits whether or not the type is signed.
template <class Stored, int kExponent, bool>
static void add_type(Kernels& kernels, tutti_type type) {
  if constexpr (kExponent == 0) {
    using enum Operator;
    using Unsigned = std::make_unsigned_t<Stored>;
    using Multiplied = std::conditional_t<sizeof(Stored) == 1, WidenedByte, Integer<Unsigned>>;
    add_reductions<Integer<Unsigned>, sum>(kernels, type);
    add_reductions<Multiplied, prod, premul_sum>(kernels, type);
    add_reductions<Integer<std::uint8_t>, bit_and, bit_or, bit_xor>(kernels, type);
    add_reductions<Integer<Stored>, min, max>(kernels, type);
    add_reductions<Integer<Stored, Unsigned>, wrapping_avg>(kernels, type);
  }
}

void add_integers(Kernels& kernels) { TUTTI_FOR_EACH_TYPE(TUTTI_ADD_TYPE, kernels) }

}  // namespace tutti::core::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tutti::core {
HWY_EXPORT(add_integers);
void add_integer_kernels(Kernels& kernels) { HWY_DYNAMIC_DISPATCH(add_integers)(kernels); }
}  // namespace tutti::core
#endif
