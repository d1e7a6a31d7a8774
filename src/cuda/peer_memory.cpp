#include "cuda/peer_memory.hpp"

#include <csignal>

#include "cuda/per_process.hpp"
#include "net/secret.hpp"

namespace tutti::core::cuda {
namespace {

// Smaller allocations share their pages with others, which an export would lay open too.
constexpr std::size_t kExportUnit = 2 * kMiB;

// A process cannot open its own handles.
auto lock_own_parts() { return lock_table<std::uint64_t, std::weak_ptr<std::byte>>(); }

std::function<bool()> has_no_importers(const Communicator& comm, std::shared_ptr<Counter> mask) {
  // 0 for a process that this one cannot see.
  std::vector<int> pids;
  for (const int rank : comm.membership.segment().local_ranks()) {
    const PeerInfo& peer_info = comm.membership.peer_info(rank);
    pids.push_back(
        peer_info.process_space == comm.membership.peer_info(comm.rank).process_space ? peer_info.pid : 0);
  }
  return [mask = std::move(mask), pids] {
    const std::uint64_t importers = mask->load(std::memory_order_acquire);
    for (std::size_t bit = 0; bit < pids.size(); ++bit)
      if ((importers >> bit & 1) != 0 && (pids[bit] == 0 || kill(pids[bit], 0) == 0 || errno != ESRCH))
        return false;
    return true;
  };
}

std::uint64_t importer_bit(const Communicator& comm) {
  const std::span<const int> ranks = comm.membership.segment().local_ranks();
  return std::uint64_t{1} << (std::ranges::find(ranks, comm.rank) - ranks.begin());
}

}  // namespace

bool is_in_this_process(const Communicator& comm, int rank) {
  return comm.membership.peer_info(rank).process == comm.membership.peer_info(comm.rank).process;
}

PeerMemory::PeerMemory(Gpu& gpu, const Communicator& comm, std::size_t bytes, ImporterMasks masks)
    : gpu_(gpu),
      masks_(std::move(masks)),
      bit_(importer_bit(comm)),
      log_(comm.log),
      parts_(comm.topology.ranks()) {
  for (int rank = 0; rank < comm.topology.ranks(); ++rank) is_here_.push_back(is_in_this_process(comm, rank));
  parts_[comm.rank] = export_memory(gpu, comm, bytes, masks_[comm.rank], offer_);
  lock_own_parts().second[offer_.key] = parts_[comm.rank];
}

PeerMemory::~PeerMemory() {  // NOLINT(bugprone-exception-escape): the table exists by now.
  lock_own_parts().second.erase(offer_.key);
}

bool PeerMemory::open(std::span<const Offer> offers) {
  for (int peer = 0; peer < std::ssize(parts_); ++peer)
    if (!open(peer, offers[peer])) return false;
  return true;
}

bool PeerMemory::open(int peer, const Offer& offer) {
  parts_[peer] = is_here_[peer] ? share(offer) : import_memory(gpu_, bit_, offer, masks_[peer]);
  if (!parts_[peer])
    log_.write(LogLevel::info, "GPU {} cannot reach the memory of rank {}, so data goes through the host",
               gpu_.ordinal(), peer);
  return parts_[peer] != nullptr;
}

Memory PeerMemory::share(const Offer& offer) const {
  if (offer.context != gpu_.context()) {
    const Result result = driver().enable_peer(offer.context, 0);
    if (result != Result::success && result != Result::peer_access_already_enabled) return nullptr;
  }
  const auto [lock, parts] = lock_own_parts();
  const auto found = parts.find(offer.key);
  return found == parts.end() ? nullptr : found->second.lock();
}

Memory export_memory(Gpu& gpu, const Communicator& comm, std::size_t bytes, std::shared_ptr<Counter> mask,
                     PeerMemory::Offer& offer) {
  Memory memory = allocate_on_device(gpu, round_up(std::max<std::size_t>(bytes, 1), kExportUnit),
                                     has_no_importers(comm, std::move(mask)));
  offer.key = random_word();
  offer.context = gpu.context();
  offer.is_exported =
      driver().export_memory(&offer.handle, address_of(memory.get())) == Result::success ? 1 : 0;
  return memory;
}

Memory import_memory(Gpu& gpu, std::uint64_t importer_bit, const PeerMemory::Offer& offer,
                     const std::shared_ptr<Counter>& mask) {
  const std::uint64_t bit = importer_bit;
  mask->fetch_or(bit, std::memory_order_acq_rel);
  DeviceAddress address = 0;
  if (offer.is_exported == 0 ||
      driver().import_memory(&address, offer.handle, kEnablePeerAccess) != Result::success) {
    mask->fetch_and(~bit, std::memory_order_release);
    return nullptr;
  }
  const auto release = [address, mask, bit] {
    driver().close_import(address);
    mask->fetch_and(~bit, std::memory_order_release);
    return true;
  };
  return {pointer_to(address), [&gpu, release](std::byte*) { gpu.defer(release); }};
}

}  // namespace tutti::core::cuda
