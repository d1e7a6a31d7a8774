// All the memory that the messages of one communicator use on their way, whatever their number and length.
#pragma once

#include "cuda/peer_memory.hpp"

namespace tutti::core::cuda {

// Equal parts of some pinned memory. Any thread may use it.
class SlotPool {
 public:
  SlotPool(Gpu& gpu, unsigned count, std::size_t slot_bytes)
      : slot_bytes_(slot_bytes), memory_(borrow_pinned(gpu, count * slot_bytes)), idle_((1U << count) - 1) {}

  std::size_t slot_bytes() const { return slot_bytes_; }
  // If all are taken, it returns null and lets the caller's operation stand in line.
  Memory take();

 private:
  std::size_t slot_bytes_;
  Memory memory_;
  std::atomic<unsigned> idle_;
};

class MessageMemory : public std::enable_shared_from_this<MessageMemory> {
 public:
  // It needs the GPU's Scope.
  MessageMemory(Gpu& gpu, const Communicator& comm);

  // Opens the outbox that a sender has offered, in the background. Returns true while that is worth waiting
  // for.
  bool is_opening(int sender, const Gpu& gpu);
  // Device memory through which long messages go to the GPUs of this host. Null unless `gpu` can reach it.
  std::byte* outbox_of(int rank, const Gpu& gpu) const {
    return &gpu == &gpu_ ? open_outboxes_[rank].load(std::memory_order_acquire) : nullptr;
  }
  std::size_t outbox_slot_bytes() const { return outbox_slot_bytes_; }

  // A message takes these only once its stream has come to it, and a ring only once it is matched. So each is
  // given back soon, and no order of calls can exhaust them for good.
  SlotPool short_slots;
  SlotPool rings_in;
  SlotPool rings_out;

 private:
  Gpu& gpu_;
  std::size_t outbox_slot_bytes_;
  std::shared_ptr<const Segment> segment_;
  std::optional<PeerMemory> outboxes_;
  std::vector<std::atomic<std::byte*>> open_outboxes_;
  std::mutex mutex_;
  // By sender, for those that were asked for.
  std::map<int, Clock::time_point> deadlines_;
};

}  // namespace tutti::core::cuda
