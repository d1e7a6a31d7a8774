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
template <class Unsigned, class Multiplied = Integer<Unsigned>>
void add_width(Kernels& kernels, tutti_type signed_type, tutti_type unsigned_type) {
  using enum Operator;
  using Signed = std::make_signed_t<Unsigned>;
  for (const tutti_type type : {signed_type, unsigned_type}) {
    add_reductions<Integer<Unsigned>, sum>(kernels, type);
    add_reductions<Multiplied, prod, premul_sum>(kernels, type);
    add_reductions<Integer<std::uint8_t>, bit_and, bit_or, bit_xor>(kernels, type);
  }
  add_reductions<Integer<Unsigned>, min, max, wrapping_avg>(kernels, unsigned_type);
  add_reductions<Integer<Signed>, min, max>(kernels, signed_type);
  add_reductions<Integer<Signed, Unsigned>, wrapping_avg>(kernels, signed_type);
}

void add_integers(Kernels& kernels) {
  add_width<std::uint8_t, WidenedByte>(kernels, TUTTI_I8, TUTTI_U8);
  add_width<std::uint16_t>(kernels, TUTTI_I16, TUTTI_U16);
  add_width<std::uint32_t>(kernels, TUTTI_I32, TUTTI_U32);
  add_width<std::uint64_t>(kernels, TUTTI_I64, TUTTI_U64);
}

}  // namespace tutti::core::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tutti::core {
HWY_EXPORT(add_integers);
void add_integer_kernels(Kernels& kernels) { HWY_DYNAMIC_DISPATCH(add_integers)(kernels); }
}  // namespace tutti::core
#endif
