#pragma once

#include <memory>
#include <mutex>

#include "bootstrap/rendezvous.hpp"
#include "collective/engine.hpp"
#include "comm/departure.hpp"
#include "p2p/message_call.hpp"
#include "rma/engine.hpp"

namespace tutti::core {

// The state of one rank: an engine for each kind of call. A forked child must never destroy one.
struct Communicator : CallContext, std::enable_shared_from_this<Communicator> {
  // Reads the files that the settings name. A bad value is refused before any peer is involved, and so leaves
  // no trace.
  static Settings prepare(Settings settings);
  // Takes prepared settings, and returns once all ranks have joined.
  static std::shared_ptr<Communicator> create(const JoinRequest& join_request, const Settings& settings,
                                              std::uint64_t world = 0);

  Communicator(std::shared_ptr<const RankResources> owned, Settings own_settings, UniqueId id,
               std::uint64_t parents_world = 0);

  // The first argument of a call's constructor.
  template <class Op>
  typename Op::Engine& engine_for() {
    return std::get<typename Op::Engine&>(std::tie(*this, p2p, rma, collectives));
  }

  // Sub-communicators derive theirs from it.
  const UniqueId unique_id;

  P2pEngine p2p{*this};
  RmaEngine rma{*this};
  CollectiveEngine collectives{*this, rma.windows};

  // Of its first collective on a CUDA stream.
  std::atomic<int> device{-1};
  // What its calls on CUDA streams keep from one to the next.
  std::once_flag makes_device_state;
  std::shared_ptr<void> device_state;

  Departure departure{*this};
};

}  // namespace tutti::core
