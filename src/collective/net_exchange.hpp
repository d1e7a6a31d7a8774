// Carries the messages of a plan over links. Each begins with its call's digest and its length.
#pragma once

#include <array>
#include <vector>

#include "base/wait.hpp"
#include "control/network.hpp"

namespace tutti::core {

enum class Direction : std::uint8_t { out, in };

class NetExchange {
 public:
  // What pump() throws when a peer's message belongs to another call.
  struct Disagreement {
    int peer;
  };

  // Without a network it is never busy.
  NetExchange(Network* network, int ranks) : network_(network), flows_(network == nullptr ? 0 : ranks) {}

  void add(Direction direction, int peer, std::span<std::byte> block);
  // Starts a message with the blocks that were added since the last.
  void start(Direction direction, int peer, std::uint64_t digest);
  // Of this round.
  std::size_t completed(Direction direction, int peer) const {
    return flows_[peer][static_cast<std::size_t>(direction)].completed;
  }
  bool was_used() const { return !used_.empty(); }
  void end_round();

  bool is_busy() const { return !busy_.empty(); }
  // Returns whether any byte has moved.
  bool pump();
  void watch(std::vector<pollfd>& watched) const;

  template <class Visit>
  void visit_busy_links(Visit visit) const {
    for (const Flow* flow : busy_) visit(flow->peer, *flow->link);
  }

 private:
  struct Header {
    bool operator==(const Header&) const = default;

    std::uint64_t digest;
    std::uint64_t bytes;
  };
  struct Message {
    Header header;
    std::size_t end_of_blocks;
  };
  // The messages to or from one peer.
  struct Flow {
    Link* link = nullptr;
    int peer = 0;
    Direction direction = Direction::out;
    std::vector<iovec> blocks;
    std::vector<Message> messages;
    std::size_t added_bytes = 0;

    std::size_t completed = 0;
    // How far the next message has come. Its blocks shrink as they move.
    std::size_t header_bytes = 0;
    std::size_t block = 0;
    Header received{};
  };

  Flow& flow(Direction direction, int peer) { return flows_[peer][static_cast<std::size_t>(direction)]; }
  static bool pump(Flow& flow);
  static bool move_part(Flow& flow);

  // The kernel copies a message to the start of a page, and buffers often begin near the start of one. AMD's
  // string move is three times slower between addresses whose low bits almost agree, so long messages have a
  // longer header.
  static constexpr std::size_t kPaddedHeader = 256;

  Network* network_;
  // By direction.
  std::array<std::array<std::byte, kPaddedHeader - sizeof(Header)>, 2> padding_{};
  std::vector<std::array<Flow, 2>> flows_;
  std::vector<Flow*> used_;
  std::vector<Flow*> busy_;
};

}  // namespace tutti::core
