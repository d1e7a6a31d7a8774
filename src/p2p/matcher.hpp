// Tagged messages between two ranks. Any thread may use it.
//
// A short message travels whole. A longer one is offered, and its pieces follow once the receiver has
// matched and granted it, so an unmatched message never holds up another.
#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "control/network.hpp"
#include "kernels/kernels.hpp"
#include "net/framed_link.hpp"
#include "p2p/match_list.hpp"
#include "p2p/message.hpp"

namespace tutti::core {

class Matcher {
 public:
  explicit Matcher(const RankResources& resources);

  // Fixes the place of `message` among those with its peer and tag. It stays in use until done or withdrawn.
  void enlist(Message& message) noexcept;
  // False while an earlier message that it could overtake has not been posted.
  bool post(Message& message);
  // Moves all messages that share its peer, and brings `seen` up to date. Returns whether that has changed.
  // The next change sets off the recall of `look`, which may be null.
  bool pump(Message& message, Envelope& seen, const Look* look);
  // For a matched message with staging. The first raises its limit, and the second is for a receive.
  void extend(Message& message, std::byte* ring, std::size_t limit);
  void take_from_outbox(Message& receive);
  bool has_posted_receive(int tag, int sender);
  void withdraw(Message& message);
  // A copy of some send that is not done.
  std::optional<Envelope> unfinished_send();

  Futex& futex() const { return segment_.rank_state(rank_).messages; }

  // The rest take a rank or TUTTI_ANY_SOURCE.
  bool uses_network(int peer) const {
    return peer == TUTTI_ANY_SOURCE ? resources_.topology.networked()
                                    : !resources_.topology.near(rank_, peer);
  }
  void watch(int peer, std::vector<pollfd>& watched);
  // Looks at the link to a remote rank while no thread uses it.
  template <class Visit>
  auto visit_link(int peer, Visit visit) {
    const std::lock_guard lock(mutex_);
    return visit(remote_of(peer).frames.link());
  }

 private:
  struct Remote {
    explicit Remote(Link& link) : frames(link) {}

    FramedLink<MessageHeader> frames;
    // Whose contents are being written.
    Message* sending = nullptr;
    std::size_t piece_bytes = 0;
    // Holds a whole message until all of it has come.
    std::vector<std::byte> contents;
    // A failed call has withdrawn a message that was under way.
    bool abandoned = false;
  };
  struct Peer {
    std::uint64_t written = 0;
    std::uint64_t known_consumed = 0;
    std::uint64_t read = 0;
    // Messages with a header to write.
    MessageQueue ready;
    std::unique_ptr<Remote> remote;
  };
  // A message that came before its receive.
  struct Arrival {
    int sender;
    MessageHeader header;
    // The contents, unless they lie in shared memory.
    std::vector<std::byte> copy;
  };
  // A range of this rank's chunks.
  struct ChunkRing {
    int first;
    int count;
    int next = 0;
  };

  void move_all_with(const Message& message);
  bool may_overtake(const Message& message);
  void delist(Message& message);
  void await_header(Message& message);
  MatchList<Message*>& unposted(const Message& message) {
    return message.outgoing ? unposted_sends_ : unposted_receives_;
  }
  MatchList<Message*>& waiting(bool outgoing) { return outgoing ? offered_ : granted_; }
  void read_headers(int peer);
  void handle(int peer, const MessageHeader& header, const std::byte* contents);
  // Null if its call has failed and withdrawn it.
  Message* find_waiting(int peer, const MessageHeader& header);
  void note_grant(Message& send, const MessageHeader& grant);
  void resume(Message& message);
  void note_piece(Message& receive, std::size_t bytes);
  void match(Message& receive, int sender, const MessageHeader& header, const std::byte* contents);
  const std::byte* contents_of(int sender, const MessageHeader& header) const;
  void free_chunk(int sender, const MessageHeader& header) const;

  void write_headers(int peer);
  void note_written(Message& message, MessageHeader::Kind kind);
  bool next_header(Message& message, MessageHeader& header);
  bool load_chunk(ChunkRing& ring, Message& message, MessageHeader& header);
  void deliver_to_self();

  Remote& remote_of(int peer);
  void read_frames(int peer, const Message& wanted);
  void write_frames(int peer);
  void queue_frame(int peer, Message& message);

  const RankResources& resources_;
  const Segment& segment_;
  int rank_;
  CopyKernel copy_;
  std::mutex mutex_;
  std::vector<Peer> peers_;
  // Enlisting must not allocate, so messages move on from here to the next two only if one is posted out of
  // turn.
  MessageQueue enlisted_;
  // These are labelled by tag.
  MatchList<Message*> unposted_sends_;
  MatchList<Message*> unposted_receives_;
  MatchList<Message*> receives_;
  MatchList<Arrival> arrivals_;
  // These await a header, and are labelled by serial.
  MatchList<Message*> offered_;
  MatchList<Message*> granted_;
  std::uint64_t last_order_ = 0;
  std::uint64_t last_serial_ = 0;
  // Unmatched messages hold their chunks, so granted ones need chunks of their own.
  ChunkRing whole_chunks_{0, kChunks / 4};
  ChunkRing piece_chunks_{kChunks / 4, kChunks - kChunks / 4};
};

}  // namespace tutti::core
