#include "shm/segment.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "net/secret.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t kDistantRecordsInAll = 4096;
constexpr std::size_t kFewestDistantRecords = 4;

// Where each part of the table begins.
struct TableLayout {
  std::size_t ranks;
  std::size_t records_of_a_rank =
      std::clamp(std::bit_floor(kDistantRecordsInAll / ranks), kFewestDistantRecords, kRecordedCalls);
  std::size_t states = round_up(sizeof(Header), kPage);
  std::size_t members = states + ranks * sizeof(RankState);
  std::size_t records = members + ranks * sizeof(Member);
  std::size_t wait_records = records + ranks * records_of_a_rank * sizeof(CallRecord);
  // A multiple of any kernel's page.
  std::size_t end = round_up(wait_records + ranks * sizeof(WaitRecordSlot), 64 * kKiB);
};

TableLayout layout_of(const SharedConfig& config) { return {static_cast<std::size_t>(config.ranks)}; }

// Empty unless the file begins like a segment of this release.
std::optional<SharedConfig> read_config(const Descriptor& file) {
  struct {
    std::uint64_t version;
    SharedConfig config;
  } start{};
  if (pread(file.get(), &start, sizeof start, 0) != sizeof start || start.version != kWireVersion ||
      start.config.ranks < 1 || start.config.ranks > kMaxRanks ||
      start.config.staging_bytes > kMaxStagingBytes || size_of_file(file) < layout_of(start.config).end)
    return std::nullopt;
  return start.config;
}

}  // namespace

Descriptor Segment::create(const SharedConfig& config) {
  Descriptor file = create_shared_file(kLabel, layout_of(config).end, Growth::allowed);
  const auto mapping = Mapping::of(file);
  auto& header = *reinterpret_cast<Header*>(mapping->data());
  header.version = kWireVersion;
  header.config = config;
  header.machine = machine_map();
  header.nonce = random_word();
  return file;
}

std::optional<Segment> Segment::recognise(const Descriptor& file) {
  const auto config = read_config(file);
  if (!config) return std::nullopt;
  Segment segment(file);
  if (segment.is_complete() && size_of_file(file) > layout_of(*config).end) segment.map_regions();
  return segment;
}

Segment::Segment(const Descriptor& file)
    : file_(std::make_shared<Descriptor>(
          Descriptor::open("keep shared memory", [&] { return fcntl(file.get(), F_DUPFD_CLOEXEC, 0); }))) {
  const auto config = read_config(file);
  if (!config) fail(TUTTI_INTERNAL_ERROR, "the shared memory is no segment of this release");
  const TableLayout layout = layout_of(*config);
  table_ = Mapping::of(file, {0, layout.end});
  header_ = reinterpret_cast<Header*>(table_->data());
  states_ = reinterpret_cast<RankState*>(table_->data() + layout.states);
  members_ = reinterpret_cast<Member*>(table_->data() + layout.members);
  records_ = reinterpret_cast<CallRecord*>(table_->data() + layout.records);
  wait_records_ = reinterpret_cast<WaitRecordSlot*>(table_->data() + layout.wait_records);
  distant_records_ = layout.records_of_a_rank;
  share_bytes_ = share_of_staging(config->staging_bytes);
}

// A region holds a rank's flags, the channels that lead to it, and its staging.
void Segment::map_regions() {
  Regions regions{{}, std::vector<std::int16_t>(ranks(), -1), {}};
  for (int rank = 0; rank < ranks(); ++rank) {
    if (member(rank).peer_info.host != header_->nonce) continue;
    regions.indexes[rank] = static_cast<std::int16_t>(regions.ranks.size());
    regions.ranks.push_back(rank);
  }
  region_bytes_ =
      round_up(sizeof(Region) + regions.ranks.size() * sizeof(Channel), kPage) + kShares * share_bytes_;
  const FileRange range{table_->size(), regions.ranks.size() * region_bytes_};
  grow_shared_file(*file_, range.offset + range.bytes);
  regions.mapping = Mapping::of(*file_, range);
  first_region_ = regions.mapping->data();
  regions_ = std::make_shared<const Regions>(std::move(regions));
}

SlotRing Segment::slots(Pool pool) const {
  const auto depth = static_cast<std::size_t>(depth_of(pool));
  const int first = regions_->ranks.front();
  if (pool == Pool::line) return {region(first).flags.front().payload.data(), sizeof(Flag), depth};
  if (pool == Pool::short_slot) return {region(first).short_slots.data(), kShortSlotBytes, depth};
  return {share(first, pool == Pool::exchange ? 0 : 1), share_bytes_ / depth, depth};
}

}  // namespace tutti::core
