// An ordered stream each way, made of frames that may arrive in any order.
//
// A writer stays within a window of its reader, so a receiver can always make room for what arrives.
// Every frame reports how far the opposite stream has got; a receipt does so when no data goes that way.
#pragma once

#include <optional>
#include <string>

#include "net/link.hpp"
#include "net/ofi/cursor.hpp"
#include "net/ofi/multiplexer.hpp"
#include "net/ofi/reorder_buffer.hpp"

namespace tutti::core::ofi {

class OfiLink final : public Link {
 public:
  OfiLink(Multiplexer& multiplexer, int peer, Lane lane)
      : multiplexer_(multiplexer),
        peer_(peer),
        lane_(lane),
        incoming_(multiplexer.endpoint().idle_receives()) {}

  std::size_t write(std::span<const iovec> parts) override;
  std::size_t read(std::span<const iovec> parts) override;
  bool drained() override;
  bool may_deliver() const override;
  // The completion queue's descriptor would lose wake-ups: any thread may take this link's completion
  // between fi_trywait and the sleep.
  void watch(std::vector<pollfd>& /*watched*/, short /*events*/) const override {}
  std::string fault() const override;

  // The multiplexer calls the rest, with its lock held.

  // Returns whether it keeps the chunk.
  bool accept(const FrameHeader& header, Chunk& chunk, std::size_t payload_bytes);
  void finish_send(int error);
  void spill() { incoming_.spill(); }
  // Both return whether nothing remains to be done.
  bool try_receipt();
  bool try_close();

 private:
  bool can_send() const { return failure_.empty() && !peer_end_ && !multiplexer_.fault(); }
  bool has_address() const { return multiplexer_.address(peer_) != FI_ADDR_NOTAVAIL; }
  void look_up_address();
  void insert_address(const EndpointName& name);

  void write_frames(Cursor& in);
  // Takes `bytes` from `payload` if it succeeds.
  bool send(FrameKind kind, Cursor& payload, std::size_t bytes);
  bool send_header(FrameKind kind);
  ssize_t inject_frame(const FrameHeader& header, Cursor& payload, std::size_t bytes);
  ssize_t send_frame(const FrameHeader& header, Cursor& payload, std::size_t bytes);
  void note_failure(long error);
  void send_receipt_if_owed();

  Multiplexer& multiplexer_;
  const int peer_;
  std::optional<std::uint64_t> peer_key_;
  const Lane lane_;

  Position written_ = kStreamStart;
  Position probed_ = kStreamStart;
  Position peer_arrived_ = kStreamStart;
  Position peer_consumed_ = kStreamStart;
  int sends_in_flight_ = 0;
  bool has_sent_ = false;
  bool sent_close_ = false;

  ReorderBuffer incoming_;
  Position reported_consumed_ = kStreamStart;
  // From a probe that has not been answered, and from a closing frame.
  std::optional<Position> awaited_;
  std::optional<Position> peer_end_;

  std::string failure_;
};

}  // namespace tutti::core::ofi
