#include "runtime/communicator.hpp"

namespace tutti::core {

std::shared_ptr<Communicator> Communicator::create(const Application& application, const Settings& settings,
                                                   std::uint64_t world) {
  // A bad value is refused before any peer is involved, and so leaves no trace.
  parse_preferences(settings.algorithm);
  return std::make_shared<Communicator>(join(application, settings), settings,
                                        Lineage{application.invitation, world});
}

Communicator::Communicator(Seat place, Settings own_settings, Lineage descent)
    : seat(std::move(place)),
      settings(std::move(own_settings)),
      lineage(std::move(descent)),
      log(settings.log_level, rank),
      calls(membership.segment(), rank),
      health(seat, calls, settings, log),
      mailbox(seat),
      selector(topology, rank, parse_preferences(settings.algorithm), settings.reproducible, log),
      executor(seat, health),
      negotiation(rank, topology.ranks(), windows, selector, executor) {
  if (membership.card(rank).world_rank == TUTTI_NO_RANK) lineage.world = membership.card(0).host;
  log.write(LogLevel::info, "joined {} ranks on {} processors with {} bytes of staging each and {} kernels",
            topology.ranks(), topology.processors, topology.staging_bytes, best_kernels().instruction_set);
  if (seat.network)
    log.write(LogLevel::info, "the hosts are {}, over {}, and this rank is known to its peers as {}",
              topology.cluster.describe(), seat.network->describe(),
              membership.card(rank).dialled_address().describe());
}

}  // namespace tutti::core
