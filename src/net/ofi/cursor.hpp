// Copies to and from scatter lists.
#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace tutti::core::ofi {

// Walks through scattered memory as if it were one buffer.
class Cursor {
 public:
  explicit Cursor(std::span<const iovec> parts) : part_(parts.data()) {
    for (const iovec& part : parts) remaining_ += part.iov_len;
  }

  std::size_t remaining() const { return remaining_; }

  struct Block {
    // How many bytes come before it.
    std::size_t lead = 0;
    std::span<std::byte> memory{};
  };
  // The first contiguous run of at least `least` bytes that begins at most `furthest` bytes ahead. Its memory
  // is empty if there is none.
  Block find_block(std::size_t least, std::size_t furthest) const {
    Cursor ahead = *this;
    for (std::size_t lead = 0; lead <= furthest && ahead.remaining_ >= least;
         lead = remaining_ - ahead.remaining_)
      if (const std::span<std::byte> run = ahead.next(SIZE_MAX); run.size() >= least) return {lead, run};
    return {};
  }

  // These need that many bytes to remain.
  void skip(std::size_t bytes) {
    while (bytes > 0) bytes -= next(bytes).size();
  }

  void gather(std::span<std::byte> out) {
    while (!out.empty()) {
      const std::span<std::byte> run = next(out.size());
      std::memcpy(out.data(), run.data(), run.size());
      out = out.subspan(run.size());
    }
  }

  void scatter(std::span<const std::byte> in) {
    while (!in.empty()) {
      const std::span<std::byte> run = next(in.size());
      std::memcpy(run.data(), in.data(), run.size());
      in = in.subspan(run.size());
    }
  }

 private:
  std::span<std::byte> next(std::size_t limit) {
    for (; offset_ == part_->iov_len; ++part_) offset_ = 0;
    const std::span run(static_cast<std::byte*>(part_->iov_base) + offset_,
                        std::min(limit, part_->iov_len - offset_));
    offset_ += run.size();
    remaining_ -= run.size();
    return run;
  }

  const iovec* part_;
  std::size_t offset_ = 0;
  std::size_t remaining_ = 0;
};

}  // namespace tutti::core::ofi
