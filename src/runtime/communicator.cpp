#include "runtime/communicator.hpp"

#include "base/trace_format.hpp"

namespace tutti::core {

namespace {

// Sub-communicators have other shapes as a matter of course, and frameworks make many communicators.
void follow_tuning(Communicator& comm, bool is_world) {
  static std::atomic<bool> warned{false};
  Tuning tuning = Tuning::from_json(*comm.settings.tuning);
  const std::string difference = tuning.difference_from(comm.topology);
  if (difference.empty()) return comm.selector.follow(std::move(tuning));
  comm.log.write(is_world && comm.rank == 0 && !warned.exchange(true) ? LogLevel::warn : LogLevel::info,
                 "TUTTI_TUNING is not used, since the table was made with {}; run `tutti tune` for this job",
                 difference);
}

}  // namespace

Settings Communicator::prepare(Settings settings) {
  parse_preferences(settings.algorithm);
  if (!settings.tuning) read_tuning(settings);
  prepare_trace_folder(settings.trace_folder);
  return settings;
}

std::shared_ptr<Communicator> Communicator::create(const Application& application, const Settings& settings,
                                                   std::uint64_t world) {
  return std::make_shared<Communicator>(join(application, settings), settings,
                                        Lineage{application.invitation, world});
}

Communicator::Communicator(Seat place, Settings own_settings, Lineage descent)
    : seat(std::move(place)),
      settings(std::move(own_settings)),
      lineage{std::move(descent.invitation), descent.world != 0 ? descent.world : membership.identity()},
      log(settings.log_level, rank),
      calls(membership.segment(), rank),
      health(seat, calls, settings, log, lineage.world),
      mailbox(seat),
      trace(Trace::open(settings.trace_folder, membership, lineage.world, log)),
      selector(topology, rank, parse_preferences(settings.algorithm), settings.reproducible, log),
      executor(seat, health),
      negotiation(rank, topology.ranks(), windows, selector, executor) {
  if (settings.tuning) follow_tuning(*this, lineage.world == membership.identity());
  log.write(LogLevel::info, "joined {} ranks on {} processors with {} bytes of staging each and {} kernels",
            topology.ranks(), topology.processors, topology.staging_bytes, best_kernels().instruction_set);
  if (seat.network)
    log.write(LogLevel::info, "the hosts are {}, over {}, and this rank is known to its peers as {}",
              topology.cluster.describe(), seat.network->describe(),
              membership.card(rank).dialled_address().describe());
}

void Communicator::inspect_queue(const Ticket& ticket, Signature call, Seconds stalled) {
  // A call that is running watches its own deadline.
  if (stalled > health.timeout() && !turns.is_busy() && turns.clock() == ticket.seen_clock)
    health.fail(
        {TUTTI_TIMEOUT,
         fmt::format(
             "rank {} has waited {} to start {}: the stream of an earlier call has not reached that call",
             rank, health.describe(health.timeout()), call.describe())});
}

}  // namespace tutti::core
