// What the collectives of a communicator keep from call to call.
#pragma once

#include "collective/executor.hpp"
#include "collective/negotiation.hpp"
#include "collective/user_operators.hpp"
#include "progress/call.hpp"

namespace tutti::core {

struct CollectiveEngine {
  CollectiveEngine(CallContext& owner, const WindowTable& registered)
      : context(owner),
        windows(registered),
        selector(owner.topology, owner.rank, parse_preferences(owner.settings.algorithm),
                 owner.settings.reproducible, owner.log),
        executor(owner.resources, owner.watchdog),
        negotiation(owner.rank, owner.topology.ranks(), windows, selector, executor) {}

  CallContext& context;
  UserOperators operators;

  // The rest belongs to the collective that has the turn.
  const WindowTable& windows;
  Selector selector;
  Executor executor;
  Negotiation negotiation;
  int calls_since_audit = 0;
  Choice postponed;
};

}  // namespace tutti::core
