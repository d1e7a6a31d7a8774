#include "cli/run/port.hpp"

#include <netinet/in.h>

#include "base/error.hpp"
#include "net/local_socket.hpp"
#include "net/secret.hpp"

namespace tutti::cli {
namespace {

// Below the range from which the kernel picks ports for outgoing connections.
constexpr int kFirstPort = 20000;
constexpr int kPorts = 9000;

bool is_taken(int port) {
  const auto probe =
      core::Descriptor::open("open a socket", [] { return socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0); });
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(port);
  return bind(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0;
}

}  // namespace

PortLease::PortLease() : lock_(core::open_local_socket(SOCK_DGRAM)) {
  const auto start = static_cast<int>(core::random_word() % kPorts / 2 * 2);
  for (int tried = 0; tried < kPorts; tried += 2) {
    port_ = kFirstPort + (start + tried) % kPorts;
    if (!is_taken(port_) && !is_taken(port_ + 1) && core::bind_local(lock_, port_)) return;
  }
  core::fail(TUTTI_SYSTEM_ERROR, "no TCP port from {} to {} is free for MASTER_PORT", kFirstPort,
             kFirstPort + kPorts - 1);
}

}  // namespace tutti::cli
