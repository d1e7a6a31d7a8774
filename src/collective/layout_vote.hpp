// Finds out whether all ranks keep the elements of one call in the same order. A rank whose array is in
// row-major order knows nothing of this: that it has entered the call without a vote counts as its "no". All
// who vote reach the same verdict, since a "yes" needs the equal tag of every rank.
//
// The ranks of a host read each other's tags in the segment. Across hosts, the first ranks then pass theirs
// 1, 2, 4, ... hosts ahead, on links of their own, where an offer that nobody reads harms no collective. A
// first rank that does not vote sends nothing, and is found through the overlay.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "net/framed_link.hpp"
#include "progress/call.hpp"

namespace tutti::core {

class LayoutVote {
 public:
  explicit LayoutVote(CallContext& context);

  // False for a time after a "no" across hosts, which may have taken milliseconds. All who voted then vote
  // again from the same call on.
  bool is_worth_holding(std::uint64_t call, Signature signature) const {
    return call >= paused_until_[place_of(signature)];
  }
  // Before the rank records that call.
  void open(std::uint64_t call, Signature signature, std::uint64_t layout);
  // Empty while it has to wait.
  std::optional<bool> verdict();

  // The rank that it waits for.
  int blocker() const { return blocker_; }
  Futex* futex() const;
  void watch(std::vector<pollfd>& watched) const;
  void inspect(Seconds stalled);

 private:
  struct Offer {
    std::uint64_t call;
    std::uint64_t tag;
  };
  struct Step {
    int ahead;
    int behind;
    FramedLink<Offer> out;
    FramedLink<Offer> in;
  };
  static constexpr std::uint64_t kNo = 0;
  static constexpr std::size_t kPauses = 64;

  static std::size_t place_of(Signature signature) {
    return mix(signature.details(), signature.count()) % kPauses;
  }
  RankState& state_of(int rank) const { return context_.membership.segment().rank_state(rank); }

  std::optional<bool> ask_neighbours();
  std::optional<bool> follow_first_rank();
  std::optional<bool> ask_other_hosts();
  void make_steps();
  void offer_up_to(std::size_t steps, std::uint64_t tag);
  bool has_told_other_hosts();
  bool has_a_distant_rank_abstained() const;
  bool close(bool verdict);

  CallContext& context_;
  const std::vector<int> neighbours_;
  const bool speaks_for_host_;
  // Made for the first vote.
  std::vector<Step> steps_;
  std::array<std::uint64_t, kPauses> paused_until_{};

  std::uint64_t call_ = 0;
  std::size_t place_ = 0;
  std::uint64_t tag_ = kNo;
  // So many neighbours and steps have agreed, and so many steps have been sent an offer.
  std::size_t agreeing_neighbours_ = 0;
  std::size_t agreeing_steps_ = 0;
  std::size_t offered_steps_ = 0;
  bool is_lost_ = false;
  int blocker_ = 0;
};

}  // namespace tutti::core
