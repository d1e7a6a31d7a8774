// XLA allocates the buffers of a program anew for each run, and large ones come straight from the kernel.
// Their page faults can take ten times as long as the collective that fills them.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>

namespace tutti::python::xla {

inline void prefer_huge_pages(const void* buffer, std::size_t bytes) {
  constexpr std::size_t kHugePage = 2 << 20;
  void* start = const_cast<void*>(buffer);
  if (bytes >= 2 * kHugePage && std::align(kHugePage, kHugePage, start, bytes) != nullptr)
    madvise(start, bytes - bytes % kHugePage, MADV_HUGEPAGE);
}

}  // namespace tutti::python::xla
