// Non-blocking TCP sockets.
#pragma once

#include "base/process.hpp"
#include "net/interfaces.hpp"

namespace tutti::core {

// An address whose `ip` is all zeros stands for every interface, of both families.
inline bool is_wildcard(const Address& address) { return address.ip == Address{}.ip; }

// Where to listen. The address's own port is ignored.
struct ListenSpec {
  bool operator==(const ListenSpec&) const = default;

  Address address;
  PortRange ports{};
  // Kept free for the meeting, unless it is the only one.
  std::uint16_t reserved_port = 0;
};

// At the first free port of the range.
Descriptor listen_at(const ListenSpec& listen_spec);
// Empty if nobody is waiting, or if descriptors have run out.
Descriptor accept_from(const Descriptor& listener);
// A failure shows at the socket's first use, or else in `error`.
Descriptor start_connecting(const Address& address, int& error, const std::optional<Interface>& from = {});

Address local_address(const Descriptor& socket);
// Empty if the connection has ended.
Address peer_address(const Descriptor& socket);

// Whether less than half of the process's descriptors seem to be in use.
bool has_descriptors_to_spare();

// Whether the peer's kernel has taken all that was written, or never will.
bool is_drained(const Descriptor& socket);

// How long another host may acknowledge nothing. The kernel answers for a process that is only frozen.
inline constexpr std::chrono::seconds kLongestSilence{15};

bool is_cut_off(const Descriptor& socket);

// Whether the latest call failed only for want of data or room.
bool would_block();

}  // namespace tutti::core
