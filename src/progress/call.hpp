// What all calls of a communicator share, whichever engine runs them.
#pragma once

#include <functional>
#include <memory>

#include "progress/sequencer.hpp"
#include "watchdog/trace.hpp"
#include "watchdog/watchdog.hpp"

namespace tutti::core {

struct CallContext {
  // `parents_world` is 0 unless the communicator is made from another.
  CallContext(std::shared_ptr<const RankResources> owned, Settings own_settings, std::uint64_t parents_world);

  void abort() {
    watchdog.abort();
    sequencer.futex().notify();
  }

  // Runs an enlisted call to its end.
  template <class Op>
  void run(Op& call) {
    if (trace) [[unlikely]]
      return trace->run(call);
    drive(call);
  }
  std::unique_ptr<Operation> traced(std::unique_ptr<Operation> call) const {
    return trace ? trace->wrap(std::move(call)) : std::move(call);
  }

  // Applies the timeout to a call that waits for its turn.
  void inspect_queue(const Sequencer& queue, const Ticket& ticket, Seconds stalled,
                     const std::function<std::string()>& describe);
  void inspect_queue(const Ticket& ticket, Signature call, Seconds stalled) {
    inspect_queue(sequencer, ticket, stalled, [&] { return call.describe(membership.words()); });
  }

  const std::shared_ptr<const RankResources> owned_resources;
  const RankResources& resources = *owned_resources;
  const Membership& membership = *resources.membership;
  const Topology& topology = resources.topology;
  const int rank = membership.rank();
  const Settings settings;
  // Equal for all that descend from one communicator, which is their world.
  const std::uint64_t world;
  const Log log{settings.log_level, rank};

  FlightRecorder calls{membership.segment(), rank};
  Watchdog watchdog{resources, calls, settings, log, world};
  // Of the collectives.
  Sequencer sequencer;
  // Null unless TUTTI_TRACE is set.
  const std::unique_ptr<Trace> trace;
};

// An operation that waits, and gives up, as its communicator does.
class Call : public Operation {
 public:
  WaitPolicy policy() const final { return context_.settings.wait; }
  bool crowded() const final { return context_.topology.crowded(); }
  void abandon() final { context_.abort(); }

 protected:
  explicit Call(CallContext& context) : context_(context) {}

  const Vocabulary& words() const { return context_.membership.words(); }

  CallContext& context_;
};

}  // namespace tutti::core
