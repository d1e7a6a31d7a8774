// What the windows and one-sided calls of a communicator share.
#pragma once

#include "progress/call.hpp"
#include "rma/service.hpp"
#include "rma/window_table.hpp"

namespace tutti::core {

struct RmaEngine {
  // The one-sided calls to one peer.
  struct Order {
    Sequencer sequencer;
    // Set as soon as a call is made, while a group gives it its turn only later.
    std::atomic<bool> is_used{false};
  };

  explicit RmaEngine(CallContext& owner)
      : context(owner), service(owner.resources), order_by_peer(owner.topology.ranks()) {}

  CallContext& context;
  RmaService service;
  WindowTable windows;
  std::vector<Order> order_by_peer;
};

}  // namespace tutti::core
