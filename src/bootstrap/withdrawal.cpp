#include "bootstrap/withdrawal.hpp"

#include <thread>

#include "bootstrap/join.hpp"

namespace tutti::core {

void withdraw(const Application& application, const Settings& settings, const Error& error) {
  const Invitation& invitation = application.invitation;
  const Secret secret = invitation.secret_of_host(settings);
  Stopwatch stopwatch;
  const auto give_up_in_time = [&](int /*pid*/) {
    if (stopwatch.elapsed() > kGraceForLatecomers) throw Error(error);
  };
  bool has_told_host = false;
  bool may_tell_meeting = invitation.venue.keeper != Venue::Keeper::nobody;
  std::optional<Reception> reception;
  std::optional<Envoy> envoy;
  for (; stopwatch.elapsed() < kGraceForLatecomers; std::this_thread::sleep_for(kLongestNap / 25)) {
    try {
      has_told_host = has_told_host || withdraw_from_offer(secret, error, give_up_in_time);
    } catch (const Error&) {
      // A meeting that leaves no descriptor for this could accept nobody either.
      if (reception) may_tell_meeting = false;
      reception.reset();
    }
    // The rank that has made the segment tells the other hosts, provided that there is a meeting.
    if (has_told_host && !keeps_meeting(application)) return;
    try {
      if (!may_tell_meeting || reception) continue;
      if (keeps_meeting(application)) {
        open_meeting(reception, invitation, settings);
        reception->turn_away(error);
        continue;
      }
      if (!envoy) envoy.emplace(nullptr, invitation, addresses_of(invitation.venue, settings));
      may_tell_meeting = !envoy->report(error);
    } catch (const Error&) {
      may_tell_meeting = false;
    }
    if (!may_tell_meeting) envoy.reset();
  }
}

}  // namespace tutti::core
