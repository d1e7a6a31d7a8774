#include "shm/fd_passing.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cstring>
#include <vector>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/types.hpp"
#include "base/wait.hpp"
#include "net/local_socket.hpp"

namespace tutti::core {
namespace {

// Beyond this the oldest caller is dropped. A real one tries again.
constexpr std::size_t kMaxCallers = 64;
// Other threads may be about to close some descriptors.
constexpr Seconds kLongestShortage{0.1};

struct Handshake {
  std::uint64_t version = kWireVersion;
  std::uint64_t proof = 0;
  std::uint64_t challenge = 0;
};

struct Withdrawal {
  Handshake handshake;
  std::array<char, 512> reason{};
};

// A handshake with room for one descriptor.
class DescriptorPacket {
 public:
  explicit DescriptorPacket(Handshake& handshake) : part_{&handshake, sizeof handshake} {
    header_.msg_iov = &part_;
    header_.msg_iovlen = 1;
    header_.msg_control = control_.data();
    header_.msg_controllen = CMSG_LEN(sizeof(int));
  }

  bool send(const Descriptor& socket, int file) {
    cmsghdr* control = CMSG_FIRSTHDR(&header_);
    control->cmsg_len = CMSG_LEN(sizeof file);
    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(control), &file, sizeof file);
    return sendmsg(socket.get(), &header_, MSG_NOSIGNAL) == sizeof(Handshake);
  }

  int receive(const Descriptor& socket) {
    int file = -1;
    if (recvmsg(socket.get(), &header_, MSG_CMSG_CLOEXEC) <= 0) return file;
    const cmsghdr* control = CMSG_FIRSTHDR(&header_);
    if (control != nullptr && control->cmsg_type == SCM_RIGHTS)
      std::memcpy(&file, CMSG_DATA(control), sizeof file);
    return file;
  }

  bool lost_descriptor() const { return (header_.msg_flags & MSG_CTRUNC) != 0; }

 private:
  iovec part_;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control_{};
  msghdr header_{};
};

bool send_handshake(const Descriptor& socket, const Handshake& handshake) {
  return send(socket.get(), &handshake, sizeof handshake, MSG_NOSIGNAL) == sizeof handshake;
}

bool receive_handshake(const Descriptor& socket, Handshake& handshake) {
  return recv(socket.get(), &handshake, sizeof handshake, MSG_TRUNC) == sizeof handshake;
}

void await_handshake(const Descriptor& socket, const std::function<void(int)>& inspect) {
  pollfd watched{socket.get(), POLLIN, 0};
  while (!wait_until([&] { return poll(&watched, 1, 0) > 0; }, kLongestNap, watched))
    inspect(peer_credentials(socket.get()).value_or(ucred{}).pid);
}

struct Attempt {
  Descriptor socket;
  Handshake request;
};

// Empty if nothing is on offer at the moment.
std::optional<Attempt> connect_to_offer(const Secret& secret, const std::function<void(int)>& inspect) {
  Descriptor socket = open_local_socket(SOCK_SEQPACKET);
  if (connect_local(socket, secret.sign("name")) != 0) return std::nullopt;
  if (!is_same_user(socket)) throw OfferOfAnotherUser();

  Handshake greeting;
  await_handshake(socket, inspect);
  if (!receive_handshake(socket, greeting)) return std::nullopt;
  require_wire_version("a peer", greeting.version);
  return Attempt{std::move(socket),
                 {.proof = secret.sign("fetch", greeting.challenge), .challenge = random_word()}};
}

}  // namespace

struct FileOffer::Caller {
  Descriptor socket;
  std::uint64_t challenge;
};

std::unique_ptr<FileOffer> FileOffer::open(const Secret& secret,
                                           const std::function<Descriptor()>& make_file) {
  Descriptor listener = open_local_socket(SOCK_SEQPACKET);
  if (!bind_local(listener, secret.sign("name"))) return nullptr;
  if (listen(listener.get(), 2 * kMaxLocalRanks) != 0) fail_system("listen on a socket");
  return std::make_unique<FileOffer>(secret, std::move(listener), make_file());
}

std::unique_ptr<FileOffer> FileOffer::start_for_copy_of(const Secret& secret, const Descriptor& file) {
  auto offer = open(secret, [&] {
    return Descriptor::open("share memory", [&] { return fcntl(file.get(), F_DUPFD_CLOEXEC, 0); });
  });
  if (offer) offer->start();
  return offer;
}

FileOffer::FileOffer(const Secret& secret, Descriptor listener, Descriptor file)
    : secret_(secret),
      listener_(std::move(listener)),
      file_(std::move(file)),
      stop_(Descriptor::open("create an event", [] { return eventfd(0, EFD_CLOEXEC); })) {}

void FileOffer::start() {
  if (server_.joinable() || is_broken()) return;
  const auto break_down = [this] {
    fault_ = std::current_exception();
    broken_.store(true, std::memory_order_release);
  };
  try {
    const SignalShield shield;
    server_ = std::thread([this, break_down] {
      try {
        serve();
      } catch (...) {
        break_down();
      }
    });
  } catch (...) {
    break_down();
  }
}

void FileOffer::require_sound() const {
  if (is_broken()) std::rethrow_exception(fault_);
}

std::optional<Error> FileOffer::fetchers_error() const {
  const std::lock_guard lock(mutex_);
  return fetchers_error_;
}

FileOffer::~FileOffer() {
  eventfd_write(stop_.get(), 1);
  if (server_.joinable()) server_.join();
}

void FileOffer::serve() {
  std::vector<Caller> callers;
  std::optional<Stopwatch> shortage;
  for (;;) {
    std::vector<pollfd> watched{{stop_.get(), POLLIN, 0}, {listener_.get(), POLLIN, 0}};
    for (const Caller& caller : callers) watched.push_back({caller.socket.get(), POLLIN, 0});
    if (poll(watched.data(), watched.size(), -1) < 0) continue;
    if (watched[0].revents != 0) return;

    for (std::size_t index = callers.size(); index-- > 0;) {
      if (watched[index + 2].revents == 0) continue;
      answer(callers[index]);
      callers.erase(callers.begin() + static_cast<std::ptrdiff_t>(index));
    }
    if (watched[1].revents == 0) continue;

    if (callers.size() == kMaxCallers) callers.erase(callers.begin());
    Caller caller{Descriptor::try_open([&] {
                    return accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
                  }),
                  random_word()};
    const bool is_short = !caller.socket && callers.empty() && (errno == EMFILE || errno == ENFILE);
    if (!is_short)
      shortage.reset();
    else if (!shortage)
      shortage.emplace();
    else if (shortage->elapsed() > kLongestShortage)
      fail_system("hand over shared memory");
    // Out of descriptors, the listener stays readable.
    if (!caller.socket)
      poll(watched.data(), 1, 1);
    else if (is_same_user(caller.socket) && send_handshake(caller.socket, {.challenge = caller.challenge}))
      callers.push_back(std::move(caller));
  }
}

void FileOffer::answer(const Caller& caller) {
  Withdrawal heard;
  const Handshake& request = heard.handshake;
  const ssize_t bytes = recv(caller.socket.get(), &heard, sizeof heard, 0);
  if (bytes < static_cast<ssize_t>(sizeof request) ||
      request.proof != secret_.sign("fetch", caller.challenge))
    return;
  if (bytes == sizeof heard) {
    const std::lock_guard lock(mutex_);
    if (!fetchers_error_) fetchers_error_.emplace(TUTTI_SYSTEM_ERROR, std::string(text_in(heard.reason)));
    return;
  }
  Handshake reply{.proof = secret_.sign("offer", request.challenge)};
  DescriptorPacket(reply).send(caller.socket, file_.get());
}

Descriptor fetch_file(const Secret& secret, const std::function<void(int)>& inspect) {
  const auto attempt = connect_to_offer(secret, inspect);
  if (!attempt || !send_handshake(attempt->socket, attempt->request)) return {};
  const Descriptor& socket = attempt->socket;

  Handshake reply;
  DescriptorPacket packet(reply);
  await_handshake(socket, inspect);
  Descriptor file = Descriptor::try_open([&] { return packet.receive(socket); });
  if (reply.proof != secret.sign("offer", attempt->request.challenge)) return {};
  if (packet.lost_descriptor())
    fail(TUTTI_SYSTEM_ERROR,
         "cannot receive shared memory: too many open files; raise the limit with `ulimit -n`");
  return file;
}

bool withdraw_from_offer(const Secret& secret, const Error& error, const std::function<void(int)>& inspect) {
  const auto attempt = connect_to_offer(secret, inspect);
  if (!attempt) return false;
  Withdrawal withdrawal{attempt->request};
  set_text(withdrawal.reason, error.what());
  return send(attempt->socket.get(), &withdrawal, sizeof withdrawal, MSG_NOSIGNAL) == sizeof withdrawal;
}

}  // namespace tutti::core
