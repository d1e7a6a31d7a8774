// The roster as it travels. Every host gets all of it, and most bytes of a peer info repeat those of the
// last.
#pragma once

#include <span>
#include <vector>

#include "shm/peer_info.hpp"

namespace tutti::core {

std::vector<std::byte> pack_roster(std::span<const PeerInfo> roster);
// Refuses more than `ranks` peer infos.
std::vector<PeerInfo> unpack_roster(std::span<const std::byte> packed, int ranks);

}  // namespace tutti::core
