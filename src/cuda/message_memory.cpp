#include "cuda/message_memory.hpp"

#include <bit>
#include <cstring>

namespace tutti::core::cuda {
namespace {

constexpr unsigned kShortSlots = 8;
constexpr std::size_t kShortSlot = 32 * kKiB;
constexpr unsigned kRings = 4;
constexpr std::size_t kLongestOutboxSlot = 8 * kMiB;

static_assert(sizeof(PeerMemory::Offer) <= sizeof(DeviceRecord::offer));

}  // namespace

Memory SlotPool::take() {
  for (unsigned idle = idle_.load(std::memory_order_relaxed); idle != 0;) {
    const int slot = std::countr_zero(idle);
    if (idle_.compare_exchange_weak(idle, idle & (idle - 1), std::memory_order_acquire))
      return {memory_.get() + slot * slot_bytes_,
              [this, slot](std::byte*) { idle_.fetch_or(1U << slot, std::memory_order_release); }};
  }
  stand_in({this});
  return nullptr;
}

MessageMemory::MessageMemory(Gpu& gpu, const Communicator& comm)
    : short_slots(gpu, kShortSlots, kShortSlot),
      rings_in(gpu, kRings, Message::kRingBytes),
      rings_out(gpu, kRings, Message::kRingBytes),
      gpu_(gpu),
      outbox_slot_bytes_(std::min(share_of_staging(comm.topology.staging_bytes), kLongestOutboxSlot)),
      segment_(std::make_shared<const Segment>(comm.membership.segment())),
      open_outboxes_(comm.topology.ranks()) {
  if (segment_->local_ranks().size() > kMostDeviceRanks) return;
  PeerMemory::ImporterMasks masks(comm.topology.ranks());
  for (const int rank : segment_->local_ranks())
    masks[rank] = {segment_, &segment_->region(rank).device.importers};
  DeviceRecord& own = segment_->region(comm.rank).device;
  outboxes_.emplace(gpu, comm, own.outbox.size() * outbox_slot_bytes_, std::move(masks));
  // A peer reads it only after a message of this rank has told it to.
  std::memcpy(own.offer.data(), &outboxes_->offer(), sizeof(PeerMemory::Offer));
  open_outboxes_[comm.rank].store(outboxes_->part_of(comm.rank), std::memory_order_relaxed);
}

bool MessageMemory::is_opening(int sender, const Gpu& gpu) {
  if (&gpu != &gpu_ || outbox_of(sender, gpu) != nullptr) return false;
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = deadlines_.try_emplace(
      sender, Clock::now() + std::chrono::ceil<Clock::duration>(kLongestWaitForOpening));
  if (is_new)
    gpu_.in_background([this, self = shared_from_this(), sender] {
      PeerMemory::Offer offer;
      std::memcpy(&offer, segment_->region(sender).device.offer.data(), sizeof offer);
      if (outboxes_->open(sender, offer))
        open_outboxes_[sender].store(outboxes_->part_of(sender), std::memory_order_release);
      const std::lock_guard ending(mutex_);
      deadlines_[sender] = {};
    });
  return Clock::now() < entry->second;
}

}  // namespace tutti::core::cuda
