// An ordered stream each way, made of frames that may arrive in any order.
//
// A writer stays within a window of its reader, so a receiver can always make room for what arrives.
// Every frame reports how far the opposite stream has got; a receipt does so when no data goes that way.
#pragma once

#include <optional>
#include <string>

#include "net/link.hpp"
#include "net/ofi/stream_reader.hpp"
#include "net/ofi/stream_writer.hpp"

namespace tutti::core::ofi {

class OfiLink final : public Link {
 public:
  OfiLink(Multiplexer& multiplexer, int peer, Lane lane)
      : multiplexer_(multiplexer),
        incoming_(multiplexer.endpoint().idle_receives()),
        sender_(multiplexer, *this, peer, lane, incoming_) {}

  std::size_t write(std::span<const iovec> parts) override;
  std::size_t read(std::span<const iovec> parts) override;
  bool is_using_memory(short events) const override;
  bool drained() override;
  bool may_deliver() const override;
  // The completion queue's descriptor would lose wake-ups: any thread may take this link's completion
  // between fi_trywait and the sleep.
  void watch(std::vector<pollfd>& /*watched*/, short /*events*/) const override {}
  std::string fault() const override;

  // The multiplexer calls the rest, with its lock held.

  // Returns whether it keeps the chunk, which is null for a frame in an area.
  bool accept(const FrameHeader& header, std::span<const std::byte> payload, Chunk* chunk);
  void accept_block(Notice notice);
  void finish_send(const Chunk& chunk, int error);
  void spill() { incoming_.spill(); }
  bool has_lent_memory() const { return writer_.has_lent_memory() || reader_.has_lent_memory(); }
  // Both return whether nothing remains to be done.
  bool try_receipt();
  bool try_close();

 private:
  bool dispatch(const FrameHeader& header, std::span<const std::byte> payload, Chunk* chunk);
  void send_receipt_if_owed();

  Multiplexer& multiplexer_;
  ReorderBuffer incoming_;
  FrameSender sender_;
  StreamWriter writer_{multiplexer_, sender_};
  StreamReader reader_{multiplexer_, *this, sender_, incoming_};

  Position probed_ = kStreamStart;
  Position peer_arrived_ = kStreamStart;
  bool sent_close_ = false;
  // From a probe that has not been answered, and from a closing frame.
  std::optional<Position> awaited_;
  std::optional<Position> peer_end_;
};

}  // namespace tutti::core::ofi
