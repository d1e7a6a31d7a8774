// Waits until all ranks have joined. Only if they do not turn up on this host is the network touched.
#pragma once

#include "base/wait.hpp"
#include "bootstrap/client.hpp"
#include "bootstrap/rendezvous.hpp"
#include "bootstrap/server.hpp"
#include "shm/fd_passing.hpp"

namespace tutti::core {

Error interrupted_while_joining(int rank);

inline bool keeps_meeting(const JoinRequest& join_request) {
  return join_request.rank == 0 &&
         join_request.unique_id.meeting_place.keeper > MeetingPlace::Keeper::id_maker;
}
std::vector<Address> addresses_of(const MeetingPlace& meeting_place, const Settings& settings);
void open_meeting(std::optional<BootstrapServer>& server, const UniqueId& unique_id,
                  const Settings& settings);

class Join final : public Operation {
 public:
  // Only the leader, which has made the segment, has an offer.
  Join(const Segment& segment, const JoinRequest& join_request, const Settings& settings,
       const FileOffer* offer)
      : segment_(segment),
        join_request_(join_request),
        meeting_place_(join_request.unique_id.meeting_place),
        settings_(settings),
        offer_(offer) {}

  void complete(RankResources& resources);
  // After a failure: stays for a moment, so that ranks on their way and other hosts learn the reason. Returns
  // false if it lacked the means.
  bool linger(const Error& shared_error, const FileOffer* offer);

  Progress progress() override;
  Futex* futex() override { return uses_meeting() ? nullptr : &segment_.header().joining; }
  void watch(std::vector<pollfd>& watched) override;
  bool crowded() const override { return true; }
  void inspect(Seconds stalled) override;
  void abandon() override { throw interrupted_while_joining(join_request_.rank); }

 private:
  bool keeps_meeting() const { return core::keeps_meeting(join_request_); }
  bool uses_meeting() const {
    return keeps_meeting() || (is_leader_ && meeting_place_.keeper != MeetingPlace::Keeper::nobody);
  }
  bool expects_other_hosts() const;
  void start_network();
  std::string advice(std::span<const int> missing) const;
  Error timeout(std::span<const int> missing) const;

  const Segment& segment_;
  const JoinRequest& join_request_;
  const MeetingPlace& meeting_place_;
  const Settings& settings_;
  const FileOffer* offer_;
  bool is_leader_ = offer_ != nullptr;
  RankResources* resources_ = nullptr;
  Stopwatch stopwatch_;

  std::optional<BootstrapServer> server_;
  std::optional<BootstrapClient> client_;
  std::string trouble_;
  Clock::time_point next_attempt_;
};

}  // namespace tutti::core
