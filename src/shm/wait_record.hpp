// What a rank says about itself while it is held up, so that those who wait for it can look further.
#pragma once

#include <tutti/tutti.h>

#include <array>
#include <optional>
#include <span>
#include <string>

#include "base/settings.hpp"
#include "shm/call_record.hpp"

namespace tutti::core {

// One call that waits.
struct Hop {
  // The same in all wait records that mention this wait.
  std::uint64_t id;
  std::uint64_t communicator;
  // The rank's PeerInfo::process, if none of its threads waits for the call. Otherwise 0.
  std::uint64_t background_of;
  std::array<char, 72> rank;
  std::array<char, 136> call;
  // Roster::title of its communicator.
  std::array<char, 2 * TUTTI_MAX_COMM_NAME + 24> title;
};

struct WaitRecord {
  enum class Kind : std::uint8_t {
    none,
    waiting,
    deadlock,
    // One of its calls has failed, for the reason in `ending`.
    failed,
  };
  static constexpr std::size_t kMostHops = 12;

  std::span<const Hop> path() const {
    return std::span(hops).first(std::min<std::size_t>(length, kMostHops));
  }
  // Of a longer one, both ends are kept: a circle shows at the far end.
  void set_path(std::span<const Hop> whole);
  std::span<const std::byte> used_bytes() const;

  Kind kind = Kind::none;
  std::uint8_t length = 0;
  // The rank of the wait record's own communicator at which the path goes on, if that rank waits too.
  std::int16_t next = TUTTI_NO_RANK;
  std::uint32_t unused = 0;
  // PeerInfo::process of the first ranks that `ending` blames, and then zeros.
  std::array<std::uint64_t, 8> culprits{};
  // How many collectives the rank had called on this communicator.
  std::uint64_t calls = 0;
  // On its host's clock.
  Clock::time_point since{};
  // "rank 5 (pid 812) has not entered barrier() #3; its last call was ..."
  std::array<char, 800> ending{};
  // The rank's own wait comes first.
  std::array<Hop, kMostHops> hops{};
};

// After that, a rank which lives on is taken to have dealt with its failure.
inline constexpr Seconds kLifeOfAFailure{5};

// In shared memory. Readers never hold up a writer, and nobody waits long for one that is frozen.
class WaitRecordSlot {
 public:
  struct Edition {
    std::uint64_t version;
    WaitRecord wait_record;
  };

  // On the rank's own host. Posting the same wait record again only renews it.
  void post(const WaitRecord& wait_record);
  // On the other hosts. Returns whether it was news.
  bool mirror(const Edition& edition);
  // A wait that has moved on does not say so, but stops renewing its wait record.
  void drop_if_lapsed();
  bool has_lapsed(const WaitRecord& wait_record) const;

  std::uint64_t version() const { return version_.load(std::memory_order_acquire); }
  std::optional<Edition> read() const;

 private:
  using Words = std::array<std::uint64_t, sizeof(WaitRecord) / sizeof(std::uint64_t)>;

  bool replace(std::uint64_t present, const Edition& edition);
  void renew();

  // Odd while the wait record is being written.
  Counter version_;
  std::atomic<Clock::rep> renewed_;
  std::array<Counter, std::tuple_size_v<Words>> words_;
};

}  // namespace tutti::core
