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

using Bytes = hn::CappedTag<std::uint8_t, kCacheLine>;

HWY_INLINE auto load(const std::byte* from) {
  return hn::LoadU(Bytes(), reinterpret_cast<const std::uint8_t*>(from));
}

template <bool kStreaming>
HWY_INLINE void store(std::byte* to, hn::Vec<Bytes> vector) {
  if constexpr (kStreaming)
    hn::Stream(vector, Bytes(), reinterpret_cast<std::uint8_t*>(to));
  else
    hn::StoreU(vector, Bytes(), reinterpret_cast<std::uint8_t*>(to));
}

template <bool kStreaming>
HWY_INLINE void copy_line(std::byte* to, const std::byte* from) {
  for (std::size_t at = 0; at < kCacheLine; at += hn::Lanes(Bytes()))
    store<kStreaming>(to + at, load(from + at));
}

// A load waits for an earlier store to the same offset of any page. So it matters whether the destination is
// just past the source in its page, as a buffer from malloc is past a cell.
HWY_INLINE bool leads_by_less_than(std::size_t bytes, const std::byte* to, const std::byte* from) {
  const std::uintptr_t lead =
      (reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from)) % kPage;
  return lead != 0 && lead < bytes;
}

// The loads come first, so that they wait for such stores once in four vectors, and not at each.
template <bool kStreaming>
HWY_INLINE void copy_four_vectors(std::byte* to, const std::byte* from) {
  const std::size_t step = hn::Lanes(Bytes());
  const auto first = load(from);
  const auto second = load(from + step);
  const auto third = load(from + 2 * step);
  const auto fourth = load(from + 3 * step);
  store<kStreaming>(to, first);
  store<kStreaming>(to + step, second);
  store<kStreaming>(to + 2 * step, third);
  store<kStreaming>(to + 3 * step, fourth);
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

template <bool kStreaming, bool kTwoPages = false>
void copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  if (bytes < 2 * kCacheLine) {
    std::memcpy(to, from, bytes);
    return;
  }
  std::size_t at = (0 - reinterpret_cast<std::uintptr_t>(to)) % kCacheLine;
  if (at != 0) copy_line<false>(to, from);
  // With a short lead every load would wait, which makes the copy up to 14 times slower on AMD Zen 3.
  if (kTwoPages && !leads_by_less_than(kKiB, to, from))
    for (; at + 2 * kPage <= bytes; at += 2 * kPage) copy_two_pages<kStreaming>(to + at, from + at);
  for (const std::size_t step = 4 * hn::Lanes(Bytes()); at + step <= bytes; at += step)
    copy_four_vectors<kStreaming>(to + at, from + at);
  for (; at + kCacheLine <= bytes; at += kCacheLine) copy_line<kStreaming>(to + at, from + at);
  if (at != bytes) copy_line<false>(to + bytes - kCacheLine, from + bytes - kCacheLine);
  if constexpr (kStreaming) hwy::FlushStream();
}

#if HWY_ARCH_X86_64
// A string move writes whole lines without first fetching them from the core that holds them. It takes
// some cycles to start, and crawls on AMD processors with a lead of less than a line.
void copy_by_string_move(std::byte* to, const std::byte* from, std::size_t bytes) {
  if (bytes < kKiB || leads_by_less_than(kCacheLine, to, from)) return copy<false>(to, from, bytes);
  __asm__ __volatile__("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
}
#endif

void add_copies(Kernels& kernels, [[maybe_unused]] CopyTraits traits) {
  kernels.copy = copy<false>;
  kernels.copy_from_memory = copy<false, true>;
  kernels.streaming_copy = copy<true, true>;
#if HWY_ARCH_X86_64
  // On Zen 3 and 4, one stream of stores is up to a tenth faster than two.
  if (traits.is_amd) kernels.streaming_copy = copy<true>;
  if (traits.has_fast_string_moves) {
    // On Zen 3 to 5, a string move is up to a fifth faster from memory too.
    if (traits.is_amd) kernels.copy_from_memory = copy_by_string_move;
    // On Zen 3, the last without AVX-512, one from another core's cache has half its speed in some runs.
    if (!traits.is_amd || __builtin_cpu_supports("avx512f")) kernels.copy = copy_by_string_move;
  }
#endif
  kernels.instruction_set = hwy::TargetName(HWY_TARGET);
}

}  // namespace tutti::core::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tutti::core {
HWY_EXPORT(add_copies);
void add_copy_kernels(Kernels& kernels, CopyTraits traits) {
  HWY_DYNAMIC_DISPATCH(add_copies)(kernels, traits);
}

CopyTraits copy_traits_of_this_processor() {
#if HWY_ARCH_X86_64
  constexpr unsigned kEnhancedRepMovsb = 1U << 9;
  unsigned ignored = 0;
  unsigned features = 0;
  __get_cpuid_count(7, 0, &ignored, &features, &ignored, &ignored);
  const bool is_amd = __builtin_cpu_is("amd");
  return {.is_amd = is_amd, .has_fast_string_moves = (features & kEnhancedRepMovsb) != 0};
#else
  return {};
#endif
}
}  // namespace tutti::core
#endif
