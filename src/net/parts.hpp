// Lists of pieces of memory, as links take them.
#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <cstddef>
#include <span>

namespace tutti::core {

inline std::size_t total_bytes(std::span<const iovec> parts) {
  std::size_t bytes = 0;
  for (const iovec& part : parts) bytes += part.iov_len;
  return bytes;
}

// Lists in `room` up to `most` bytes of `parts`, from byte `first` on, or as many as it has entries for.
inline std::span<iovec> slice_parts(std::span<const iovec> parts, std::size_t first, std::size_t most,
                                    std::span<iovec> room) {
  std::size_t count = 0;
  for (const iovec& part : parts) {
    if (most == 0 || count == room.size()) break;
    const std::size_t skipped = std::min(first, part.iov_len);
    const std::size_t bytes = std::min(most, part.iov_len - skipped);
    if (bytes > 0) room[count++] = {static_cast<std::byte*>(part.iov_base) + skipped, bytes};
    first -= skipped;
    most -= bytes;
  }
  return room.first(count);
}

}  // namespace tutti::core
