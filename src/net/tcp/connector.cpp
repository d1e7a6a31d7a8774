#include "net/tcp/connector.hpp"

#include <cerrno>
#include <system_error>

#include "base/error.hpp"

namespace tutti::core {
namespace {

// A door hangs up on real callers too, when it is crowded or they are slow.
constexpr int kMostCalls = 16;

}  // namespace

Dial::Dial(const Entrance& entrance) : entrance_(entrance) { connect(); }

void Dial::connect() {
  ++calls_;
  state_ = State::connecting;
  knock_ = {.realm = entrance_.realm, .topic = entrance_.topic, .challenge = random_word()};
  answer_ = {};
  int error = 0;
  socket_ = start_connecting(entrance_.address, error);
  if (error != 0) give_up(std::generic_category().message(error));
}

Dial::State Dial::advance() {
  if (state_ == State::connecting) knock();
  if (state_ == State::knocked) prove();
  if (state_ != State::proved) return state_;
  if (Awaited<Welcome> welcome; !welcome.read(socket_))
    call_again();
  else if (welcome.is_whole())
    state_ = welcome.message == Welcome::let_in ? State::let_in : State::turned_away;
  return state_;
}

void Dial::knock() {
  if (send_whole(socket_, knock_))
    state_ = State::knocked;
  else if (errno == ECONNRESET || errno == EPIPE)
    call_again();
  else if (!would_block())
    give_up(std::generic_category().message(errno));
}

void Dial::prove() {
  if (!answer_.read(socket_)) return call_again();
  const Answer& answer = answer_.message;
  if (answer.magic != kHandshakeMagic) return give_up("another program listens there");
  if (!answer_.is_whole()) return;
  require_wire_version("a peer", answer.version);
  // A socket that calls a free port of its own host can be connected to itself, and so hear its own knock.
  if (answer.knows_realm != 1 || answer.proof != proof_of("door", entrance_.secret, knock_, answer))
    return give_up("the process there does not know this job, or has another token");
  state_ = State::proved;
  if (!send_whole(socket_, proof_of("caller", entrance_.secret, knock_, answer))) call_again();
}

void Dial::call_again() { calls_ < kMostCalls ? connect() : give_up("the other side keeps hanging up"); }

void Dial::give_up(std::string_view reason) {
  state_ = State::failed;
  fault_ = fmt::format("{}: {}", entrance_.address.describe(), reason);
  socket_ = {};
}

}  // namespace tutti::core
