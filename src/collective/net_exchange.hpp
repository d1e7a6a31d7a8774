// Carries the messages of a plan over links. Each begins with its call's digest and its length.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "control/network.hpp"
#include "net/framed_link.hpp"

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

  void add(Direction direction, int peer, std::span<std::byte> block) {
    flow(direction, peer).frames.add({block.data(), block.size()});
  }
  // Starts a message with the blocks that were added since the last.
  void start(Direction direction, int peer, std::uint64_t digest, bool omits_empty);
  // Of this round.
  std::size_t completed(Direction direction, int peer) const {
    const Flow& of = (*flows_[peer])[static_cast<std::size_t>(direction)];
    return of.frames.moved_frames() + (of.frames.empty() ? of.omitted : 0);
  }
  bool has_network() const { return network_ != nullptr; }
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
  // The messages to or from one peer.
  struct Flow {
    Link* link = nullptr;
    int peer = 0;
    Direction direction = Direction::out;
    bool is_used = false;
    // Empty messages of this round. They follow all others.
    std::size_t omitted = 0;
    // Short messages since the latest long one, or the latest in the other direction.
    int run = 0;
    // Of an incoming flow: bytes have come since it last hurried its sender.
    bool owes_acknowledgement = false;
    FrameQueue<Header> frames;
  };

  Flow& flow(Direction direction, int peer) {
    if (!flows_[peer]) flows_[peer] = std::make_unique<std::array<Flow, 2>>();
    return (*flows_[peer])[static_cast<std::size_t>(direction)];
  }

  void note_run(Flow& target, std::size_t bytes);
  static void end_run(Flow& flow);

  // The kernel copies a message to the start of a page, and buffers often begin near the start of one. AMD's
  // string move is three times slower between addresses whose low bits almost agree, so long messages have a
  // longer header.
  static constexpr std::size_t kPaddedHeader = 256;

  Network* network_;
  // By direction.
  std::array<std::array<std::byte, kPaddedHeader - sizeof(Header)>, 2> padding_{};
  // By peer, from its first message on.
  std::vector<std::unique_ptr<std::array<Flow, 2>>> flows_;
  std::vector<Flow*> used_;
  std::vector<Flow*> busy_;
};

}  // namespace tutti::core
