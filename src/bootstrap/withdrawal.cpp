#include "bootstrap/withdrawal.hpp"

#include "bootstrap/join.hpp"

namespace tutti::core {

void withdraw(const JoinRequest& join_request, const Settings& settings, const Error& error) {
  const UniqueId& unique_id = join_request.unique_id;
  const Secret secret = unique_id.secret_of_host(settings);
  Stopwatch stopwatch;
  const auto give_up_in_time = [&](int /*pid*/) {
    if (stopwatch.elapsed() > kGraceForLatecomers) throw Error(error);
  };
  bool has_told_host = false;
  bool may_tell_meeting = unique_id.meeting_place.keeper != MeetingPlace::Keeper::nobody;
  std::optional<BootstrapServer> server;
  std::optional<BootstrapClient> client;
  const auto tell = [&] {
    try {
      has_told_host = has_told_host || withdraw_from_offer(secret, error, give_up_in_time);
    } catch (const Error&) {
      // A meeting that leaves no descriptor for this could accept nobody either.
      if (server) may_tell_meeting = false;
      server.reset();
    }
    // The rank that has made the segment tells the other hosts, provided that there is a meeting.
    if (has_told_host && !keeps_meeting(join_request)) return true;
    try {
      if (!may_tell_meeting || server) return false;
      if (keeps_meeting(join_request)) {
        open_meeting(server, unique_id, settings);
        server->refuse_all(error);
        return false;
      }
      if (!client)
        client.emplace(nullptr, unique_id, addresses_of(unique_id.meeting_place, settings),
                       TlsContext::of(settings));
      may_tell_meeting = !client->report(error);
    } catch (const Error&) {
      may_tell_meeting = false;
    }
    if (!may_tell_meeting) client.reset();
    return false;
  };
  // By reference, since memory may be what has run out.
  wait_until(std::ref(tell), kGraceForLatecomers);
}

}  // namespace tutti::core
