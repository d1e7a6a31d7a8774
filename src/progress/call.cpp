#include "progress/call.hpp"

namespace tutti::core {

CallContext::CallContext(std::shared_ptr<const RankResources> owned, Settings own_settings,
                         std::uint64_t parents_world)
    : owned_resources(std::move(owned)),
      settings(std::move(own_settings)),
      world(parents_world != 0 ? parents_world : membership.identity()),
      trace(Trace::open(settings.trace_folder, membership, world, log)) {}

void CallContext::inspect_queue(const Sequencer& queue, const Ticket& ticket, Seconds stalled,
                                const std::function<std::string()>& describe) {
  // A call that is running watches its own deadline, and one that is held up may be behind an early receive.
  if (std::min(stalled, awaiter_of_inspected_work.waited) > watchdog.timeout() && !queue.is_busy() &&
      queue.clock() == ticket.seen_clock)
    watchdog.fail(
        {TUTTI_TIMEOUT,
         fmt::format(
             "rank {} has waited {} to start {}: the stream of an earlier call has not reached that call",
             rank, watchdog.describe(watchdog.timeout()), describe())});
}

}  // namespace tutti::core
