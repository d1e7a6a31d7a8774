// The memory that the ranks of one communicator share on a host. All of it starts as zero. A table has a few
// entries for every rank, which the overlay fills for those on other hosts. Once all ranks have joined, the
// file grows by a region for each rank of this host.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/futex.hpp"
#include "base/machine.hpp"
#include "base/numbers.hpp"
#include "base/rate_limiter.hpp"
#include "base/types.hpp"
#include "plan/staging.hpp"
#include "plan/vocabulary.hpp"
#include "shm/call_record.hpp"
#include "shm/peer_info.hpp"
#include "shm/shared_config.hpp"
#include "shm/shared_memory.hpp"
#include "shm/shared_text.hpp"
#include "shm/wait_record.hpp"

namespace tutti::core {

struct alignas(kLinePair) Flag {
  Counter stamp;
  Counter digest;
  std::array<std::byte, kLinePayload> payload;
};
static_assert(sizeof(Flag) == kLinePair);

// Counters have 64 bits and never wrap. This start makes every job show at once that none is cut to 32.
inline constexpr std::uint64_t kRoundBeforeFirst = (std::uint64_t{1} << 32) - 2 * kFlagDepth;

// A rank runs at most kFlagDepth calls ahead, and may be that far again from its latest comparison.
inline constexpr std::size_t kRecordedCalls = std::size_t{4} * kFlagDepth;

inline constexpr std::size_t kRecordedPeerCalls = 64;

// Message payloads travel in chunks of their sender's pool.
inline constexpr int kChunks = 64;

struct alignas(kCacheLine) ChunkState {
  std::atomic<bool> busy;
};

// A peer times the way of `timed` from this rank's core. It has a page to itself, since a prefetcher would
// bring it along with the lines around it.
struct alignas(kPage) ProbeLine {
  // Never written. Reading it first spares the timed load a page walk.
  Counter warm_up;
  alignas(kPage / 2) Counter timed;
};

struct Whereabouts {
  // All ranks read it, and it seldom changes.
  alignas(kLinePair) std::atomic<int> processor;
  // The stamp that the rank has last waited for. Only ranks on the same processor read it.
  alignas(kLinePair) Counter awaited;
};

// Written by its rank alone, or for it by the overlay, but for the futexes.
struct RankState {
  alignas(kLinePair) Counter released;
  Counter calls;
  Counter peer_calls;
  // For a LayoutVote: the latest call in which it has voted, its tag there, and the latest with a "yes".
  Counter voted_in;
  Counter layout_tag;
  Counter agreed_in;
  // Notified when this rank posts or releases.
  alignas(kLinePair) Futex posted;
  // Notified when this rank's messages can move, or a signal has come.
  alignas(kLinePair) Futex messages;
};

// What a rank tells those of its host about its GPU.
struct alignas(kCacheLine) DeviceRecord {
  // It holds a stage of the message with this serial. The receiver frees it.
  struct alignas(kCacheLine) OutboxSlot {
    Counter serial;
    Counter stage;
  };

  Counter gpu;
  // How to open the device memory of its outbox, and the other processes that have done so.
  std::array<std::byte, 96> offer;
  Counter importers;
  std::array<OutboxSlot, 8> outbox;
};

// How a rank's region begins. Written by its rank alone, but for the freeing of chunks.
struct Region {
  CallRecord& record_of(std::uint64_t sequence) { return records[sequence % kRecordedCalls]; }

  std::array<Flag, kFlagDepth> flags;
  std::array<CallRecord, kRecordedCalls> records;
  std::array<ChunkState, kChunks> chunks;
  Whereabouts whereabouts;
  // Nobody compares these. In place of a digest, each has the number of collectives before it.
  std::array<CallRecord, kRecordedPeerCalls> peer_records;
  DeviceRecord device;
  ProbeLine probe_line;
  alignas(kPage) std::array<std::byte, kFlagDepth * kShortSlotBytes> short_slots;
};

struct MessageHeader {
  enum class Kind : std::uint8_t {
    // A whole message, in `payload` or in one chunk.
    whole,
    // A longer one, whose pieces follow once the receiver grants it.
    offer,
    // The receiver has room for the first `bytes`. It may grant more later.
    grant,
    piece,
  };
  // In the payload of an offer or a grant: where that end keeps the pieces, or would like to.
  enum class Way : std::uint8_t { buffer, ring, outbox };
  static constexpr std::int8_t kNoChunk = -1;

  Way way() const { return static_cast<Way>(payload.front()); }

  Kind kind;
  std::int8_t chunk;
  std::uint16_t type;
  std::int32_t tag;
  std::uint64_t serial;
  std::uint64_t bytes;
  std::array<std::byte, 32> payload;
};

struct alignas(kCacheLine) HeaderSlot {
  // One more than the number of headers before it.
  Counter number;
  MessageHeader header;
};
static_assert(sizeof(HeaderSlot) == kCacheLine);

using Signals = std::array<Counter, TUTTI_SIGNALS>;

// From one rank to another on its host. Its pages stay untouched unless the two talk.
struct Channel {
  std::array<HeaderSlot, 16> slots;
  alignas(kLinePair) Counter consumed;
  // How many of each have been sent.
  alignas(kLinePair) Signals signals;
};

enum class Presence : std::uint8_t { absent, joining, present, destroyed, aborted, exited, vanished };

struct Member {
  std::atomic<Presence> presence;
  std::atomic<bool> exiting;
  // It is about to leave, and waits until the hosts of its peers have taken all that it has sent.
  std::atomic<bool> flushing;
  // Its peer info has an address.
  std::atomic<bool> reachable;
  // The next two are for ranks on other hosts.
  std::atomic<bool> attends_meeting;
  // It has left, and its state is known as it left it.
  std::atomic<bool> settled;
  // It no longer holds the communicator, as one that has only aborted still does.
  std::atomic<bool> ended;
  // Someone has waited long for it, so its wait records go to the other hosts until the pings reach this.
  Counter watched_until;
  // A timeout was its fault, which counts until it has made so many collective calls.
  Counter blamed_until;
  // The latest ping that it has answered.
  Counter answered;
  // Its latest attempt to shrink the communicator. It only grows.
  Counter proposal;
  // The number of the first collective that it will never issue. It is 0 until the rank leaves.
  Counter first_unissued;
  PeerInfo peer_info;
};

struct SharedError {
  enum class State : std::uint8_t { none, writing, published };

  std::atomic<State> state;
  tutti_status status;
  std::array<char, 2000> text;
};

// Ranks that can read each other's device memory. One bit of a word stands for each.
inline constexpr int kMostDeviceRanks = 64;

// Pinned for the GPUs of all ranks.
struct alignas(kPage) DeviceFlags {
  enum class Reach : std::uint8_t { unknown, some, all };
  struct alignas(kCacheLine) Line {
    // Written by the rank's CUDA streams.
    Counter stamp;
    // The other processes that have its staging open.
    Counter importers;
    // Whether it has opened the staging of all ranks, once it has tried.
    std::atomic<Reach> reach;
  };

  std::uint64_t stamp_of(int rank) const { return lines[rank].stamp.load(std::memory_order_acquire); }

  std::array<Line, kMostDeviceRanks> lines;
  // Twice the number of the latest collective on GPUs whose route is decided, plus 1 if it and all later ones
  // use the staging.
  Counter route;
};

struct Header {
  // It stays first, so that `tutti status` can tell a job of another release.
  std::uint64_t version;
  SharedConfig config;
  MachineMap machine;
  // Tells this communicator from an earlier one with the same id.
  std::uint64_t nonce;
  // Ranks of this host that have found the segment, and those of them that have registered.
  std::atomic<int> arrived;
  std::atomic<int> registered;
  // Of all hosts.
  std::atomic<int> joined;
  // Some ranks have not turned up on this host, so all must open their listeners.
  std::atomic<bool> reaching_out;
  std::atomic<bool> meets_other_hosts;
  Futex joining;
  // Raising it asks every rank for a sign of life, and the other hosts for their calls.
  Counter ping;
  // Grows whenever the table has news of a distant rank.
  Counter changes;
  RateLimiter inquiries;
  // How messages speak of the communicator, as the latest rank of this host has set it.
  SharedText<TUTTI_MAX_COMM_NAME> name;
  SharedText<TUTTI_MAX_COMM_NAME> description;
  std::atomic<tutti_words> words;
  alignas(kLinePair) RateLimiter peer_probes;
  alignas(kLinePair) SharedError shared_error;
  DeviceFlags devices;
};

struct SlotRing {
  std::byte* slot(std::uint64_t round) const { return first + (round & mask) * stride; }
  std::size_t lap(std::uint64_t round) const { return (round & depth) != 0 ? 1 : 0; }

  std::byte* first = nullptr;
  std::size_t stride = 0;
  std::size_t depth = 1;
  std::size_t mask = depth - 1;
};

class Segment {
 public:
  static constexpr const char* kLabel = "tutti";

  static Descriptor create(const SharedConfig& config);

  // It keeps the file open, which is how `tutti status` finds it.
  explicit Segment(const Descriptor& file);
  // For a file that is no job's own. Empty if it is not a segment of this release.
  static std::optional<Segment> recognise(const Descriptor& file);
  const Descriptor& file() const { return *file_; }

  Header& header() const { return *header_; }
  int ranks() const { return header_->config.ranks; }
  const Vocabulary& words() const { return Vocabulary::of(header_->words.load(std::memory_order_acquire)); }
  bool is_complete() const { return header_->joined.load(std::memory_order_acquire) == ranks(); }

  Member& member(int rank) const { return members_[rank]; }
  RankState& rank_state(int rank) const { return states_[rank]; }
  WaitRecordSlot& wait_record(int rank) const { return wait_records_[rank]; }
  // How many of a distant rank's latest calls are kept.
  std::size_t distant_records() const { return distant_records_; }
  CallRecord& record_of(int rank, std::uint64_t sequence) const {
    return has_region(rank) ? region(rank).record_of(sequence)
                            : records_[rank * distant_records_ + sequence % distant_records_];
  }

  // The rest needs this, which needs all ranks to have joined. Earlier copies of the segment get no regions.
  void map_regions();
  // Ascending. Empty until then.
  std::span<const int> local_ranks() const {
    return regions_ ? std::span(regions_->ranks) : std::span<const int>();
  }
  bool has_region(int rank) const { return regions_ && regions_->indexes[rank] >= 0; }
  Region& region(int rank) const { return *reinterpret_cast<Region*>(start_of(rank)); }
  Channel& channel(int sender, int receiver) const {
    return reinterpret_cast<Channel*>(&region(receiver) + 1)[regions_->indexes[sender]];
  }
  // Of the host's first rank. The same slots of the next lie region_bytes() further.
  SlotRing slots(Pool pool) const;
  std::size_t region_bytes() const { return region_bytes_; }
  std::size_t chunk_bytes() const { return share_bytes_ / kChunks; }
  std::byte* chunk(int rank, int index) const { return share(rank, 2) + index * chunk_bytes(); }

 private:
  static constexpr std::size_t kShares = 3;

  struct Regions {
    std::vector<int> ranks;
    // By rank, or -1.
    std::vector<std::int16_t> indexes;
    std::shared_ptr<Mapping> mapping;
  };

  std::byte* start_of(int rank) const { return first_region_ + regions_->indexes[rank] * region_bytes_; }
  std::byte* share(int rank, std::size_t index) const {
    return start_of(rank) + region_bytes_ - (kShares - index) * share_bytes_;
  }

  std::shared_ptr<const Descriptor> file_;
  std::shared_ptr<Mapping> table_;
  Header* header_;
  RankState* states_;
  Member* members_;
  CallRecord* records_;
  WaitRecordSlot* wait_records_;
  std::size_t distant_records_;
  std::size_t share_bytes_;
  std::shared_ptr<const Regions> regions_;
  std::byte* first_region_ = nullptr;
  std::size_t region_bytes_ = 0;
};

}  // namespace tutti::core
