#include "bootstrap/launcher/report.hpp"

#include <unistd.h>

#include <cstring>

#include "base/settings.hpp"
#include "base/text.hpp"
#include "net/local_socket.hpp"
#include "net/secret.hpp"
#include "shm/segment.hpp"

namespace tutti::core {

// The report lies in the listener's backlog until the launcher asks for it.
void report_to_launcher(const Error& error) noexcept try {
  const auto name = parse_integer(environment(RankReports::kVariable));
  if (!name) return;
  const Descriptor socket = open_local_socket(SOCK_SEQPACKET);
  if (connect_local(socket, *name) == 0 && is_same_user(socket))
    send(socket.get(), error.what(), std::strlen(error.what()), MSG_NOSIGNAL);
} catch (...) {
  // The rank's own log has the error.
}

RankReports::RankReports() : name_(random_word()), listener_(open_local_socket(SOCK_SEQPACKET)) {
  while (!bind_local(listener_, name_)) name_ = random_word();
  if (listen(listener_.get(), kMaxLocalRanks) != 0) fail_system("listen on a socket");
}

std::optional<std::string> RankReports::first() const {
  const auto accept_next = [&] {
    return accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
  };
  while (const Descriptor rank = Descriptor::try_open(accept_next)) {
    decltype(SharedError::text) text;
    const ssize_t bytes = is_same_user(rank) ? recv(rank.get(), text.data(), text.size(), 0) : 0;
    if (bytes > 0) return std::string(text.data(), bytes);
  }
  return std::nullopt;
}

}  // namespace tutti::core
