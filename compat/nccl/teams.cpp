// How a communicator's ranks fall into teams, and what else programs can ask about it.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "collective/platform.hpp"
#include "nccl/common.hpp"

using namespace tutti::compat;
using namespace tutti::compat::nccl;

// All teams have one size, so it divides the length of every run of ranks on one host.
ncclTeam nccl::lsa_team_of(const tutti::Communicator& comm) {
  int shares_memory = 0;
  require_ok(tutti_comm_shares_memory(comm.get(), &shares_memory));
  if (shares_memory == 0 || has_real_devices()) return {1, 0, 1};
  std::vector<int> hosts(comm.size());
  require_ok(tutti_comm_hosts(comm.get(), hosts.data()));
  int size = comm.size();
  for (int rank = 1; rank < comm.size(); ++rank)
    if (hosts[rank] != hosts[rank - 1]) size = std::gcd(size, rank);
  return {size, comm.rank() % size, 1};
}

// An older struct ends earlier, and what a newer one adds is absent.
void nccl::describe(ncclComm_t comm, ncclCommProperties_t* properties) {
  const ncclCommProperties_t& given = require(properties, "properties");
  if (given.size < offsetof(ncclCommProperties_t, deviceApiSupport) || given.magic != NCCL_API_MAGIC)
    fail(Fault::bad_value, "the properties are not initialised; start from NCCL_COMM_PROPERTIES_INITIALIZER");
  const auto rank = ready_comm(comm)->rank;
  const auto whole = rank->comm();
  ncclCommProperties_t known;
  std::memset(&known, 0, sizeof known);
  std::memcpy(&known, &given, offsetof(ncclCommProperties_t, rank));
  known.rank = whole->rank();
  known.nRanks = whole->size();
  known.cudaDev = rank->device().ordinal;
  known.nvmlDev = rank->device().physical;
  known.nLsaTeams = whole->size() / lsa_team_of(*whole).nRanks;
  known.hostRmaSupport = !has_real_devices();
  std::memset(properties, 0, known.size);
  std::memcpy(properties, &known, std::min(known.size, sizeof known));
}

namespace {

// These calls have no result code, so a bad communicator gives a team without ranks.
template <class Find>
ncclTeam team_from(ncclComm_t comm, Find find, const char* function = __builtin_FUNCTION()) {
  ncclTeam team{0, 0, 1};
  guard([&] { team = find(*ready_comm(comm)->rank->comm()); }, function);
  return team;
}

}  // namespace

ncclResult_t pncclCommQueryPropertiesOnCpu(ncclComm_t comm, ncclCommProperties_t* properties) {
  return guard(
      [&] {
        describe(comm, properties);
        if (properties->size >= sizeof *properties) properties->deviceApiSupport = !has_real_devices();
      },
      "ncclCommQueryProperties");
}

ncclTeam_t pncclTeamWorld(ncclComm_t comm) {
  return team_from(comm, [](const tutti::Communicator& whole) {
    return ncclTeam{whole.size(), whole.rank(), 1};
  });
}

ncclTeam_t pncclTeamLsa(ncclComm_t comm) { return team_from(comm, lsa_team_of); }

ncclTeam_t pncclTeamRail(ncclComm_t comm) {
  return team_from(comm, [](const tutti::Communicator& whole) {
    const int size = lsa_team_of(whole).nRanks;
    return ncclTeam{whole.size() / size, whole.rank() / size, size};
  });
}

int pncclTeamRankToWorld(ncclComm_t comm, ncclTeam_t team, int rank) {
  return pncclTeamWorld(comm).rank + (rank - team.rank) * team.stride;
}

int pncclTeamRankToLsa(ncclComm_t comm, ncclTeam_t team, int rank) {
  return pncclTeamLsa(comm).rank + (rank - team.rank) * team.stride;
}
