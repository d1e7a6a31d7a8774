#pragma once

#include <memory>

#include "runtime/call_log.hpp"
#include "runtime/executor.hpp"
#include "runtime/health.hpp"
#include "runtime/mailbox.hpp"
#include "runtime/negotiation.hpp"
#include "runtime/turns.hpp"
#include "runtime/user_operators.hpp"
#include "runtime/window_table.hpp"
#include "select/selector.hpp"
#include "transport/membership.hpp"

namespace tutti::core {

// The state of one rank. Calls are operations on it.
struct Communicator {
  Communicator(std::unique_ptr<Membership> seat, const Settings& settings, const Preferences& preferences);

  const std::unique_ptr<Membership> membership;
  const int rank;
  const Topology topology;
  const Log log;

  CallLog calls;
  Health health;
  UserOperators operators;
  Mailbox mailbox;
  Turns turns;

  // These belong to the collective that has the turn.
  Selector selector;
  Executor executor;
  WindowTable windows;
  Negotiation negotiation;
  int calls_since_audit = 0;
};

}  // namespace tutti::core
