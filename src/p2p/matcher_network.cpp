// The mailbox's dealings with ranks that it shares no memory with.
#include "p2p/matcher.hpp"

namespace tutti::core {
namespace {

// Between two pieces, other messages to the peer have their turn.
constexpr std::size_t kDistantPiece = kMiB;

}  // namespace

Mailbox::Distant& Mailbox::distant(int peer) {
  std::unique_ptr<Distant>& far = peers_[peer].distant;
  if (!far) far = std::make_unique<Distant>(seat_.network->link(peer, Lane::messages));
  return *far;
}

void Mailbox::watch(int peer, std::vector<pollfd>& watched) {
  const std::lock_guard lock(mutex_);
  for (int other = 0; other < std::ssize(peers_); ++other)
    if (peers_[other].distant && (peer == other || peer == TUTTI_ANY_SOURCE))
      peers_[other].distant->letters.watch(watched);
}

// Whatever is left unread stays in the link, which is what holds back a sender that runs ahead.
void Mailbox::read_distant_letters(int peer, const Message& wanted) {
  Distant& far = distant(peer);
  while (wanted.state != Message::State::done) {
    const Letter* const letter = far.letters.read_letter();
    if (letter == nullptr) return;
    if (letter->kind > Letter::Kind::piece || letter->chunk != Letter::kNoChunk ||
        !is_known(static_cast<tutti_type>(letter->type)))
      fail(TUTTI_INTERNAL_ERROR, "rank {} sent a message that makes no sense", peer);
    if (letter->kind == Letter::Kind::piece) {
      Message* const receive = addressee(peer, *letter);
      if (receive == nullptr) return;
      if (letter->bytes > receive->bytes - receive->moved)
        fail(TUTTI_INTERNAL_ERROR, "rank {} sent more than it offered", peer);
      if (far.letters.read_contents({receive->data + receive->moved, letter->bytes}))
        note_piece(*receive, letter->bytes);
      return;
    }
    const std::size_t bytes = letter->kind == Letter::Kind::whole ? letter->bytes : 0;
    if (bytes > segment_.chunk_bytes())
      fail(TUTTI_INTERNAL_ERROR, "rank {} sent a long message without offering it", peer);
    far.parcel.resize(std::max(far.parcel.size(), bytes));
    if (!far.letters.read_contents(std::span(far.parcel).first(bytes))) return;
    open(peer, *letter, far.parcel.data());
  }
}

void Mailbox::write_distant_letters(int peer) {
  Distant& far = distant(peer);
  std::vector<Message*>& ready = peers_[peer].ready;
  while (!far.torn && (far.letters.is_writing() || !ready.empty())) {
    if (!far.letters.is_writing()) {
      begin_distant_letter(peer, *ready.front());
      ready.erase(ready.begin());
    }
    if (!far.letters.write()) return;
    Message* const message = std::exchange(far.sending, nullptr);
    if (message == nullptr) continue;
    message->moved += far.piece_bytes;
    if (message->moved < message->bytes) return ready.push_back(message);
    message->state = Message::State::done;
  }
}

void Mailbox::begin_distant_letter(int peer, Message& message) {
  Distant& far = distant(peer);
  const bool granted = message.state == Message::State::matched;
  Letter letter{};
  if (!message.outgoing || (!granted && message.bytes > segment_.chunk_bytes())) {
    message.address(letter, message.outgoing ? Letter::Kind::offer : Letter::Kind::grant);
    peers_[peer].waiting.push_back(&message);
    return far.letters.begin(letter, {});
  }
  message.address(letter, granted ? Letter::Kind::piece : Letter::Kind::whole);
  letter.bytes = far.piece_bytes =
      granted ? std::min(kDistantPiece, message.bytes - message.moved) : message.bytes;
  far.sending = &message;
  far.letters.begin(letter, {message.data + message.moved, letter.bytes});
}

}  // namespace tutti::core
