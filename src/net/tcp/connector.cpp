#include "net/tcp/connector.hpp"

#include <cerrno>
#include <system_error>

#include "base/error.hpp"

namespace tutti::core {
namespace {

// A listener closes the connections of real peers too, when it is crowded or they are slow.
constexpr int kMostAttempts = 16;

}  // namespace

Connector::Connector(const ConnectTarget& target) : target_(target) { connect(); }

void Connector::connect() {
  ++attempts_;
  state_ = State::connecting;
  hello_ = {.realm = target_.realm, .topic = target_.topic, .challenge = random_word()};
  answer_ = {};
  int error = 0;
  socket_ = start_connecting(target_.address, error);
  if (error != 0) give_up(std::generic_category().message(error));
}

Connector::State Connector::advance() {
  if (state_ == State::connecting) send_hello();
  if (state_ == State::greeted) send_proof();
  if (state_ != State::proved) return state_;
  if (Awaited<Admission> admission; !admission.read(socket_))
    retry();
  else if (admission.is_whole())
    state_ = admission.message == Admission::admit ? State::admit : State::refused;
  return state_;
}

void Connector::send_hello() {
  if (send_whole(socket_, hello_))
    state_ = State::greeted;
  else if (errno == ECONNRESET || errno == EPIPE)
    retry();
  else if (!would_block())
    give_up(std::generic_category().message(errno));
}

void Connector::send_proof() {
  if (!answer_.read(socket_)) return retry();
  const Answer& answer = answer_.message;
  if (answer.magic != kHandshakeMagic) return give_up("another program listens there");
  if (!answer_.is_whole()) return;
  require_wire_version("a peer", answer.version);
  // A socket that connects to a free port of its own host can reach itself, and so read its own hello.
  if (answer.knows_realm != 1 || answer.proof != proof_of("listener", target_.secret, hello_, answer))
    return give_up("the process there does not know this job, or has another token");
  state_ = State::proved;
  if (!send_whole(socket_, proof_of("connector", target_.secret, hello_, answer))) retry();
}

void Connector::retry() {
  attempts_ < kMostAttempts ? connect() : give_up("the other side keeps hanging up");
}

void Connector::give_up(std::string_view reason) {
  state_ = State::failed;
  fault_ = fmt::format("{}: {}", target_.address.describe(), reason);
  socket_ = {};
}

}  // namespace tutti::core
