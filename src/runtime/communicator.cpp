#include "runtime/communicator.hpp"

namespace tutti::core {

Communicator::Communicator(std::unique_ptr<Membership> seat, const Settings& settings,
                           const Preferences& preferences)
    : membership(std::move(seat)),
      rank(membership->rank()),
      topology(membership->topology()),
      log(settings.log_level, rank),
      calls(membership->segment(), rank),
      health(*membership, calls, settings.timeout, log),
      mailbox(membership->segment(), rank),
      selector(topology, rank, preferences, log),
      executor(membership->segment(), rank, health),
      negotiation(rank, topology.ranks, windows, selector, executor) {
  log.write(LogLevel::info, "joined {} ranks on {} processors with {} bytes of staging each and {} kernels",
            topology.ranks, topology.processors, topology.staging_bytes, best_kernels().instruction_set);
}

}  // namespace tutti::core
