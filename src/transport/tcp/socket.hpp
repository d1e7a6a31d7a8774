// Non-blocking TCP sockets.
#pragma once

#include "base/process.hpp"
#include "transport/address.hpp"

namespace tutti::core {

// An address whose `ip` is all zeros stands for every interface, of both families.
inline bool is_wildcard(const Address& address) { return address.ip == Address{}.ip; }

// At the first free port of the range.
Descriptor listen_at(Address address, PortRange ports);
// Empty if nobody is waiting, or if descriptors have run out.
Descriptor accept_from(const Descriptor& listener);
// A failure shows at the socket's first use, or else in `error`.
Descriptor start_connecting(const Address& address, int& error);

Address local_address(const Descriptor& socket);

// Whether the latest call failed only for want of data or room.
bool would_block();

}  // namespace tutti::core
