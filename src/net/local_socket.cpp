#include "net/local_socket.hpp"

#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>

#include "base/error.hpp"

namespace tutti::core {
namespace {

class AbstractName {
 public:
  explicit AbstractName(std::uint64_t name) {
    address_.sun_family = AF_UNIX;
    const char* end = fmt::format_to(&address_.sun_path[1], "tutti-{:016x}", name);
    length_ = static_cast<socklen_t>(end - reinterpret_cast<const char*>(&address_));
  }

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }
  socklen_t length() const { return length_; }

 private:
  sockaddr_un address_{};
  socklen_t length_;
};

}  // namespace

Descriptor open_local_socket(int type) {
  return Descriptor::open("open a socket",
                          [&] { return socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0); });
}

bool bind_local(const Descriptor& socket, std::uint64_t name) {
  const AbstractName address(name);
  if (bind(socket.get(), address.get(), address.length()) == 0) return true;
  if (errno != EADDRINUSE) fail_system("bind a socket");
  return false;
}

int connect_local(const Descriptor& socket, std::uint64_t name) {
  const AbstractName address(name);
  return connect(socket.get(), address.get(), address.length()) == 0 ? 0 : errno;
}

std::optional<ucred> peer_credentials(int socket) {
  ucred credentials{};
  socklen_t length = sizeof credentials;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &length) != 0) return std::nullopt;
  return credentials;
}

bool is_same_user(const Descriptor& socket) {
  const auto peer = peer_credentials(socket.get());
  return peer && peer->uid == geteuid();
}

}  // namespace tutti::core
