// Hints to the processor that C++ has no words for.
#pragma once

namespace tutti::core {

inline void relax_while_spinning() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  __asm__ __volatile__("isb");
#endif
}

// Takes ownership of a line ahead of a store. The builtin only reads it unless the target is named.
inline void prefetch_for_writing(const void* address) {
#if defined(__x86_64__)
  __asm__("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

}  // namespace tutti::core
