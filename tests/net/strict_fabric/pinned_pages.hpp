// An adapter keeps the pages that were registered, whatever is mapped at their address later. So does a pipe
// with the pages that are spliced into it, which lets the wrapper see a few bytes as an adapter would.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <span>

#include "pose.hpp"

namespace tutti::test::strict {

class PinnedPages {
 public:
  // False unless all of it is mapped, and writable if it has to be.
  static bool populate(std::span<const std::byte> memory, bool for_writing) {
    const std::size_t offset = reinterpret_cast<std::uintptr_t>(memory.data()) % getpagesize();
    return madvise(const_cast<std::byte*>(memory.data() - offset), offset + memory.size(),
                   for_writing ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) == 0;
  }

  explicit PinnedPages(std::span<const std::byte> memory) {
    const std::size_t bytes = std::min(kSampleBytes, memory.size());
    for (std::size_t index = 0; index < kSamples; ++index)
      samples_[index] = {
          const_cast<std::byte*>(memory.data()) + (memory.size() - bytes) * index / (kSamples - 1), bytes};
    if (vmsplice(pages_.ends[1], samples_.data(), kSamples, SPLICE_F_NONBLOCK) != total_bytes())
      breach("pages could not be pinned");
  }

  bool are_still_mapped() const {
    // Another thread may be writing to another part of the registration.
    for (int attempt = 0; attempt < 100; ++attempt)
      if (show_the_same_bytes()) return true;
    return false;
  }

 private:
  // A pipe holds 16 pieces, and a sample may lie in two pages.
  static constexpr std::size_t kSamples = 8;
  static constexpr std::size_t kSampleBytes = 32;

  struct Pipe {
    Pipe() {
      if (pipe2(ends.data(), O_CLOEXEC) != 0) breach("there are no descriptors left");
    }
    Pipe(const Pipe&) = delete;
    Pipe& operator=(const Pipe&) = delete;
    ~Pipe() { std::ranges::for_each(ends, close); }

    std::array<int, 2> ends{};
  };

  ssize_t total_bytes() const { return kSamples * samples_[0].iov_len; }

  // The kernel reads both views, so an address that is unmapped by now does no harm.
  bool show_the_same_bytes() const {
    std::array<char, kSamples * kSampleBytes> pinned{};
    std::array<char, kSamples * kSampleBytes> mapped{};
    const Pipe copy;
    const ssize_t bytes = total_bytes();
    return tee(pages_.ends[0], copy.ends[1], bytes, 0) == bytes &&
           read(copy.ends[0], pinned.data(), bytes) == bytes &&
           writev(copy.ends[1], samples_.data(), kSamples) == bytes &&
           read(copy.ends[0], mapped.data(), bytes) == bytes && pinned == mapped;
  }

  Pipe pages_;
  std::array<iovec, kSamples> samples_{};
};

}  // namespace tutti::test::strict
