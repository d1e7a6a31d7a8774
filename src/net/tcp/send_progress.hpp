// What the kernel knows of the bytes that were written to a socket.
#pragma once

#include "base/process.hpp"
#include "base/settings.hpp"

namespace tutti::core {

struct SendProgress {
  // Acknowledged so far.
  std::uint64_t delivered = 0;
  // Written, but not acknowledged.
  std::size_t backlog = 0;
  // For how long there has been a backlog, unless the reader was to blame.
  Seconds busy{};
};

SendProgress send_progress(const Descriptor& socket);

}  // namespace tutti::core
