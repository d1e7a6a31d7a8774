/* The few instructions of PTX that the compiler translates. An address may be a pointer or an integer. */
#pragma once

#include <tutti_compat/kernel/atomics.h>

namespace tutti_compat {
inline namespace TUTTI_COMPAT_VENDOR {
namespace ptx {

template <class Item>
Item* address(const volatile void* pointer) {
  return static_cast<Item*>(const_cast<void*>(pointer));
}
template <class Item>
Item* address(uintptr_t number) {
  return reinterpret_cast<Item*>(number);
}

/* A register holds bits, so only integers convert. */
template <class To, class From>
typename std::enable_if<std::is_integral<To>::value && std::is_integral<From>::value>::type move(To& to,
                                                                                                 From from) {
  to = static_cast<To>(from);
}
template <class To, class From>
typename std::enable_if<!std::is_integral<To>::value || !std::is_integral<From>::value>::type move(
    To& to, From from) {
  static_assert(sizeof to == sizeof from, "an operand does not have the size of its instruction's type");
  __builtin_memcpy(static_cast<void*>(&to), &from, sizeof to);
}

template <class Item, class Operand>
Item value(Operand operand) {
  Item result;
  move(result, operand);
  return result;
}

template <class Item>
Plain<Item> load(Item* from, bool may_poll) {
  if (may_poll) pause();
  Plain<Item> result;
  __atomic_load(from, &result, __ATOMIC_ACQUIRE);
  return result;
}

template <class Item>
void store(Item* to, Item stored) {
  __atomic_store(to, &stored, __ATOMIC_RELEASE);
}

}  // namespace ptx
}  // namespace TUTTI_COMPAT_VENDOR
}  // namespace tutti_compat
