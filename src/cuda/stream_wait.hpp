// Waits on the host for a CUDA stream, and finds the rank whose stream holds it up.
#pragma once

#include "comm/communicator.hpp"
#include "cuda/submission.hpp"
#include "rma/peer_wait.hpp"

namespace tutti::core::cuda {

// It ends when the submission is complete.
class StreamWait final : public PeerWait {
 public:
  StreamWait(Communicator& comm, const Submission& submission, std::function<std::string()> call)
      : PeerWait(comm.rma), submission_(submission), call_(std::move(call)) {}

  Progress progress() override;
  Futex* futex() override { return nullptr; }
  void inspect(Seconds stalled) override;
  std::string describe() const override { return call_(); }

 private:
  Peers awaited() override;
  StallCause stall_cause(std::span<const int> peers) override;

  const Submission& submission_;
  std::function<std::string()> call_;
  std::uint64_t seen_ = 0;
};

// Seals a submission that waits for no peer, and returns once the stream has passed it.
void synchronize(Communicator& comm, Submission& submission, std::string_view call);

}  // namespace tutti::core::cuda
