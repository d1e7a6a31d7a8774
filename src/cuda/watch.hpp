// Waits on the host for a CUDA stream, and finds the rank whose stream holds it up.
#pragma once

#include "comm/communicator.hpp"
#include "cuda/submission.hpp"
#include "rma/peer_wait.hpp"

namespace tutti::core::cuda {

// It ends when the flight has landed.
class Watch final : public PeerWait {
 public:
  Watch(Communicator& comm, const Flight& flight, std::function<std::string()> call)
      : PeerWait(comm.rma), flight_(flight), call_(std::move(call)) {}

  Progress progress() override;
  Bell* bell() override { return nullptr; }
  void inspect(Seconds stalled) override;
  std::string describe() const override { return call_(); }

 private:
  Peers awaited() override;
  Holdup holdup(std::span<const int> peers) override;

  const Flight& flight_;
  std::function<std::string()> call_;
  std::uint64_t seen_ = 0;
};

// Seals a flight that waits for no peer, and returns once the stream has passed it.
void land(Communicator& comm, Flight& flight, std::string_view call);

}  // namespace tutti::core::cuda
