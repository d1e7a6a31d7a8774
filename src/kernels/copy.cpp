#include <cstdint>
#include <cstring>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "base/numbers.hpp"
#include "base/processor.hpp"
#include "kernels/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/copy.cpp"
#include <hwy/foreach_target.h>

#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tutti::core::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <bool kStreaming>
HWY_INLINE void copy_line(std::byte* to, const std::byte* from) {
  const hn::ScalableTag<std::uint8_t> d;
  for (std::size_t at = 0; at < kCacheLine; at += hn::Lanes(d)) {
    const auto vector = hn::LoadU(d, reinterpret_cast<const std::uint8_t*>(from + at));
    if constexpr (kStreaming)
      hn::Stream(vector, d, reinterpret_cast<std::uint8_t*>(to + at));
    else
      hn::StoreU(vector, d, reinterpret_cast<std::uint8_t*>(to + at));
  }
}

// A prefetcher follows one page and stops at its end, so two pages at once keep twice as many lines in
// flight. Under a hypervisor a page walk takes several trips to memory, so those of the next two begin now.
template <bool kStreaming>
HWY_INLINE void copy_two_pages(std::byte* to, const std::byte* from) {
  for (const std::size_t ahead : {2 * kPage, 3 * kPage}) {
    prefetch_beyond(from, ahead);
    prefetch_beyond(to, ahead);
  }
  for (std::size_t at = 0; at < kPage; at += kCacheLine) {
    copy_line<kStreaming>(to + at, from + at);
    copy_line<kStreaming>(to + at + kPage, from + at + kPage);
  }
}

template <bool kStreaming, bool kFromMemory = kStreaming>
void copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  if (bytes < 2 * kCacheLine) {
    std::memcpy(to, from, bytes);
    return;
  }
  std::size_t at = (0 - reinterpret_cast<std::uintptr_t>(to)) % kCacheLine;
  if (at != 0) copy_line<false>(to, from);
  if constexpr (kFromMemory)
    for (; at + 2 * kPage <= bytes; at += 2 * kPage) copy_two_pages<kStreaming>(to + at, from + at);
  for (; at + kCacheLine <= bytes; at += kCacheLine) copy_line<kStreaming>(to + at, from + at);
  if (at != bytes) copy_line<false>(to + bytes - kCacheLine, from + bytes - kCacheLine);
  if constexpr (kStreaming) hwy::FlushStream();
}

#if HWY_ARCH_X86_64
// A string move writes whole lines without first fetching them from the core that holds them. It takes
// some cycles to start, and crawls on AMD processors if the destination is just past the source in its page.
void copy_by_string_move(std::byte* to, const std::byte* from, std::size_t bytes) {
  const std::uintptr_t lead =
      (reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from)) % kPage;
  if (bytes < kKiB || (lead != 0 && lead < kCacheLine)) return copy<false>(to, from, bytes);
  __asm__ __volatile__("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
}

bool has_fast_string_moves() {
  constexpr unsigned kEnhancedRepMovsb = 1U << 9;
  unsigned ignored = 0;
  unsigned features = 0;
  return __get_cpuid_count(7, 0, &ignored, &features, &ignored, &ignored) != 0 &&
         (features & kEnhancedRepMovsb) != 0;
}
#endif

void add_copies(Kernels& kernels) {
  kernels.copy = copy<false>;
  kernels.copy_from_memory = copy<false, true>;
#if HWY_ARCH_X86_64
  if (has_fast_string_moves()) {
    kernels.copy = copy_by_string_move;
    // On AMD Zen 5 a string move is a tenth faster from memory too.
    if (__builtin_cpu_is("amd")) kernels.copy_from_memory = copy_by_string_move;
  }
#endif
  kernels.streaming_copy = copy<true>;
  kernels.instruction_set = hwy::TargetName(HWY_TARGET);
}

}  // namespace tutti::core::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tutti::core {
HWY_EXPORT(add_copies);
void add_copy_kernels(Kernels& kernels) { HWY_DYNAMIC_DISPATCH(add_copies)(kernels); }
}  // namespace tutti::core
#endif
