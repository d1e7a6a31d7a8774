#include "bootstrap/launcher/connection.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <system_error>

#include "base/text.hpp"
#include "base/wait.hpp"
#include "bootstrap/launcher/channel.hpp"
#include "net/tcp/socket.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t kLongestLine = 4096;

bool await_events(int socket, short events, Seconds timeout) {
  pollfd watched{socket, events, 0};
  return ask_until([&] { return poll(&watched, 1, 0) > 0; }, timeout, watched);
}

}  // namespace

Descriptor connect_to_launcher(std::string_view endpoint, std::string_view source, Seconds timeout) {
  std::vector<Address> addresses;
  try {
    addresses = resolve(endpoint, source, {});
  } catch (const Error& error) {
    throw ChannelUnavailable(error.what());
  }
  int error = 0;
  for (const Address& address : addresses) {
    Descriptor socket = start_connecting(address, error);
    if (error != 0) continue;
    if (!await_events(socket.get(), POLLOUT, timeout))
      fail(TUTTI_TIMEOUT, "the launcher at {}, from {}, has not answered for {} s", address.describe(),
           source, timeout.count());
    socklen_t length = sizeof error;
    if (getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &length) == 0 && error == 0) return socket;
  }
  throw ChannelUnavailable(fmt::format("cannot reach the launcher at {}, from {}: {}", endpoint, source,
                                       std::generic_category().message(error)));
}

bool LauncherConnection::await(short events) const { return await_events(socket_, events, timeout_); }

void LauncherConnection::await_or_fail(ssize_t result, short events) const {
  if (result == 0 || !would_block()) fail(TUTTI_PEER_LOST, "{} has closed its connection", peer_);
  if (!await(events)) fail(TUTTI_TIMEOUT, "{} has not answered for {} s", peer_, timeout_.count());
}

void LauncherConnection::send(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t sent = ::send(socket_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent > 0)
      bytes.remove_prefix(sent);
    else
      await_or_fail(sent, POLLOUT);
  }
}

std::string LauncherConnection::receive(std::size_t bytes) const {
  std::string received(bytes, '\0');
  for (std::size_t at = 0; at < bytes;) {
    const ssize_t got = recv(socket_, &received[at], bytes - at, MSG_DONTWAIT);
    if (got > 0)
      at += got;
    else
      await_or_fail(got, POLLIN);
  }
  return received;
}

std::string LauncherConnection::receive_line() const {
  std::string line;
  for (std::string header; (header = receive(1)) != "\n"; line += header)
    if (line.size() == kLongestLine) refuse(line);
  return line;
}

void LauncherConnection::refuse(std::string_view answer) const {
  fail(TUTTI_SYSTEM_ERROR, "{} gave the answer '{}'; set TUTTI_MEETING to start without it", peer_,
       printable(std::string(answer), 80));
}

}  // namespace tutti::core
