/* They are real, since streams run at once. They are templates, so a program's own overloads win. */
#pragma once

#include <tutti_compat/kernel/runtime.h>

#include <type_traits>

namespace tutti_compat {
inline namespace TUTTI_COMPAT_VENDOR {

template <class Item>
using Plain = typename std::remove_cv<Item>::type;

template <size_t kBytes>
struct WordOf;
template <>
struct WordOf<1> {
  using Type = uint8_t;
};
template <>
struct WordOf<2> {
  using Type = uint16_t;
};
template <>
struct WordOf<4> {
  using Type = uint32_t;
};
template <>
struct WordOf<8> {
  using Type = uint64_t;
};

/* An update that changes nothing is how threads poll, unless it seeks a least or a greatest value. */
template <bool kMayPoll, class Item, class Update>
inline Plain<Item> update(Item* address, Update updated) {
  using Word = typename WordOf<sizeof(Item)>::Type;
  volatile Word* const word = reinterpret_cast<volatile Word*>(address);
  Word before = __atomic_load_n(word, __ATOMIC_RELAXED);
  for (;;) {
    Plain<Item> old;
    __builtin_memcpy(static_cast<void*>(&old), &before, sizeof old);
    const Plain<Item> value = updated(old);
    Word after;
    __builtin_memcpy(&after, &value, sizeof after);
    if (!__atomic_compare_exchange_n(word, &before, after, true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED))
      continue;
    if (kMayPoll && after == before) pause();
    return old;
  }
}

/* Integers wrap. */
template <class Item>
inline typename std::enable_if<std::is_integral<Item>::value, Item>::type sum_of(Item a, Item b) {
  return static_cast<Item>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}
template <class Item>
inline typename std::enable_if<!std::is_integral<Item>::value, Item>::type sum_of(Item a, Item b) {
  return a + b;
}

}  // namespace TUTTI_COMPAT_VENDOR
}  // namespace tutti_compat

#define TUTTI_COMPAT_ATOMIC(name, may_poll, result)                                                  \
  template <class Item>                                                                              \
  static inline tutti_compat::Plain<Item> name(Item* address, tutti_compat::Plain<Item> value) {     \
    using Value = tutti_compat::Plain<Item>;                                                         \
    return tutti_compat::update<may_poll>(                                                           \
        address, [value](Value old) { return static_cast<void>(old), static_cast<Value>(result); }); \
  }
#define TUTTI_COMPAT_ATOMICS(scope)                                                                      \
  TUTTI_COMPAT_ATOMIC(atomicAdd##scope, std::is_integral<Item>::value, tutti_compat::sum_of(old, value)) \
  TUTTI_COMPAT_ATOMIC(atomicSub##scope, true, old - value)                                               \
  TUTTI_COMPAT_ATOMIC(atomicExch##scope, true, value)                                                    \
  TUTTI_COMPAT_ATOMIC(atomicMin##scope, false, value < old ? value : old)                                \
  TUTTI_COMPAT_ATOMIC(atomicMax##scope, false, old < value ? value : old)                                \
  TUTTI_COMPAT_ATOMIC(atomicInc##scope, true, old >= value ? 0 : old + 1)                                \
  TUTTI_COMPAT_ATOMIC(atomicDec##scope, true, old == 0 || old > value ? value : old - 1)                 \
  TUTTI_COMPAT_ATOMIC(atomicAnd##scope, true, (old & value))                                             \
  TUTTI_COMPAT_ATOMIC(atomicOr##scope, true, (old | value))                                              \
  TUTTI_COMPAT_ATOMIC(atomicXor##scope, true, (old ^ value))                                             \
  template <class Item>                                                                                  \
  static inline tutti_compat::Plain<Item> atomicCAS##scope(                                              \
      Item* address, tutti_compat::Plain<Item> expected, tutti_compat::Plain<Item> value) {              \
    return tutti_compat::update<true>(address, [=](tutti_compat::Plain<Item> old) {                      \
      return __builtin_memcmp(&old, &expected, sizeof old) == 0 ? value : old;                           \
    });                                                                                                  \
  }
TUTTI_COMPAT_ATOMICS()
TUTTI_COMPAT_ATOMICS(_block)
TUTTI_COMPAT_ATOMICS(_system)
#ifdef __HIPCC__
TUTTI_COMPAT_ATOMIC(unsafeAtomicAdd, false, old + value)
TUTTI_COMPAT_ATOMIC(safeAtomicAdd, false, old + value)
TUTTI_COMPAT_ATOMIC(atomicAddNoRet, false, old + value)
#endif
#undef TUTTI_COMPAT_ATOMICS
#undef TUTTI_COMPAT_ATOMIC
