// Hints to the processor that C++ has no words for.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/numbers.hpp"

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
  __asm__("prefetchw %0" : : "m"(*static_cast<const char*>(address)));
#else
  __builtin_prefetch(address, 1);
#endif
}

// Moves lines from this core's caches to the shared one. Processors that lack the instruction take it for a
// no-op.
inline void demote([[maybe_unused]] const std::byte* lines, [[maybe_unused]] std::size_t bytes) {
#if defined(__x86_64__)
  for (std::size_t at = 0; at < bytes; at += kCacheLine)
    __asm__ __volatile__("cldemote %0" : : "m"(lines[at]));
#endif
}

// The address may lie past the end of the buffer, since a prefetch cannot fault.
inline void prefetch_beyond(const void* address, std::size_t bytes) {
  const std::uintptr_t beyond = reinterpret_cast<std::uintptr_t>(address) + bytes;
  __builtin_prefetch(reinterpret_cast<const void*>(beyond));  // NOLINT(*-int-to-ptr)
}

}  // namespace tutti::core
