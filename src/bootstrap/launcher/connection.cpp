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

class ConditionWait final : public Operation {
 public:
  ConditionWait(const std::function<bool()>& is_done, Seconds timeout, pollfd watched)
      : is_done_(is_done), timeout_(timeout), watched_(watched) {}

  Progress progress() override {
    if (watched_.fd >= 0 || waited_ >= next_look_ || waited_ > timeout_) {
      // A thousand ranks may be asking one server.
      next_look_ = waited_ + std::min(waited_ / 8, 2 * kLongestNap);
      succeeded = is_done_();
    }
    return succeeded || waited_ > timeout_ ? Progress::done : Progress::blocked;
  }
  Futex* futex() override { return nullptr; }
  void watch(std::vector<pollfd>& watched) override { watched.push_back(watched_); }
  WaitPolicy policy() const override { return WaitPolicy::sleepy; }
  bool crowded() const override { return true; }
  void inspect(Seconds stalled) override { waited_ = stalled; }

  bool succeeded = false;

 private:
  const std::function<bool()>& is_done_;
  Seconds timeout_;
  pollfd watched_;
  Seconds waited_{};
  Seconds next_look_{};
};

bool await_events(int socket, short events, Seconds timeout) {
  pollfd watched{socket, events, 0};
  return wait_until([&] { return poll(&watched, 1, 0) > 0; }, timeout, watched);
}

}  // namespace

bool wait_until(const std::function<bool()>& is_done, Seconds timeout, pollfd watched) {
  ConditionWait wait(is_done, timeout, watched);
  drive(wait);
  return wait.succeeded;
}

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
