// A send or a receive, as the matcher keeps it.
#pragma once

#include <utility>
#include <vector>

#include "control/network.hpp"
#include "plan/signature.hpp"
#include "progress/look.hpp"

namespace tutti::core {

class MessageQueue;

// What a call sees of its message.
struct Envelope {
  enum class State : std::uint8_t { unmatched, matched, done };

  PeerCall call() const {
    return {bytes / element_size(type), outgoing ? PeerCall::Kind::send : PeerCall::Kind::recv, tag,
            static_cast<std::int16_t>(peer), static_cast<std::uint16_t>(type)};
  }
  std::string describe(const Vocabulary& words) const { return call().describe(words); }

  std::size_t bytes = 0;
  std::size_t moved = 0;
  tutti_type type = TUTTI_U8;
  // A receive from any source gets its sender here.
  int peer = 0;
  int tag = 0;
  bool outgoing = false;
  State state = State::unmatched;
};

// For a message whose buffer the host cannot reach. Once it is matched, its call moves the contents through a
// ring, stage by stage, or else without the matcher, through the sender's outbox.
struct MessageStaging {
  // Of a receive whose message came whole.
  std::vector<std::byte> whole;
  // The sender has one, and the receiver takes the contents from there. The message is then done.
  bool has_outbox = false;
  bool uses_outbox = false;
  std::uint64_t serial = 0;
};

struct Message : Envelope {
  // Where either end has a ring, no piece crosses the border between two stages.
  static constexpr std::size_t kStageBytes = 512 * kKiB;
  static constexpr std::size_t kRingBytes = 2 * kStageBytes;

  Message(const Envelope& envelope, std::byte* buffer) : Envelope(envelope), data(buffer) {}

  // Call it with every change that its own call must see.
  void note_change() {
    if (recall.list != nullptr) [[unlikely]]
      std::exchange(recall, {})();
  }
  void enter(State new_state) {
    state = new_state;
    note_change();
  }
  void fill_header(MessageHeader& header, MessageHeader::Kind kind) const;
  std::byte* next_byte() const { return data + (staging != nullptr ? moved % kRingBytes : moved); }
  // It is 0 while either end has to catch up.
  std::size_t next_piece(std::size_t longest) const {
    if (is_in_stages) longest = std::min(longest, kStageBytes - moved % kStageBytes);
    return std::min(longest, std::min(limit, granted) - moved);
  }

  std::byte* data;
  MessageStaging* staging = nullptr;
  // So many bytes are there to be sent, or have room to be received.
  std::size_t limit = bytes;
  // The receiver's limit, as the sender knows it.
  std::size_t granted = bytes;
  bool is_in_stages = false;
  bool awaits_headers = false;
  std::uint64_t serial = 0;
  // Its place among all that its rank has enlisted.
  std::uint64_t order = 0;
  // For when the progress of another call moves it.
  Recall recall{};

  MessageQueue* queue = nullptr;
  Message* previous = nullptr;
  Message* next = nullptr;
};

// Links the messages themselves, so it never allocates. A message is in one queue at most.
class MessageQueue {
 public:
  bool empty() const { return first_ == nullptr; }
  Message* front() const { return first_; }
  void push_front(Message& message) { insert(message, nullptr, first_); }
  void push_back(Message& message) { insert(message, last_, nullptr); }
  void pop_front() { erase(*first_); }
  void erase(Message& message) {
    (message.previous != nullptr ? message.previous->next : first_) = message.next;
    (message.next != nullptr ? message.next->previous : last_) = message.previous;
    message.queue = nullptr;
  }
  const Message* first_send() const {
    const Message* message = first_;
    while (message != nullptr && !message->outgoing) message = message->next;
    return message;
  }

 private:
  void insert(Message& message, Message* previous, Message* next) {
    message.queue = this;
    message.previous = previous;
    message.next = next;
    (previous != nullptr ? previous->next : first_) = &message;
    (next != nullptr ? next->previous : last_) = &message;
  }

  Message* first_ = nullptr;
  Message* last_ = nullptr;
};

}  // namespace tutti::core
