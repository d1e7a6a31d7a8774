// What a rank must know in order to join: the token, and where ranks of different hosts meet.
#pragma once

#include <tutti/tutti.h>

#include <optional>
#include <string>
#include <vector>

#include "bootstrap/placement.hpp"
#include "net/secret.hpp"
#include "net/tcp/listener.hpp"

namespace tutti::core {

struct MeetingPlace {
  enum class Keeper : std::uint8_t {
    // There is no meeting, so all ranks must share a host.
    nobody,
    id_maker,
    // Rank 0 listens at the meeting place's port.
    first_rank,
    // The same, at the port that it has for another communicator.
    first_rank_as_before,
  };

  Keeper keeper = Keeper::nobody;
  std::vector<Address> addresses{};
  // "name:port", to be looked up only if needed, and the variables that gave it.
  std::string endpoint{};
  std::string source{};
  std::uint64_t realm = 0;
  std::uint64_t topic = 0;
  // All ranks are on this machine, so they listen on loopback alone.
  bool confined = true;
  // The secret derives from the job's identity alone, without a token.
  bool can_be_guessed = false;
  bool known_to_span_hosts = false;
  // Rank 0 takes the first free port among the meeting place's and so many after it.
  int spare_ports = 0;
  // Ranks on rank 0's host belong to its job only if they agree on this.
  std::string origin{};
};

struct UniqueId {
  // Opens the meeting in this process, unless TUTTI_MEETING names one.
  static UniqueId issue(const Settings& settings);
  // Opens it in any case. Peers try `preferred` first, unless the settings choose an interface.
  static UniqueId open_here(const Settings& settings, const std::optional<Address>& preferred = {});
  // The same in all processes that give this "host:port" and token. If it is the settings' meeting, which
  // other jobs may have inherited too, they must also be of one job.
  static UniqueId at_endpoint(const std::string& endpoint, const std::string& source,
                              const Settings& settings);
  static UniqueId from_id(const tutti_id& id);
  // All ranks of the job call it. `earlier` is the key of the job's previous communicator, if it has had one.
  static UniqueId from_placement(const Placement& placement, const Settings& settings, const Secret& earlier);

  tutti_id to_id() const;
  // What the ranks of one host meet under. Jobs with different meetings may have one secret.
  Secret secret_of_host(const Settings& settings) const;
  // Where a rank listens for its peers.
  ListenSpec listen_spec(const Settings& settings) const;

  Secret secret;
  MeetingPlace meeting_place;
  // That of the communicator which this one is made from.
  std::optional<ListenSpec> inherited_listen_spec{};
};

}  // namespace tutti::core
