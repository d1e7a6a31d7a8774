// Chooses how the bytes of an outgoing stream travel. Short runs are sent, longer ones are written to the
// reader's area, and the longest are offered, and then written from the caller's memory to that of the
// reader's caller.
#pragma once

#include <optional>
#include <vector>

#include "net/ofi/frame_sender.hpp"
#include "net/ofi/landing_area.hpp"

namespace tutti::core::ofi {

class StreamWriter {
 public:
  StreamWriter(Multiplexer& multiplexer, FrameSender& sender) : multiplexer_(multiplexer), sender_(sender) {}

  // Returns how many bytes the provider has finished with. It may have begun with more.
  std::size_t write(Cursor in);
  bool has_lent_memory() const;

  void note_consumed(Position consumed);
  void accept_area(const RemoteMemory& area);
  void accept_grant(const Grant& grant);
  void finish_write(const Chunk& chunk);

 private:
  struct Offer {
    Position position;
    std::size_t bytes;
    Clock::time_point deadline;
    std::optional<RemoteMemory> answer{};
  };

  // A write from the caller's memory.
  struct Loan {
    // Null once it has completed.
    const Chunk* chunk;
    // How many bytes were taken before it.
    std::uint64_t begin;
    RegistrationCache::Lease lease{};
    std::optional<Notice> notice_to_send{};
  };

  std::size_t room_in_window() const { return kWindowBytes - (sender_.written() - peer_consumed_); }
  void take_from(Cursor& in);
  // These return whether to go on.
  bool take_next(Cursor& in);
  bool send_offer(Cursor& in, const Cursor::Block& block);
  bool settle_offer(Cursor& in);
  bool give_up_offer();
  bool write_to_area(Cursor& in, const Cursor::Block& block, std::size_t room);
  void end_loans();
  WriteTarget target_for(const RemoteMemory& place) const;

  Multiplexer& multiplexer_;
  FrameSender& sender_;
  Position peer_consumed_ = kStreamStart;

  // In bytes. The caller passes those between the two again.
  std::uint64_t reported_ = 0;
  std::uint64_t taken_ = 0;
  std::vector<Loan> loans_;

  // One at a time, so each block of a long transfer waits for a round trip.
  std::optional<Offer> offer_;
  // No block that begins before this byte is offered.
  std::uint64_t earliest_offer_ = 0;
  std::optional<RemoteArea> area_;
};

}  // namespace tutti::core::ofi
