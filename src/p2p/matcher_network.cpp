// The matcher's traffic with ranks that it shares no memory with.
#include "p2p/matcher.hpp"

namespace tutti::core {
namespace {

// Between two pieces, other messages to the peer have their turn.
constexpr std::size_t kRemotePiece = kMiB;

}  // namespace

Matcher::Remote& Matcher::remote_of(int peer) {
  std::unique_ptr<Remote>& link = peers_[peer].remote;
  if (!link) link = std::make_unique<Remote>(resources_.network->transport().link(peer, Lane::messages));
  return *link;
}

void Matcher::watch(int peer, std::vector<pollfd>& watched) {
  const std::lock_guard lock(mutex_);
  for (const Peer& other : peer == TUTTI_ANY_SOURCE ? std::span(peers_) : std::span(peers_).subspan(peer, 1))
    if (other.remote) other.remote->frames.watch(watched);
}

// Whatever is left unread stays in the link, which is what holds back a sender that runs ahead.
void Matcher::read_frames(int peer, const Message& wanted) {
  Remote& link = remote_of(peer);
  while (wanted.state != Message::State::done) {
    const MessageHeader* const header = link.frames.read_header();
    if (header == nullptr) return;
    if (header->kind > MessageHeader::Kind::piece || header->chunk != MessageHeader::kNoChunk ||
        !is_known(static_cast<tutti_type>(header->type)))
      fail(TUTTI_INTERNAL_ERROR, "rank {} sent a message that makes no sense", peer);
    if (header->kind == MessageHeader::Kind::piece) {
      Message* const receive = find_waiting(peer, *header);
      if (receive == nullptr) return;
      if (header->bytes > receive->next_piece(kRemotePiece))
        fail(TUTTI_INTERNAL_ERROR, "rank {} sent more than it was granted", peer);
      if (link.frames.read_body({receive->next_byte(), header->bytes})) note_piece(*receive, header->bytes);
      return;
    }
    const std::size_t bytes = header->kind == MessageHeader::Kind::whole ? header->bytes : 0;
    if (bytes > segment_.chunk_bytes())
      fail(TUTTI_INTERNAL_ERROR, "rank {} sent a long message without offering it", peer);
    link.contents.resize(std::max(link.contents.size(), bytes));
    if (!link.frames.read_body(std::span(link.contents).first(bytes))) return;
    handle(peer, *header, link.contents.data());
  }
}

void Matcher::write_frames(int peer) {
  Remote& link = remote_of(peer);
  MessageQueue& ready = peers_[peer].ready;
  while (!link.abandoned && (!link.frames.outgoing.empty() || !ready.empty())) {
    if (link.frames.outgoing.empty()) {
      queue_frame(peer, *ready.front());
      ready.pop_front();
    }
    if (!link.frames.flush()) return;
    Message* const message = std::exchange(link.sending, nullptr);
    if (message == nullptr) continue;
    message->moved += link.piece_bytes;
    message->note_change();
    if (message->moved < message->bytes) return resume(*message);
    message->enter(Message::State::done);
  }
}

void Matcher::queue_frame(int peer, Message& message) {
  Remote& link = remote_of(peer);
  const bool granted = message.state == Message::State::matched;
  MessageHeader header{};
  if (!message.outgoing || (!granted && message.bytes > segment_.chunk_bytes())) {
    message.fill_header(header, message.outgoing ? MessageHeader::Kind::offer : MessageHeader::Kind::grant);
    await_header(message);
    return link.frames.outgoing.push(header);
  }
  message.fill_header(header, granted ? MessageHeader::Kind::piece : MessageHeader::Kind::whole);
  header.bytes = link.piece_bytes = granted ? message.next_piece(kRemotePiece) : message.bytes;
  link.sending = &message;
  link.frames.outgoing.add({message.next_byte(), header.bytes});
  link.frames.outgoing.push(header);
}

}  // namespace tutti::core
