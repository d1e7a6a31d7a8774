#include "net/local_socket.hpp"

#include <sys/un.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.hpp"

namespace tutti::core {
namespace {

// `use` is bind or connect.
template <class Use>
bool use_name(Use use, const Descriptor& socket, std::uint64_t name) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  const char* const end = fmt::format_to(&address.sun_path[1], "tutti-{:016x}", name);
  const auto length = static_cast<socklen_t>(end - reinterpret_cast<const char*>(&address));
  return use(socket.get(), reinterpret_cast<const sockaddr*>(&address), length) == 0;
}

}  // namespace

Descriptor open_local_socket(int type) {
  return Descriptor::open("open a socket",
                          [&] { return socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0); });
}

bool bind_local(const Descriptor& socket, std::uint64_t name) {
  if (use_name(bind, socket, name)) return true;
  if (errno != EADDRINUSE) fail_system("bind a socket");
  return false;
}

int connect_local(const Descriptor& socket, std::uint64_t name) {
  return use_name(connect, socket, name) ? 0 : errno;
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
