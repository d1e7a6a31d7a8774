#include "runtime/communicator.hpp"

#include "base/trace_format.hpp"
#include "runtime/order_notice.hpp"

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
  std::shared_ptr<const Seat> seat;
  Seat joined = join(application, settings);
  try {
    seat = std::make_shared<const Seat>(std::move(joined));
    return std::make_shared<Communicator>(seat, settings, Lineage{application.invitation, world});
  } catch (...) {
    // The peers have their communicators by now, and their first call is to say why this rank is gone.
    (seat ? *seat : joined).membership->publish_failure(current_error());  // NOLINT(bugprone-use-after-move)
    throw;
  }
}

Communicator::Communicator(std::shared_ptr<const Seat> place, Settings own_settings, Lineage descent)
    : owned_seat(std::move(place)),
      settings(std::move(own_settings)),
      lineage{std::move(descent.invitation), descent.world != 0 ? descent.world : membership.identity()},
      log(settings.log_level, rank),
      calls(membership.segment(), rank),
      health(seat, calls, settings, log, lineage.world),
      mailbox(seat),
      one_sided(topology.ranks()),
      trace(Trace::open(settings.trace_folder, membership, lineage.world, log)),
      selector(topology, rank, parse_preferences(settings.algorithm), settings.reproducible, log),
      executor(seat, health),
      negotiation(rank, topology.ranks(), windows, selector, executor) {
  watch_order_of_sums(*this);
  if (settings.tuning) follow_tuning(*this, lineage.world == membership.identity());
  log.write(LogLevel::info, "joined {} ranks on {} processors with {} bytes of staging each and {} kernels",
            topology.ranks(), topology.processors, topology.staging_bytes, best_kernels().instruction_set);
  if (seat.network)
    log.write(LogLevel::info, "the hosts are {}, over {}, and this rank is known to its peers as {}",
              topology.cluster.describe(), seat.network->describe(),
              membership.card(rank).dialled_address().describe());
}

void Communicator::inspect_queue(const Turns& queue, const Ticket& ticket, Seconds stalled,
                                 const std::function<std::string()>& describe) {
  // A call that is running watches its own deadline, and one that is held up may be behind an early receive.
  if (std::min(stalled, awaiter_of_inspected_work.waited) > health.timeout() && !queue.is_busy() &&
      queue.clock() == ticket.seen_clock)
    health.fail(
        {TUTTI_TIMEOUT,
         fmt::format(
             "rank {} has waited {} to start {}: the stream of an earlier call has not reached that call",
             rank, health.describe(health.timeout()), describe())});
}

}  // namespace tutti::core
