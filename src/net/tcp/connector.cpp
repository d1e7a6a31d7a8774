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
  hello_ = {.tls = mode_of(target_.tls),
            .realm = target_.realm,
            .topic = target_.topic,
            .challenge = random_word()};
  answer_ = {};
  second_proof_ = {};
  int error = 0;
  stream_ = TcpStream(start_connecting(target_.address, error, target_.from));
  if (error != 0) give_up(std::generic_category().message(error));
}

Connector::State Connector::advance() {
  if (state_ == State::connecting) send_hello();
  if (state_ == State::greeted) send_proof();
  if (state_ == State::securing) shake_hands();
  if (state_ == State::secured) check_second_proof();
  if (state_ != State::proved) return state_;
  if (Awaited<Admission> admission; !admission.read(stream_))
    retry();
  else if (admission.is_whole())
    state_ = admission.message == Admission::admit ? State::admit : State::refused;
  return state_;
}

void Connector::send_hello() {
  if (send_whole(stream_, hello_))
    state_ = State::greeted;
  else if (errno == ECONNRESET || errno == EPIPE)
    retry();
  else if (!would_block())
    give_up(std::generic_category().message(errno));
}

void Connector::send_proof() {
  if (!answer_.read(stream_)) return retry();
  const Answer& answer = answer_.message;
  if (answer.magic != kHandshakeMagic) return give_up("another program listens there");
  if (!answer_.is_whole()) return;
  require_wire_version("a peer", answer.version);
  // A socket that connects to a free port of its own host can reach itself, and so read its own hello.
  if (answer.knows_realm != 1 || answer.proof != proof_of("listener", target_.secret, hello_, answer))
    return give_up("the process there does not know this job, or has another token");
  if (!send_whole(stream_, proof_of("connector", target_.secret, hello_, answer))) return retry();
  if (answer.tls != hello_.tls) return mismatch(tls_modes_differ(hello_.tls, answer.tls));
  if (target_.tls) stream_.start_tls(*target_.tls, TlsSession::Side::connector, target_.secret);
  state_ = target_.tls ? State::securing : State::proved;
}

void Connector::shake_hands() {
  const ssize_t result = stream_.tls()->shake_hands();
  if (result < 0 && would_block()) return;
  if (result <= 0) return retry();
  // If the listener has hung up on this side's certificate, the next read says so.
  send_whole(stream_, proof_of("connector", target_.secret, *stream_.tls()));
  state_ = State::secured;
}

void Connector::check_second_proof() {
  if (!second_proof_.read(stream_)) return retry();
  if (!second_proof_.is_whole()) return;
  if (second_proof_.message != proof_of("listener", target_.secret, *stream_.tls()))
    return mismatch(tls_refused(kNotTheSameSession));
  state_ = State::proved;
}

void Connector::mismatch(std::string_view reason) {
  is_mismatched_ = true;
  give_up(reason);
}

void Connector::retry() {
  if (stream_.has_tls_failed()) return mismatch(tls_refused(stream_.tls()->failure()));
  attempts_ < kMostAttempts ? connect() : give_up("the other side keeps hanging up");
}

void Connector::give_up(std::string_view reason) {
  state_ = State::failed;
  fault_ = fmt::format("{}: {}", target_.address.describe(), reason);
  stream_ = {};
}

}  // namespace tutti::core
