#pragma once

#include <memory>

#include "runtime/departure.hpp"
#include "runtime/executor.hpp"
#include "runtime/health.hpp"
#include "runtime/mailbox.hpp"
#include "runtime/negotiation.hpp"
#include "runtime/portal.hpp"
#include "runtime/trace.hpp"
#include "runtime/turns.hpp"
#include "runtime/user_operators.hpp"
#include "runtime/window_table.hpp"
#include "select/selector.hpp"
#include "transport/call_log.hpp"
#include "transport/rendezvous.hpp"

namespace tutti::core {

// Where a communicator comes from, and so what those that are made from it need.
struct Lineage {
  Invitation invitation;
  // Equal for all that descend from one communicator, which is their world.
  std::uint64_t world = 0;
};

// A rank's one-sided calls to one peer.
struct OneSidedOrder {
  Turns turns;
  // Set as soon as a call is made, while a group gives it its turn only later.
  std::atomic<bool> is_used{false};
};

// The state of one rank. Calls are operations on it. A forked child must never destroy one.
struct Communicator : std::enable_shared_from_this<Communicator> {
  // Reads the files that the settings name. A bad value is refused before any peer is involved, and so leaves
  // no trace.
  static Settings prepare(Settings settings);
  // Takes prepared settings, and returns once all ranks have joined.
  static std::shared_ptr<Communicator> create(const Application& application, const Settings& settings,
                                              std::uint64_t world = 0);

  Communicator(std::shared_ptr<const Seat> place, Settings own_settings, Lineage descent);

  void abort() {
    health.abort();
    turns.bell().ring();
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
  void inspect_queue(const Turns& queue, const Ticket& ticket, Seconds stalled,
                     const std::function<std::string()>& describe);
  void inspect_queue(const Ticket& ticket, Signature call, Seconds stalled) {
    inspect_queue(turns, ticket, stalled, [&] { return call.describe(); });
  }

  const std::shared_ptr<const Seat> owned_seat;
  const Seat& seat = *owned_seat;
  const Membership& membership = *seat.membership;
  const Topology& topology = seat.topology;
  const int rank = membership.rank();
  const Settings settings;
  const Lineage lineage;
  const Log log;

  CallLog calls;
  Health health;
  UserOperators operators;
  Mailbox mailbox;
  Portal portal{seat};
  // Of the collectives.
  Turns turns;
  // By peer.
  std::vector<OneSidedOrder> one_sided;
  // Null unless TUTTI_TRACE is set.
  const std::unique_ptr<Trace> trace;

  // Of its first collective on a CUDA stream.
  std::atomic<int> device{-1};

  // These belong to the collective that has the turn.
  Selector selector;
  Executor executor;
  WindowTable windows;
  Negotiation negotiation;
  int calls_since_audit = 0;
  Choice postponed;
  // What its deputies keep from call to call.
  std::shared_ptr<void> device_state;

  Departure departure{*this};
};

// An operation that waits, and gives up, as its communicator does.
class Call : public Operation {
 public:
  WaitPolicy policy() const final { return comm_.settings.wait; }
  bool crowded() const final { return comm_.topology.crowded(); }
  void abandon() final { comm_.abort(); }

 protected:
  explicit Call(Communicator& comm) : comm_(comm) {}

  Communicator& comm_;
};

}  // namespace tutti::core
