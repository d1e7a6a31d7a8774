// The kernel gives up on a closed socket's unsent bytes: at once if input is unread, after some minutes if
// the reader is late, and whenever its network goes away. So such a socket stays open, and holds up the exit.
#pragma once

#include "base/process.hpp"
#include "base/settings.hpp"

namespace tutti::core {

// Returns at once. The peer sees the end of the stream after the last byte.
void close_when_drained(Descriptor socket, Seconds patience);

}  // namespace tutti::core
