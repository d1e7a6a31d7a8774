// The flight recorder. Each rank publishes its latest calls, so that any rank can find where two of them
// disagree.
#pragma once

#include <bit>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "plan/signature.hpp"
#include "shm/segment.hpp"

namespace tutti::core {

class FlightRecorder {
 public:
  // Only a rank with a region can record.
  FlightRecorder(const Segment& segment, int rank)
      : segment_(segment),
        rank_(rank),
        rank_state_(segment.rank_state(rank)),
        region_(segment.has_region(rank) ? &segment.region(rank) : nullptr) {}

  // Returns a digest of this call and all earlier ones.
  [[gnu::always_inline]] std::uint64_t record(Signature signature) {
    const std::uint64_t digest = digest_ = mix(mix(digest_, signature.details()), signature.count());
    const std::uint64_t sequence = ++sequence_;
    region_->record_of(sequence).write({sequence, digest, signature.count(), signature.details()});
    rank_state_.calls.store(sequence, std::memory_order_release);
    return digest;
  }

  // The rest may be called from any thread.

  void record(PeerCall call) const {
    const std::uint64_t number = rank_state_.peer_calls.fetch_add(1, std::memory_order_relaxed) + 1;
    const auto words = std::bit_cast<std::array<std::uint64_t, 2>>(call);
    region_->peer_records[number % kRecordedPeerCalls].write({number, calls_of(rank_), words[0], words[1]});
  }

  std::uint64_t calls_of(int rank) const {
    return segment_.rank_state(rank).calls.load(std::memory_order_acquire);
  }
  // "all_reduce(count 5, f32, sum) #12"
  std::string latest_call_of(int rank) const;
  // "its last known call was barrier() #3"
  std::string last_word_on(int rank, std::string_view whose, bool is_certain) const;
  // Of all kinds, the latest last. Other hosts know only the collectives.
  std::vector<std::string> history_of(int rank, std::size_t most) const;
  // "barrier()", or "a collective" if none of these ranks has a record of it.
  std::string describe_call(std::span<const int> ranks, std::uint64_t sequence) const;
  bool latest_call_has_root() const;
  // Reports the earliest call in which a peer differs from this rank.
  std::optional<Error> find_mismatch() const;

 private:
  struct Entry {
    std::uint64_t digest;
    Signature signature;
  };

  // Empty if the rank has not made that call, or has overwritten its record.
  std::optional<Entry> entry(int rank, std::uint64_t sequence) const;
  bool differs(int peer, std::uint64_t sequence) const;
  Error describe_mismatch(std::uint64_t sequence) const;

  const Segment& segment_;
  int rank_;
  RankState& rank_state_;
  Region* region_;
  std::uint64_t sequence_ = 0;
  std::uint64_t digest_ = 0;
};

}  // namespace tutti::core
