#include <cstdint>
#include <cstring>

#include "base/numbers.hpp"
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

// memcpy switches to `rep movsb` at a few KiB, which is slow on lines that another core holds.
template <bool kStreaming>
void copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  if (bytes < 2 * kCacheLine) {
    std::memcpy(to, from, bytes);
    return;
  }
  std::size_t at = (0 - reinterpret_cast<std::uintptr_t>(to)) % kCacheLine;
  if (at != 0) copy_line<false>(to, from);
  for (; at + kCacheLine <= bytes; at += kCacheLine) copy_line<kStreaming>(to + at, from + at);
  if (at != bytes) copy_line<false>(to + bytes - kCacheLine, from + bytes - kCacheLine);
  if constexpr (kStreaming) hwy::FlushStream();
}

void add_copies(Kernels& kernels) {
  kernels.copy = copy<false>;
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
