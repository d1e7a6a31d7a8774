#include "cuda/transfers.hpp"

#include <cstring>

namespace tutti::core::cuda {

void Transfer::write_stage(std::byte* slot) {
  std::byte* const own = end_.buffer + offset_of(written_);
  end_.feed.copy(end_.outgoing ? slot : own, end_.outgoing ? own : slot, bytes_of(written_));
  marks_.push_back(end_.feed.mark());
  ++written_;
  // The last page goes once the call has left the feed, and so may also end the kernel.
  if (!has_written_all()) end_.feed.flush();
}

bool Transfer::retire_stage() {
  if (marks_.empty() || !end_.feed.has_run(marks_.front())) return false;
  marks_.pop_front();
  ++run_;
  return true;
}

namespace {

class WholeTransfer final : public Transfer {
 public:
  WholeTransfer(const End& end, std::byte* contents)
      : Transfer(end, end.memory.short_slots.slot_bytes()), contents_(contents) {}

  Progress advance() override {
    if (retire_stage() && end_.outgoing)
      std::memcpy(contents_ + offset_of(run_ - 1), slot_.get(), bytes_of(run_ - 1));
    if (run_ == stages_) return Progress::done;
    if (!slot_) slot_ = end_.memory.short_slots.take();
    if (!slot_ || run_ != written_) return Progress::blocked;
    if (!end_.outgoing) std::memcpy(slot_.get(), contents_ + offset_of(written_), bytes_of(written_));
    write_stage(slot_.get());
    return Progress::advanced;
  }

 private:
  std::byte* contents_;
  Memory slot_;
};

class RingTransfer final : public Transfer {
 public:
  RingTransfer(const End& end, MessageCall& call) : Transfer(end, Message::kStageBytes), call_(call) {}

  Progress advance() override {
    if (!ring_) ring_ = (end_.outgoing ? end_.memory.rings_out : end_.memory.rings_in).take();
    if (!ring_) return Progress::blocked;
    keep_looking();
    bool has_moved = retire_stage();
    if (const std::size_t limit = offset_of(end_.outgoing ? run_ : run_ + kSlots);
        std::exchange(limit_, limit) != limit)
      call_.extend(ring_.get(), limit);
    if (!has_crossed_) {
      const Progress progress = call_.progress();
      has_crossed_ = progress == Progress::done;
      has_moved |= progress != Progress::blocked;
    }
    for (; !has_written_all() && is_slot_ready(); has_moved = true)
      write_stage(ring_.get() + written_ % kSlots * stage_bytes_);
    if (has_crossed_ && run_ == stages_) return Progress::done;
    return has_moved ? Progress::advanced : Progress::blocked;
  }

 private:
  static constexpr std::size_t kSlots = Message::kRingBytes / Message::kStageBytes;

  // The host has sent what was in it before, or has received all of the stage.
  bool is_slot_ready() const {
    const std::size_t moved = call_.seen().moved;
    if (!end_.outgoing) return moved >= offset_of(written_ + 1);
    return written_ < kSlots || moved >= offset_of(written_ - kSlots + 1);
  }

  MessageCall& call_;
  Memory ring_;
  std::size_t limit_ = 0;
  bool has_crossed_ = false;
};

// The sender claims a slot, has its stream fill it, and labels it. The receiver has its stream empty the slot
// with the label that it needs next, and frees it.
class OutboxTransfer final : public Transfer {
 public:
  OutboxTransfer(const End& end, DeviceRecord& sender, std::byte* outbox, std::uint64_t serial)
      : Transfer(end, end.memory.outbox_slot_bytes()),
        slots_(sender.outbox),
        outbox_(outbox),
        serial_(serial) {}

  Progress advance() override {
    const std::size_t before = written_ + run_ + taken_;
    while (retire_stage()) pass_on();
    if (end_.outgoing)
      taken_ = run_ - std::ranges::count_if(slots_, [this](const Slot& slot) { return is_own(slot); });
    if ((end_.outgoing ? taken_ : run_) == stages_) return Progress::done;
    for (Slot& slot : slots_) {
      if (has_written_all() || !(end_.outgoing ? claim(slot) : holds_next_stage(slot))) continue;
      in_use_.push_back(&slot);
      write_stage(outbox_ + (&slot - slots_.data()) * stage_bytes_);
    }
    if (end_.outgoing && written_ == 0) stand_in({slots_.data()});
    return written_ + run_ + taken_ != before ? Progress::advanced : Progress::blocked;
  }

 private:
  using Slot = DeviceRecord::OutboxSlot;
  static constexpr std::uint64_t kFree = 0;
  static constexpr std::uint64_t kClaimed = UINT64_MAX;

  bool is_own(const Slot& slot) const { return slot.serial.load(std::memory_order_acquire) == serial_; }
  // A slot that this rank is emptying holds an earlier stage, and no other can take the label away.
  bool holds_next_stage(const Slot& slot) const {
    return is_own(slot) && slot.stage.load(std::memory_order_relaxed) == written_;
  }
  // One slow receiver must not hold up the others.
  bool claim(Slot& slot) const {
    std::uint64_t free = kFree;
    return written_ - taken_ < slots_.size() / 2 && slot.serial.load(std::memory_order_relaxed) == kFree &&
           slot.serial.compare_exchange_strong(free, kClaimed, std::memory_order_acquire);
  }
  void pass_on() {
    Slot& slot = *in_use_.front();
    in_use_.pop_front();
    if (end_.outgoing) slot.stage.store(run_ - 1, std::memory_order_relaxed);
    slot.serial.store(end_.outgoing ? serial_ : kFree, std::memory_order_release);
  }

  std::span<Slot> slots_;
  std::byte* outbox_;
  std::uint64_t serial_;
  // By the stream, oldest first.
  std::deque<Slot*> in_use_;
  // The sender counts the stages that the receiver has finished with.
  std::size_t taken_ = 0;
};

}  // namespace

std::unique_ptr<Transfer> transfer_whole(const Transfer::End& end, std::byte* contents) {
  return std::make_unique<WholeTransfer>(end, contents);
}

std::unique_ptr<Transfer> transfer_through_ring(const Transfer::End& end, MessageCall& call) {
  return std::make_unique<RingTransfer>(end, call);
}

std::unique_ptr<Transfer> transfer_through_outbox(const Transfer::End& end, DeviceRecord& sender,
                                                  std::byte* outbox, std::uint64_t serial) {
  return std::make_unique<OutboxTransfer>(end, sender, outbox, serial);
}

}  // namespace tutti::core::cuda
