// Waits until all ranks have joined. Only if they do not turn up on this host is the network touched.
#pragma once

#include "base/wait.hpp"
#include "bootstrap/client.hpp"
#include "bootstrap/rendezvous.hpp"
#include "bootstrap/server.hpp"
#include "shm/fd_passing.hpp"

namespace tutti::core {

Error interrupted_while_joining(int rank);

inline bool keeps_meeting(const Application& application) {
  return application.rank == 0 && application.invitation.venue.keeper > Venue::Keeper::id_maker;
}
std::vector<Address> addresses_of(const Venue& venue, const Settings& settings);
void open_meeting(std::optional<Reception>& reception, const Invitation& invitation,
                  const Settings& settings);

class Gathering final : public Operation {
 public:
  // Only the founder, which has made the segment, has an offer.
  Gathering(const Segment& segment, const Application& application, const Settings& settings,
            const FileOffer* offer)
      : segment_(segment),
        application_(application),
        venue_(application.invitation.venue),
        settings_(settings),
        offer_(offer) {}

  void complete(Seat& seat);
  // After a failure: stays for a moment, so that ranks on their way and other hosts learn the reason. Returns
  // false if it lacked the means.
  bool linger(const Error& verdict, const FileOffer* offer);

  Progress progress() override;
  Bell* bell() override { return has_duties() ? nullptr : &segment_.header().gathering; }
  void watch(std::vector<pollfd>& watched) override;
  bool crowded() const override { return true; }
  void inspect(Seconds stalled) override;
  void abandon() override { throw interrupted_while_joining(application_.rank); }

 private:
  bool keeps_meeting() const { return core::keeps_meeting(application_); }
  bool has_duties() const {
    return keeps_meeting() || (is_founder_ && venue_.keeper != Venue::Keeper::nobody);
  }
  bool expects_other_hosts() const;
  void take_up_duties();
  std::string advice(std::span<const int> missing) const;
  Error timeout(std::span<const int> missing) const;

  const Segment& segment_;
  const Application& application_;
  const Venue& venue_;
  const Settings& settings_;
  const FileOffer* offer_;
  bool is_founder_ = offer_ != nullptr;
  Seat* seat_ = nullptr;
  Stopwatch stopwatch_;

  std::optional<Reception> reception_;
  std::optional<Envoy> envoy_;
  std::string trouble_;
  Clock::time_point next_attempt_;
};

}  // namespace tutti::core
