// The matcher's dealings with ranks that it shares no memory with.
#include "p2p/matcher.hpp"

namespace tutti::core {
namespace {

// Between two pieces, other messages to the peer have their turn.
constexpr std::size_t kDistantPiece = kMiB;

}  // namespace

Matcher::Distant& Matcher::distant(int peer) {
  std::unique_ptr<Distant>& far = peers_[peer].distant;
  if (!far) far = std::make_unique<Distant>(resources_.network->transport().link(peer, Lane::messages));
  return *far;
}

void Matcher::watch(int peer, std::vector<pollfd>& watched) {
  const std::lock_guard lock(mutex_);
  for (int other = 0; other < std::ssize(peers_); ++other)
    if (peers_[other].distant && (peer == other || peer == TUTTI_ANY_SOURCE))
      peers_[other].distant->frames.watch(watched);
}

// Whatever is left unread stays in the link, which is what holds back a sender that runs ahead.
void Matcher::read_distant_headers(int peer, const Message& wanted) {
  Distant& far = distant(peer);
  while (wanted.state != Message::State::done) {
    const MessageHeader* const header = far.frames.read_header();
    if (header == nullptr) return;
    if (header->kind > MessageHeader::Kind::piece || header->chunk != MessageHeader::kNoChunk ||
        !is_known(static_cast<tutti_type>(header->type)))
      fail(TUTTI_INTERNAL_ERROR, "rank {} sent a message that makes no sense", peer);
    if (header->kind == MessageHeader::Kind::piece) {
      Message* const receive = addressee(peer, *header);
      if (receive == nullptr) return;
      if (header->bytes > receive->bytes - receive->moved)
        fail(TUTTI_INTERNAL_ERROR, "rank {} sent more than it offered", peer);
      if (far.frames.read_body({receive->data + receive->moved, header->bytes}))
        note_piece(*receive, header->bytes);
      return;
    }
    const std::size_t bytes = header->kind == MessageHeader::Kind::whole ? header->bytes : 0;
    if (bytes > segment_.chunk_bytes())
      fail(TUTTI_INTERNAL_ERROR, "rank {} sent a long message without offering it", peer);
    far.contents.resize(std::max(far.contents.size(), bytes));
    if (!far.frames.read_body(std::span(far.contents).first(bytes))) return;
    handle(peer, *header, far.contents.data());
  }
}

void Matcher::write_distant_headers(int peer) {
  Distant& far = distant(peer);
  std::vector<Message*>& ready = peers_[peer].ready;
  while (!far.torn && (!far.frames.outgoing.empty() || !ready.empty())) {
    if (far.frames.outgoing.empty()) {
      begin_distant_header(peer, *ready.front());
      ready.erase(ready.begin());
    }
    if (!far.frames.flush()) return;
    Message* const message = std::exchange(far.sending, nullptr);
    if (message == nullptr) continue;
    message->moved += far.piece_bytes;
    if (message->moved < message->bytes) return ready.push_back(message);
    message->state = Message::State::done;
  }
}

void Matcher::begin_distant_header(int peer, Message& message) {
  Distant& far = distant(peer);
  const bool granted = message.state == Message::State::matched;
  MessageHeader header{};
  if (!message.outgoing || (!granted && message.bytes > segment_.chunk_bytes())) {
    message.address(header, message.outgoing ? MessageHeader::Kind::offer : MessageHeader::Kind::grant);
    peers_[peer].waiting.push_back(&message);
    return far.frames.outgoing.push(header);
  }
  message.address(header, granted ? MessageHeader::Kind::piece : MessageHeader::Kind::whole);
  header.bytes = far.piece_bytes =
      granted ? std::min(kDistantPiece, message.bytes - message.moved) : message.bytes;
  far.sending = &message;
  far.frames.outgoing.add({message.data + message.moved, header.bytes});
  far.frames.outgoing.push(header);
}

}  // namespace tutti::core
