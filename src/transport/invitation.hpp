// What a rank must know in order to join: the token, and where ranks of different hosts meet.
#pragma once

#include <tutti/tutti.h>

#include <optional>
#include <string>
#include <vector>

#include "transport/launcher.hpp"
#include "transport/secret.hpp"
#include "transport/tcp/door.hpp"

namespace tutti::core {

struct Venue {
  enum class Keeper : std::uint8_t {
    // There is no meeting, so all ranks must share a host.
    nobody,
    id_maker,
    // Rank 0 listens at the venue's port.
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
  bool known_to_span_hosts = false;
};

struct Invitation {
  // Opens the meeting in this process, unless the settings name one.
  static Invitation issue(const Settings& settings);
  static Invitation from_id(const tutti_id& id);
  // For the communicator with this number among those of the job.
  static Invitation from_placement(const Placement& placement, const Settings& settings,
                                   std::uint64_t number);

  tutti_id to_id() const;
  // What the ranks of one host meet under. Jobs with different meetings may have one secret.
  Secret secret_of_host(const Settings& settings) const;
  // Where a rank listens for its peers.
  Frontage frontage(const Settings& settings) const;

  Secret secret;
  Venue venue;
  // That of the communicator which this one is made from.
  std::optional<Frontage> inherited_frontage{};
};

}  // namespace tutti::core
