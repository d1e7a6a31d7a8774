#include "p2p/matcher.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t kSlots = std::tuple_size_v<decltype(Channel::slots)>;

MatchKey key_by_serial(const Message& message) {
  return {static_cast<std::int64_t>(message.serial), message.peer, message.order};
}

// A recall ends the links to all peers, so the communicator must not go on to look sound.
void report_broken_links(const RankResources& resources) noexcept try {
  const Membership& membership = *resources.membership;
  if (membership.inherited() || membership.is_gone(membership.rank())) return;
  membership.publish_failure({TUTTI_PEER_LOST, "it gave up a message in the middle of its transfer"});
  resources.network->propagate();
} catch (...) {
  // The next call that uses a link still finds its fault.
  return;
}

}  // namespace

void Message::fill_header(MessageHeader& header, MessageHeader::Kind kind) const {
  header.kind = kind;
  header.chunk = MessageHeader::kNoChunk;
  header.type = static_cast<std::uint16_t>(type);
  header.tag = tag;
  header.serial = serial;
  header.bytes = kind == MessageHeader::Kind::grant ? limit : bytes;
  using enum MessageHeader::Way;
  const auto way = staging == nullptr                                        ? buffer
                   : (outgoing ? staging->has_outbox : staging->uses_outbox) ? outbox
                                                                             : ring;
  header.payload.front() = static_cast<std::byte>(way);
}

Matcher::Matcher(const RankResources& resources)
    : resources_(resources),
      segment_(resources.membership->segment()),
      rank_(resources.membership->rank()),
      copy_(best_kernels().copy),
      peers_(segment_.ranks()) {}

void Matcher::enlist(Message& message) noexcept {
  const std::lock_guard lock(mutex_);
  message.order = ++last_order_;
  enlisted_.push_back(message);
}

[[gnu::noinline]] bool Matcher::may_overtake(const Message& message) {
  for (; !enlisted_.empty(); enlisted_.pop_front()) {
    Message* const first = enlisted_.front();
    unposted(*first).add({first->tag, first->peer, first->order}, first);
  }
  return *unposted(message).find(message.tag, message.peer) != &message;
}

[[gnu::always_inline]] inline void Matcher::delist(Message& message) {
  if (message.queue == &enlisted_) [[likely]]
    enlisted_.erase(message);
  else if (!unposted(message).erase({message.tag, message.peer, message.order}))
    return;
  if (!enlisted_.empty() || !unposted(message).empty()) futex().notify();
}

bool Matcher::post(Message& message) {
  const std::lock_guard lock(mutex_);
  const bool is_next = enlisted_.front() == &message && unposted(message).empty();
  if (!is_next && may_overtake(message)) return false;
  delist(message);
  if (message.outgoing) {
    message.serial = ++last_serial_;
    peers_[message.peer].ready.push_back(message);
    return true;
  }
  const auto receive = [&](const Arrival& arrival) {
    match(message, arrival.sender, arrival.header,
          !arrival.copy.empty() ? arrival.copy.data() : contents_of(arrival.sender, arrival.header));
  };
  if (!arrivals_.take(message.tag, message.peer, receive))
    receives_.add({message.tag, message.peer, message.order}, &message);
  return true;
}

bool Matcher::pump(Message& message, Envelope& seen, const Look* look) {
  const std::lock_guard lock(mutex_);
  // Its own call sees what changes now. Without a look, as in an inspection, the earlier recall stays in
  // force.
  if (look != nullptr) message.recall = {};
  if (message.state != Message::State::done) move_all_with(message);
  if (look != nullptr) message.recall = look->recall;
  if (seen.state == message.state && seen.moved == message.moved) return false;
  seen.state = message.state;
  seen.moved = message.moved;
  seen.peer = message.peer;
  return true;
}

inline void Matcher::move_all_with(const Message& message) {
  const bool from_anyone = message.peer == TUTTI_ANY_SOURCE;
  const int last = from_anyone ? segment_.ranks() - 1 : message.peer;
  for (int peer = from_anyone ? 0 : last; peer <= last; ++peer) {
    if (peer == rank_) {
      deliver_to_self();
    } else if (uses_network(peer)) {
      write_frames(peer);
      read_frames(peer, message);
      write_frames(peer);
    } else {
      read_headers(peer);
      write_headers(peer);
    }
  }
}

void Matcher::extend(Message& message, std::byte* ring, std::size_t limit) {
  const std::lock_guard lock(mutex_);
  message.data = ring;
  message.limit = limit;
  resume(message);
}

void Matcher::take_from_outbox(Message& receive) {
  const std::lock_guard lock(mutex_);
  receive.staging->uses_outbox = true;
  resume(receive);
}

bool Matcher::has_posted_receive(int tag, int sender) {
  const std::lock_guard lock(mutex_);
  return receives_.find(tag, sender) != nullptr;
}

// Lines up a matched message that has a grant or a piece to write.
void Matcher::resume(Message& message) {
  Peer& peer = peers_[message.peer];
  if (message.queue != nullptr || (peer.remote && peer.remote->sending == &message)) return;
  // A grant goes ahead of this rank's own pieces, so that both directions flow at once.
  if (!message.outgoing) return peer.ready.push_front(message);
  if (message.next_piece(1) != 0) peer.ready.push_back(message);
}

void Matcher::withdraw(Message& message) {
  std::unique_lock lock(mutex_);
  delist(message);
  if (message.queue != nullptr) message.queue->erase(message);
  receives_.erase({message.tag, message.peer, message.order});
  if (message.peer == TUTTI_ANY_SOURCE) return;
  waiting(message.outgoing).erase(key_by_serial(message));
  Remote* const link = peers_[message.peer].remote.get();
  if (link == nullptr) return;
  if (link->sending == &message) link->abandoned = true;
  if (message.state != Message::State::matched ||
      !link->frames.link().is_using_memory(message.outgoing ? POLLOUT : POLLIN))
    return;
  // A receive may fail while its communicator does not.
  resources_.network->transport().recall_memory();
  lock.unlock();
  report_broken_links(resources_);
}

std::optional<Envelope> Matcher::unfinished_send() {
  const std::lock_guard lock(mutex_);
  if (const Message* send = enlisted_.first_send()) return *send;
  for (const auto* sends : {&unposted_sends_, &offered_})
    if (!sends->empty()) return *sends->any();
  for (const Peer& peer : peers_) {
    if (const Message* send = peer.ready.first_send()) return *send;
    if (peer.remote && peer.remote->sending != nullptr && !peer.remote->abandoned)
      return *peer.remote->sending;
  }
  return std::nullopt;
}

void Matcher::read_headers(int peer) {
  Channel& channel = segment_.channel(peer, rank_);
  std::uint64_t& read = peers_[peer].read;
  // Bounded, so that one busy peer cannot starve the others.
  for (const std::uint64_t limit = read + kSlots; read < limit;) {
    const HeaderSlot& slot = channel.slots[read % kSlots];
    if (slot.number.load(std::memory_order_acquire) != read + 1) return;
    ++read;
    handle(peer, slot.header, contents_of(peer, slot.header));
    channel.consumed.store(read, std::memory_order_release);
    segment_.rank_state(peer).messages.notify();
  }
}

void Matcher::handle(int peer, const MessageHeader& header, const std::byte* contents) {
  if (header.kind == MessageHeader::Kind::whole || header.kind == MessageHeader::Kind::offer) {
    if (receives_.take(header.tag, peer, [&](Message* receive) { match(*receive, peer, header, contents); }))
      return;
    const bool needs_copy =
        header.kind == MessageHeader::Kind::whole && (peer == rank_ || uses_network(peer));
    arrivals_.add({header.tag, peer, ++last_order_},
                  {peer, header, {contents, contents + (needs_copy ? header.bytes : 0)}});
    return;
  }

  Message* const message = find_waiting(peer, header);
  if (message == nullptr) return;
  if (header.kind == MessageHeader::Kind::grant) return note_grant(*message, header);
  copy_(message->next_byte(), contents, header.bytes);
  free_chunk(peer, header);
  note_piece(*message, header.bytes);
}

void Matcher::note_grant(Message& send, const MessageHeader& grant) {
  const bool uses_outbox = send.staging != nullptr && grant.way() == MessageHeader::Way::outbox;
  send.granted = std::min(grant.bytes, send.bytes);
  if (uses_outbox || send.granted == send.bytes) offered_.erase(key_by_serial(send));
  if (uses_outbox) {
    send.staging->uses_outbox = true;
    send.staging->serial = send.serial;
    return send.enter(Message::State::done);
  }
  send.is_in_stages = send.staging != nullptr || grant.way() == MessageHeader::Way::ring;
  send.enter(Message::State::matched);
  resume(send);
}

void Matcher::await_header(Message& message) {
  if (!std::exchange(message.awaits_headers, true))
    waiting(message.outgoing).add(key_by_serial(message), &message);
}

Message* Matcher::find_waiting(int peer, const MessageHeader& header) {
  Message* const* const found =
      waiting(header.kind == MessageHeader::Kind::grant).find(static_cast<std::int64_t>(header.serial), peer);
  return found != nullptr ? *found : nullptr;
}

void Matcher::note_piece(Message& receive, std::size_t bytes) {
  receive.moved += bytes;
  if (receive.moved < receive.bytes) return receive.note_change();
  receive.enter(Message::State::done);
  granted_.erase(key_by_serial(receive));
}

void Matcher::match(Message& receive, int sender, const MessageHeader& header, const std::byte* contents) {
  if (header.bytes != receive.bytes || (header.type != receive.type && header.bytes != 0)) {
    const Envelope sent{.bytes = header.bytes,
                        .type = static_cast<tutti_type>(header.type),
                        .peer = rank_,
                        .tag = header.tag,
                        .outgoing = true};
    fail(TUTTI_MISMATCH, "a message differs in {} from its receive: rank {} called {}, but rank {} called {}",
         header.bytes != receive.bytes ? "size" : "type", sender, sent.describe(segment_.words()), rank_,
         receive.describe(segment_.words()));
  }
  receive.peer = sender;
  if (header.kind == MessageHeader::Kind::offer) {
    receive.serial = header.serial;
    receive.enter(Message::State::matched);
    if (receive.staging == nullptr) return resume(receive);
    receive.staging->has_outbox = header.way() == MessageHeader::Way::outbox;
    receive.staging->serial = header.serial;
    return;
  }
  if (receive.staging != nullptr)
    receive.staging->whole.assign(contents, contents + receive.bytes);
  else if (receive.bytes != 0 && receive.data != contents)
    copy_(receive.data, contents, receive.bytes);
  free_chunk(sender, header);
  receive.enter(Message::State::done);
}

const std::byte* Matcher::contents_of(int sender, const MessageHeader& header) const {
  return header.chunk == MessageHeader::kNoChunk ? header.payload.data()
                                                 : segment_.chunk(sender, header.chunk);
}

void Matcher::free_chunk(int sender, const MessageHeader& header) const {
  if (header.chunk != MessageHeader::kNoChunk)
    segment_.region(sender).chunks[header.chunk].busy.store(false, std::memory_order_release);
}

void Matcher::write_headers(int peer) {
  Peer& link = peers_[peer];
  Channel& channel = segment_.channel(rank_, peer);
  while (!link.ready.empty()) {
    if (link.written - link.known_consumed == kSlots)
      link.known_consumed = channel.consumed.load(std::memory_order_acquire);
    Message& message = *link.ready.front();
    HeaderSlot& slot = channel.slots[link.written % kSlots];
    if (link.written - link.known_consumed == kSlots || !next_header(message, slot.header)) return;
    const MessageHeader::Kind kind = slot.header.kind;
    slot.number.store(++link.written, std::memory_order_release);
    segment_.rank_state(peer).messages.notify();
    note_written(message, kind);
  }
}

// The message is the first that is ready for its peer, and stays so while it has more to write.
inline void Matcher::note_written(Message& message, MessageHeader::Kind kind) {
  const bool is_contents = kind == MessageHeader::Kind::whole || kind == MessageHeader::Kind::piece;
  if (is_contents ? message.moved == message.bytes
                  : !message.outgoing && message.staging != nullptr && message.staging->uses_outbox) {
    message.enter(Message::State::done);
  } else if (!is_contents) {
    await_header(message);
  } else {
    message.note_change();
    if (message.next_piece(1) != 0) return;
  }
  peers_[message.peer].ready.pop_front();
}

// Writes the message's next header, unless that needs a chunk and none is free.
bool Matcher::next_header(Message& message, MessageHeader& header) {
  if (!message.outgoing) {
    message.fill_header(header, MessageHeader::Kind::grant);
    return true;
  }
  if (message.state == Message::State::matched) {
    message.fill_header(header, MessageHeader::Kind::piece);
    return load_chunk(piece_chunks_, message, header);
  }
  message.fill_header(header, MessageHeader::Kind::whole);
  if (message.bytes <= header.payload.size()) {
    std::copy_n(message.data, message.bytes, header.payload.data());
    message.moved = message.bytes;
  } else if (message.bytes > segment_.chunk_bytes() || !load_chunk(whole_chunks_, message, header)) {
    header.kind = MessageHeader::Kind::offer;
  }
  return true;
}

bool Matcher::load_chunk(ChunkRing& ring, Message& message, MessageHeader& header) {
  for (int tried = 0; tried < ring.count; ++tried) {
    const int index = ring.first + ring.next;
    ring.next = (ring.next + 1) % ring.count;
    std::atomic<bool>& busy = segment_.region(rank_).chunks[index].busy;
    if (busy.load(std::memory_order_acquire)) continue;
    busy.store(true, std::memory_order_relaxed);
    header.chunk = static_cast<std::int8_t>(index);
    header.bytes = message.next_piece(segment_.chunk_bytes());
    copy_(segment_.chunk(rank_, index), message.next_byte(), header.bytes);
    message.moved += header.bytes;
    return true;
  }
  return false;
}

// A send to oneself always completes: if no receive awaits it, it is kept as a copy. Only one with staging
// has to be offered.
void Matcher::deliver_to_self() {
  for (MessageQueue& ready = peers_[rank_].ready; !ready.empty(); futex().notify()) {
    Message& message = *ready.front();
    MessageHeader header{};
    if (message.outgoing && message.staging == nullptr) {
      message.fill_header(header, MessageHeader::Kind::whole);
      ready.pop_front();
      handle(rank_, header, message.data);
      message.enter(Message::State::done);
      continue;
    }
    if (!next_header(message, header)) return;
    note_written(message, header.kind);
    handle(rank_, header, contents_of(rank_, header));
  }
}

}  // namespace tutti::core
