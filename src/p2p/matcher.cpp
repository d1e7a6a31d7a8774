#include "p2p/matcher.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t kEnvelopes = std::tuple_size_v<decltype(Channel::envelopes)>;

bool accepts(const Message& receive, int sender, int tag) {
  return receive.tag == tag && (receive.peer == sender || receive.peer == TUTTI_ANY_SOURCE);
}

bool compete(const Message& a, const Message& b) {
  return a.outgoing == b.outgoing && (accepts(a, b.peer, b.tag) || accepts(b, a.peer, a.tag));
}

}  // namespace

void Message::address(Letter& letter, Letter::Kind kind) const {
  letter.kind = kind;
  letter.chunk = Letter::kNoChunk;
  letter.type = static_cast<std::uint16_t>(type);
  letter.tag = tag;
  letter.serial = serial;
  letter.bytes = bytes;
}

Mailbox::Mailbox(const Seat& seat)
    : seat_(seat),
      segment_(seat.membership->segment()),
      rank_(seat.membership->rank()),
      copy_(best_kernels().copy),
      peers_(segment_.ranks()) {}

void Mailbox::enlist(Message& message) noexcept {
  const std::lock_guard lock(mutex_);
  *std::exchange(end_of_enlisted_, &message.next_enlisted) = &message;
}

void Mailbox::strike_off(const Message& message) {
  Message** link = &first_enlisted_;
  while (*link != nullptr && *link != &message) link = &(*link)->next_enlisted;
  if (*link == nullptr) return;
  *link = message.next_enlisted;
  if (*link == nullptr) end_of_enlisted_ = link;
  if (first_enlisted_ != nullptr) bell().ring();
}

bool Mailbox::post(Message& message) {
  const std::lock_guard lock(mutex_);
  for (const Message* earlier = first_enlisted_; earlier != &message; earlier = earlier->next_enlisted)
    if (compete(*earlier, message)) return false;
  strike_off(message);
  if (message.outgoing) {
    message.serial = ++last_serial_;
    peers_[message.peer].ready.push_back(&message);
    return true;
  }
  const auto arrival = std::ranges::find_if(
      arrivals_, [&](const Arrival& early) { return accepts(message, early.sender, early.letter.tag); });
  if (arrival == arrivals_.end()) {
    receives_.push_back(&message);
    return true;
  }
  match(message, arrival->sender, arrival->letter,
        !arrival->copy.empty() ? arrival->copy.data() : contents_of(arrival->sender, arrival->letter));
  arrivals_.erase(arrival);
  return true;
}

Message Mailbox::pump(const Message& message) {
  const std::lock_guard lock(mutex_);
  if (message.state == Message::State::done) return message;
  const bool from_anyone = message.peer == TUTTI_ANY_SOURCE;
  const int last = from_anyone ? segment_.ranks() - 1 : message.peer;
  for (int peer = from_anyone ? 0 : last; peer <= last; ++peer) {
    if (peer == rank_) {
      deliver_to_self();
    } else if (uses_network(peer)) {
      write_distant_letters(peer);
      read_distant_letters(peer, message);
      write_distant_letters(peer);
    } else {
      read_letters(peer);
      write_letters(peer);
    }
  }
  return message;
}

void Mailbox::withdraw(Message& message) {
  const std::lock_guard lock(mutex_);
  strike_off(message);
  std::erase(receives_, &message);
  if (message.peer == TUTTI_ANY_SOURCE) return;
  std::erase(peers_[message.peer].ready, &message);
  std::erase(peers_[message.peer].waiting, &message);
  if (Distant* const far = peers_[message.peer].distant.get(); far != nullptr && far->sending == &message)
    far->torn = true;
}

std::optional<Message> Mailbox::unfinished_send() {
  const std::lock_guard lock(mutex_);
  for (const Message* message = first_enlisted_; message != nullptr; message = message->next_enlisted)
    if (message->outgoing) return *message;
  for (const Peer& peer : peers_) {
    for (const auto* list : {&peer.ready, &peer.waiting})
      if (const auto send = std::ranges::find_if(*list, &Message::outgoing); send != list->end())
        return **send;
    if (peer.distant && peer.distant->sending != nullptr && !peer.distant->torn)
      return *peer.distant->sending;
  }
  return std::nullopt;
}

void Mailbox::read_letters(int peer) {
  Channel& channel = segment_.channel(peer, rank_);
  std::uint64_t& read = peers_[peer].read;
  // Bounded, so that one busy peer cannot starve the others.
  for (const std::uint64_t limit = read + kEnvelopes; read < limit;) {
    const Envelope& envelope = channel.envelopes[read % kEnvelopes];
    if (envelope.number.load(std::memory_order_acquire) != read + 1) return;
    ++read;
    open(peer, envelope.letter, contents_of(peer, envelope.letter));
    channel.consumed.store(read, std::memory_order_release);
    segment_.board(peer).mail.ring();
  }
}

void Mailbox::open(int peer, const Letter& letter, const std::byte* contents) {
  if (letter.kind == Letter::Kind::whole || letter.kind == Letter::Kind::offer) {
    if (Message* receive = take_receive(peer, letter.tag)) return match(*receive, peer, letter, contents);
    const bool needs_copy = letter.kind == Letter::Kind::whole && (peer == rank_ || uses_network(peer));
    arrivals_.push_back({peer, letter, {contents, contents + (needs_copy ? letter.bytes : 0)}});
    return;
  }

  Message* const message = addressee(peer, letter);
  if (message == nullptr) return;
  if (letter.kind == Letter::Kind::grant) {
    message->state = Message::State::matched;
    peers_[peer].ready.push_back(message);
    std::erase(peers_[peer].waiting, message);
    return;
  }
  copy_(message->data + message->moved, contents, letter.bytes);
  free_chunk(peer, letter);
  note_piece(*message, letter.bytes);
}

Message* Mailbox::addressee(int peer, const Letter& letter) {
  for (Message* waiting : peers_[peer].waiting)
    if (waiting->outgoing == (letter.kind == Letter::Kind::grant) && waiting->serial == letter.serial)
      return waiting;
  return nullptr;
}

void Mailbox::note_piece(Message& receive, std::size_t bytes) {
  receive.moved += bytes;
  if (receive.moved < receive.bytes) return;
  receive.state = Message::State::done;
  std::erase(peers_[receive.peer].waiting, &receive);
}

Message* Mailbox::take_receive(int sender, int tag) {
  const auto entry =
      std::ranges::find_if(receives_, [&](const Message* receive) { return accepts(*receive, sender, tag); });
  if (entry == receives_.end()) return nullptr;
  Message* receive = *entry;
  receives_.erase(entry);
  return receive;
}

void Mailbox::match(Message& receive, int sender, const Letter& letter, const std::byte* contents) {
  if (letter.bytes != receive.bytes || (letter.type != receive.type && letter.bytes != 0)) {
    const Message sent{true, nullptr, letter.bytes, static_cast<tutti_type>(letter.type), rank_, letter.tag};
    fail(TUTTI_MISMATCH, "a message differs in {} from its receive: rank {} called {}, but rank {} called {}",
         letter.bytes != receive.bytes ? "size" : "type", sender, sent.describe(), rank_, receive.describe());
  }
  receive.peer = sender;
  if (letter.kind == Letter::Kind::offer) {
    receive.serial = letter.serial;
    receive.state = Message::State::matched;
    // Ahead of this rank's own pieces, so that both directions flow at once.
    peers_[sender].ready.insert(peers_[sender].ready.begin(), &receive);
    return;
  }
  if (receive.bytes != 0 && receive.data != contents) copy_(receive.data, contents, receive.bytes);
  free_chunk(sender, letter);
  receive.state = Message::State::done;
}

const std::byte* Mailbox::contents_of(int sender, const Letter& letter) const {
  return letter.chunk == Letter::kNoChunk ? letter.payload.data() : segment_.chunk(sender, letter.chunk);
}

void Mailbox::free_chunk(int sender, const Letter& letter) const {
  if (letter.chunk != Letter::kNoChunk)
    segment_.board(sender).chunks[letter.chunk].busy.store(false, std::memory_order_release);
}

void Mailbox::write_letters(int peer) {
  Peer& link = peers_[peer];
  Channel& channel = segment_.channel(rank_, peer);
  while (!link.ready.empty()) {
    if (link.written - link.known_consumed == kEnvelopes)
      link.known_consumed = channel.consumed.load(std::memory_order_acquire);
    Message& message = *link.ready.front();
    Envelope& envelope = channel.envelopes[link.written % kEnvelopes];
    if (link.written - link.known_consumed == kEnvelopes || !compose(message, envelope.letter)) return;
    const Letter::Kind kind = envelope.letter.kind;
    envelope.number.store(++link.written, std::memory_order_release);
    segment_.board(peer).mail.ring();

    if (kind == Letter::Kind::offer || kind == Letter::Kind::grant)
      link.waiting.push_back(&message);
    else if (message.moved == message.bytes)
      message.state = Message::State::done;
    else
      continue;
    link.ready.erase(link.ready.begin());
  }
}

// Writes the message's next letter, unless that needs a chunk and none is free.
bool Mailbox::compose(Message& message, Letter& letter) {
  if (!message.outgoing) {
    message.address(letter, Letter::Kind::grant);
    return true;
  }
  if (message.state == Message::State::matched) {
    message.address(letter, Letter::Kind::piece);
    return load_chunk(piece_chunks_, message, letter);
  }
  message.address(letter, Letter::Kind::whole);
  if (message.bytes <= letter.payload.size()) {
    std::copy_n(message.data, message.bytes, letter.payload.data());
    message.moved = message.bytes;
  } else if (message.bytes > segment_.chunk_bytes() || !load_chunk(whole_chunks_, message, letter)) {
    letter.kind = Letter::Kind::offer;
  }
  return true;
}

bool Mailbox::load_chunk(ChunkRing& ring, Message& message, Letter& letter) {
  for (int tried = 0; tried < ring.count; ++tried) {
    const int index = ring.first + ring.next;
    ring.next = (ring.next + 1) % ring.count;
    std::atomic<bool>& busy = segment_.board(rank_).chunks[index].busy;
    if (busy.load(std::memory_order_acquire)) continue;
    busy.store(true, std::memory_order_relaxed);
    letter.chunk = static_cast<std::int8_t>(index);
    letter.bytes = std::min(segment_.chunk_bytes(), message.bytes - message.moved);
    copy_(segment_.chunk(rank_, index), message.data + message.moved, letter.bytes);
    message.moved += letter.bytes;
    return true;
  }
  return false;
}

// A send to oneself always completes: if no receive awaits it, it is kept as a copy.
void Mailbox::deliver_to_self() {
  std::vector<Message*>& ready = peers_[rank_].ready;
  for (; !ready.empty(); ready.erase(ready.begin())) {
    Message& message = *ready.front();
    Letter letter{};
    message.address(letter, Letter::Kind::whole);
    open(rank_, letter, message.data);
    message.state = Message::State::done;
    bell().ring();
  }
}

}  // namespace tutti::core
