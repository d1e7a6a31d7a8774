// Copies to and from scatter lists.
#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <cstddef>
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

  // Both need that many bytes to remain.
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
