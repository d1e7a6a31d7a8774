#include "net/tcp/socket.hpp"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "base/error.hpp"

namespace tutti::core {
namespace {

constexpr int kFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;

void set_option(const Descriptor& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

// Empty if the host lacks the address's family. Accepted sockets inherit the options.
Descriptor open_socket(const Address& address) {
  Descriptor made = Descriptor::try_open([&] { return socket(address.family(), SOCK_STREAM | kFlags, 0); });
  if (!made && errno != EAFNOSUPPORT) fail_system("open a socket");
  if (!made) return made;
  set_option(made, IPPROTO_TCP, TCP_NODELAY, 1);
  // An idle connection needs something to acknowledge. It is is_cut_off() that gives up, not the kernel.
  set_option(made, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(made, IPPROTO_TCP, TCP_KEEPIDLE, static_cast<int>(kLongestSilence.count() / 3));
  set_option(made, IPPROTO_TCP, TCP_KEEPINTVL, 2);
  set_option(made, IPPROTO_TCP, TCP_KEEPCNT, 100);
  // A connection lingers at its port for a minute, and keeps a listener from it unless both have this.
  set_option(made, SOL_SOCKET, SO_REUSEADDR, 1);
  // Loopback has no queue to protect, yet BBR would pace a burst after every pause. Reno is always allowed.
  constexpr std::string_view kUnpaced = "reno";
  if (address.is_loopback())
    setsockopt(made.get(), IPPROTO_TCP, TCP_CONGESTION, kUnpaced.data(), kUnpaced.size());
  return made;
}

// Empty, with the reason in errno, if the address cannot be had.
Descriptor try_to_listen(const Address& address) {
  sockaddr_storage storage{};
  socklen_t length = address.to_socket_address(storage);
  Descriptor listener = open_socket(address);
  if (!listener && is_wildcard(address)) {
    Address any = Address::from_literal("0.0.0.0").value_or(address);
    any.port = address.port;
    length = any.to_socket_address(storage);
    listener = open_socket(any);
  }
  if (!listener) return {};
  if (storage.ss_family == AF_INET6) set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&storage), length) == 0 &&
      listen(listener.get(), SOMAXCONN) == 0)
    return listener;
  const int reason = errno;
  listener = {};
  errno = reason;
  return {};
}

// The address alone would leave the choice to the routing table, which has one interface for each subnet.
bool bind_to(const Descriptor& socket, const Interface& interface) {
  // An alias such as eth0:1 is no device.
  const std::string device = interface.name.substr(0, interface.name.find(':'));
  setsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, device.data(), device.size());
  set_option(socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
  sockaddr_storage storage{};
  const socklen_t length = interface.address.to_socket_address(storage);
  return bind(socket.get(), reinterpret_cast<const sockaddr*>(&storage), length) == 0;
}

}  // namespace

Descriptor listen_at(const ListenSpec& listen_spec) {
  auto [address, ports, reserved_port] = listen_spec;
  if (reserved_port == ports.last && ports.first < ports.last) --ports.last;
  for (address.port = ports.first;; ++address.port) {
    if (address.port == reserved_port && address.port < ports.last) continue;
    if (Descriptor listener = try_to_listen(address)) return listener;
    if (errno != EADDRINUSE || address.port >= ports.last) break;
  }
  if (ports.first == ports.last) fail_system(fmt::format("listen at {}", address.describe()));
  fail_system(fmt::format("listen at any port from {} to {}", ports.first, address.describe()));
}

Descriptor accept_from(const Descriptor& listener) {
  return Descriptor::try_open([&] { return accept4(listener.get(), nullptr, nullptr, kFlags); });
}

Descriptor start_connecting(const Address& address, int& error, const std::optional<Interface>& from) {
  Descriptor socket = open_socket(address);
  sockaddr_storage storage{};
  const socklen_t length = address.to_socket_address(storage);
  const bool started = socket && (!from || bind_to(socket, *from)) &&
                       connect(socket.get(), reinterpret_cast<const sockaddr*>(&storage), length) == 0;
  error = started || errno == EINPROGRESS ? 0 : errno;
  return socket;
}

Address local_address(const Descriptor& socket) {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
  if (getsockname(socket.get(), reinterpret_cast<sockaddr*>(&storage), &length) != 0)
    fail_system("read a socket's address");
  Address address = Address::from_socket_address(reinterpret_cast<const sockaddr*>(&storage));
  if (storage.ss_family == AF_INET &&
      reinterpret_cast<const sockaddr_in&>(storage).sin_addr.s_addr == INADDR_ANY)
    address.ip = {};
  return address;
}

Address peer_address(const Descriptor& socket) {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
  getpeername(socket.get(), reinterpret_cast<sockaddr*>(&storage), &length);
  return Address::from_socket_address(reinterpret_cast<const sockaddr*>(&storage));
}

// A new descriptor gets the lowest number that is free.
bool has_descriptors_to_spare() {
  const Descriptor next = Descriptor::try_open([] { return socket(AF_UNIX, SOCK_STREAM | kFlags, 0); });
  rlimit limit{};
  return next && getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
         static_cast<rlim_t>(next.get()) < limit.rlim_cur / 2;
}

bool is_drained(const Descriptor& socket) {
  int unacknowledged = 0;
  sockaddr_storage peer{};
  socklen_t length = sizeof peer;
  return ioctl(socket.get(), SIOCOUTQ, &unacknowledged) != 0 || unacknowledged == 0 ||
         getpeername(socket.get(), reinterpret_cast<sockaddr*>(&peer), &length) != 0;
}

// TCP_USER_TIMEOUT would also end a connection whose reader is only late, and has let the window fill.
bool is_cut_off(const Descriptor& socket) {
  tcp_info info{};
  socklen_t length = sizeof info;
  return getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &info, &length) == 0 &&
         info.tcpi_state == TCP_ESTABLISHED && std::max(info.tcpi_probes, info.tcpi_retransmits) >= 2 &&
         std::chrono::milliseconds(std::min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv)) >=
             kLongestSilence;
}

bool would_block() { return errno == EAGAIN || errno == EINTR; }

}  // namespace tutti::core
