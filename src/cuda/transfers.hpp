// The ways in which the contents of a message leave or reach the program's buffer on the device.
#pragma once

#include "cuda/feed.hpp"
#include "cuda/message_memory.hpp"
#include "p2p/message_call.hpp"

namespace tutti::core::cuda {

class Transfer {
 public:
  struct End {
    Feed& feed;
    MessageMemory& memory;
    std::byte* buffer;
    std::size_t bytes;
    bool outgoing;
  };

  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  virtual ~Transfer() = default;

  // It is done once it holds no memory any more.
  virtual Progress advance() = 0;
  bool has_written_all() const { return written_ == stages_; }
  bool waits_for_stream() const { return !marks_.empty(); }

 protected:
  Transfer(const End& end, std::size_t stage_bytes)
      : end_(end), stage_bytes_(stage_bytes), stages_(divide_up(end.bytes, stage_bytes)) {}

  std::size_t offset_of(std::size_t stage) const { return std::min(stage * stage_bytes_, end_.bytes); }
  std::size_t bytes_of(std::size_t stage) const { return offset_of(stage + 1) - offset_of(stage); }
  // Has the stream copy the next stage between the buffer and `slot`.
  void write_stage(std::byte* slot);
  // Counts the next stage as run if the stream has passed it.
  bool retire_stage();

  const End end_;
  const std::size_t stage_bytes_;
  const std::size_t stages_;
  std::size_t written_ = 0;
  std::size_t run_ = 0;

 private:
  std::deque<std::uint64_t> marks_;
};

// To or from ordinary memory, for a message that travels whole.
std::unique_ptr<Transfer> transfer_whole(const Transfer::End& end, std::byte* contents);
// Through a ring of pinned memory, which the host's transport fills or empties. `call` is matched.
std::unique_ptr<Transfer> transfer_through_ring(const Transfer::End& end, MessageCall& call);
// From device to device, through the outbox of the sender, whose record this is.
std::unique_ptr<Transfer> transfer_through_outbox(const Transfer::End& end, DeviceRecord& sender,
                                                  std::byte* outbox, std::uint64_t serial);

}  // namespace tutti::core::cuda
