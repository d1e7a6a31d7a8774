/* Loads and stores with a hint for a GPU's caches. */
#ifndef TUTTI_COMPAT_CACHE_HINTS_H
#define TUTTI_COMPAT_CACHE_HINTS_H

#include <type_traits>

template <class Item>
inline Item __ldg(const Item* address) {
  return *address;
}

/* Programs poll and signal with these, so the compiler must not move them out of a loop. */
#define TUTTI_HINTED_LOAD(name)              \
  template <class Item>                      \
  inline Item name(const Item* address) {    \
    __atomic_signal_fence(__ATOMIC_SEQ_CST); \
    return *address;                         \
  }

#define TUTTI_HINTED_STORE(name)                                               \
  template <class Item>                                                        \
  inline void name(Item* address, typename std::remove_cv<Item>::type value) { \
    *address = value;                                                          \
    __atomic_signal_fence(__ATOMIC_SEQ_CST);                                   \
  }

TUTTI_HINTED_LOAD(__ldca)
TUTTI_HINTED_LOAD(__ldcg)
TUTTI_HINTED_LOAD(__ldcs)
TUTTI_HINTED_LOAD(__ldlu)
TUTTI_HINTED_STORE(__stcg)
TUTTI_HINTED_STORE(__stcs)
TUTTI_HINTED_STORE(__stwb)
TUTTI_HINTED_STORE(__stwt)

/* HIP programs count on clang for these. */
#if defined(__HIPCC__) && !defined(__clang__)
TUTTI_HINTED_LOAD(__builtin_nontemporal_load)
#define __builtin_nontemporal_store(value, address) __stcs(address, value)
#endif

#endif
