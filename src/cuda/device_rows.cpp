// A rank gives an area new memory only once its peers have released the region, and describes that memory in
// its window before it posts. The peers open it before they read.
#include "cuda/per_process.hpp"
#include "cuda/row_memory.hpp"

namespace tutti::core::cuda {
namespace {

using moe::Area;

// Tokens, outputs and sums. One host has no returns.
constexpr std::size_t kAreas = std::size_t{3} * kRoundsInFlight;
// A peer may do anything between the halves of its call, even wait for this rank.
constexpr Seconds kLongestWaitForImports{2};

std::size_t index_of(Area area) {
  return static_cast<std::size_t>(area.kind) * kRoundsInFlight + area.region;
}

// Lies in the owner's window.
struct AreaRecord {
  // Doubling from 2 MiB, an area outgrows any GPU in fewer steps.
  static constexpr std::size_t kMostVersions = 24;

  std::uint64_t version;
  PeerMemory::Offer offer;
  // A bit for each rank that has opened this version, even if it has closed it again.
  Counter openers;
  std::array<Counter, kMostVersions> importers;
};

struct Records {
  Counter importers_of_probe;
  std::array<AreaRecord, kAreas> areas;
};
static_assert(sizeof(Records) <= moe::WindowMap::kDeviceBytes);

class DeviceRows final : public RowMemory {
 public:
  DeviceRows(Gpu& gpu, std::uint64_t key) : gpu_(gpu), key_(key) { lock_ranks().second[key] = own_; }
  ~DeviceRows() override { lock_ranks().second.erase(key_); }  // NOLINT(bugprone-exception-escape)

  void connect(const Communicator& comm, std::span<const PeerMemory::Offer> probes) {
    const auto [lock, ranks] = lock_ranks();
    for (int rank = 0; rank < comm.topology.ranks(); ++rank) {
      const bool is_here = is_in_this_process(comm, rank);
      peers_.push_back({is_here ? ranks.at(probes[rank].key) : std::make_shared<Areas>(), !is_here});
    }
  }

  std::byte* rows_in(Communicator& comm, const moe::Context& context, Area area, std::size_t bytes) override {
    Extent& extent = (*peers_[area.owner].areas)[index_of(area)];
    if (area.owner == context.rank && !extent.holds(bytes)) grow(comm, context, area, bytes);
    return extent.memory.get();
  }

  std::span<const std::byte> room(const moe::Context& context, int region) const override {
    return (*own_)[index_of({Area::Kind::outputs, context.rank, region})].span();
  }

  void prepare_to_read(Communicator& comm, const moe::Context& context, moe::Direction direction,
                       int region) override {
    static constexpr std::array kKinds{Area::Kind::tokens, Area::Kind::outputs, Area::Kind::sums};
    const auto kinds = direction == moe::Direction::dispatch ? std::span(kKinds).subspan(0, 1)
                                                             : std::span(kKinds).subspan(1);
    for (const Area::Kind kind : kinds)
      for (int owner = 0; owner < context.shape.ranks; ++owner) open(comm, context, {kind, owner, region});
    for (const Area::Kind kind : kinds) await_openers(comm, context, {kind, context.rank, region});
  }

 private:
  using Areas = std::array<Extent, kAreas>;
  struct Peer {
    // Those of a rank in this process are its own, and so last as long as any rank may read them.
    std::shared_ptr<Areas> areas;
    bool is_imported;
    std::array<std::uint64_t, kAreas> versions{};
  };

  static std::pair<std::unique_lock<std::mutex>, std::map<std::uint64_t, std::shared_ptr<Areas>>&>
  lock_ranks() {
    return lock_table<std::uint64_t, std::shared_ptr<Areas>>();
  }
  static AreaRecord& record_of(const moe::Context& context, Area area) {
    return reinterpret_cast<Records*>(context.window_of(area.owner) + moe::WindowMap::kDeviceRecords)
        ->areas[index_of(area)];
  }
  static std::shared_ptr<Counter> importers_of(const moe::Context& context, Area area) {
    AreaRecord& record = record_of(context, area);
    return {context.window->views[area.owner].mapping, &record.importers.at(record.version - 1)};
  }

  void grow(const Communicator& comm, const moe::Context& context, Area area, std::size_t bytes) {
    Extent& extent = (*own_)[index_of(area)];
    AreaRecord& record = record_of(context, area);
    const std::size_t size = extent.grown(bytes, context.map.capacity(area));
    const std::shared_ptr<Counter> importers(context.window->views[area.owner].mapping,
                                             &record.importers.at(record.version));
    extent = {export_memory(gpu_, comm, size, importers, record.offer), size};
    record.openers.store(0, std::memory_order_relaxed);
    ++record.version;
  }

  void open(Communicator& comm, const moe::Context& context, Area area) {
    Peer& peer = peers_[area.owner];
    AreaRecord& record = record_of(context, area);
    if (!peer.is_imported || peer.versions[index_of(area)] == record.version) return;
    const std::uint64_t bit = std::uint64_t{1} << context.rank;
    Memory memory = import_memory(gpu_, bit, record.offer, importers_of(context, area));
    if (!memory)
      fail(TUTTI_PEER_LOST,
           "the rows of {} cannot be opened; it must keep its exchange until all ranks have received",
           comm.membership.name(area.owner));
    (*peer.areas)[index_of(area)].memory = std::move(memory);
    peer.versions[index_of(area)] = record.version;
    record.openers.fetch_or(bit, std::memory_order_release);
  }

  // Once its call has returned, this rank may end, after which nobody could open its memory.
  void await_openers(Communicator& comm, const moe::Context& context, Area area) {
    const AreaRecord& record = record_of(context, area);
    if (std::exchange(peers_[area.owner].versions[index_of(area)], record.version) == record.version) return;
    const auto have_all_opened = [&] {
      const std::uint64_t openers = record.openers.load(std::memory_order_acquire);
      comm.membership.probe_peers();
      for (int rank = 0; rank < context.shape.ranks; ++rank)
        if (peers_[rank].is_imported && (openers >> rank & 1) == 0 && !comm.membership.is_gone(rank))
          return !comm.watchdog.is_sound();
      return true;
    };
    wait_until(have_all_opened, kLongestWaitForImports);
  }

  Gpu& gpu_;
  std::uint64_t key_;
  std::shared_ptr<Areas> own_ = std::make_shared<Areas>();
  std::vector<Peer> peers_;
};

}  // namespace

Connect rows_on_devices(Gpu& gpu, const PeerMemory::Offer& probe) {
  return [rows = std::make_shared<DeviceRows>(gpu, probe.key)](const Communicator& comm,
                                                               std::span<const PeerMemory::Offer> probes) {
    rows->connect(comm, probes);
    return rows;
  };
}

}  // namespace tutti::core::cuda
