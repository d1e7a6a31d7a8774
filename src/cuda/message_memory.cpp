#include "cuda/message_memory.hpp"

#include <bit>
#include <cstring>

#include "cuda/feed.hpp"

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
      open_outboxes_(comm.topology.ranks()) {
  const auto segment = std::make_shared<const Segment>(comm.membership.segment());
  if (segment->local_ranks().size() > kMostDeviceRanks) return;
  PeerMemory::ImporterMasks masks(comm.topology.ranks());
  for (const int rank : segment->local_ranks()) {
    masks[rank] = {segment, &segment->region(rank).device.importers};
    if (comm.topology.near(comm.rank, rank)) unmet_.push_back(rank);
  }
  DeviceRecord& own = segment->region(comm.rank).device;
  outboxes_.emplace(gpu, comm, own.outbox.size() * outbox_slot_bytes_, std::move(masks));
  std::memcpy(own.offer.data(), &outboxes_->offer(), sizeof(PeerMemory::Offer));
  own.has_offer.store(true, std::memory_order_release);
  meet_peers(comm);
}

void MessageMemory::meet_peers(const Communicator& comm) {
  const std::lock_guard lock(mutex_);
  std::erase_if(unmet_, [&](int peer) {
    const DeviceRecord& theirs = comm.membership.segment().region(peer).device;
    // CUDA may let an import wait for all kernels, and one of those may need this call.
    if (!theirs.has_offer.load(std::memory_order_acquire) ||
        (peer != comm.rank && Feed::is_any_running(gpu_)))
      return false;
    PeerMemory::Offer offer;
    std::memcpy(&offer, theirs.offer.data(), sizeof offer);
    const Gpu::Scope scope(gpu_);
    if (outboxes_->open(comm, peer, offer))
      open_outboxes_[peer].store(outboxes_->part_of(peer), std::memory_order_release);
    return true;
  });
}

}  // namespace tutti::core::cuda
