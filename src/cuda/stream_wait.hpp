// How a call waits on the host for its CUDA stream. It finds the rank whose stream holds that one up.
#pragma once

#include "comm/communicator.hpp"
#include "cuda/gpu.hpp"
#include "rma/peer_wait.hpp"

namespace tutti::core::cuda {

class StreamWait : public PeerWait {
 public:
  StreamWait(Communicator& comm, Gpu& gpu, std::function<std::string()> call)
      : PeerWait(comm.rma), gpu_(gpu), call_(std::move(call)) {}

  // For a call whose commands wait for the stamps of peers.
  void use_flags(const DeviceFlags& flags) { flags_ = &flags; }
  void note_need(int peer, std::uint64_t stamp);
  bool has_flags() const { return flags_ != nullptr; }
  std::uint64_t own_stamp() const { return has_flags() ? flags_->stamp_of(context_.rank) : 0; }

  // The call itself knows when the wait is over.
  Progress progress() override { return Progress::blocked; }
  Futex* futex() override { return nullptr; }
  void inspect(Seconds stalled) override;
  std::string describe() const override { return call_(); }

 private:
  struct Need {
    int peer;
    std::uint64_t stamp;
  };

  Peers awaited() override;
  StallCause stall_cause(std::span<const int> peers) override;

  Gpu& gpu_;
  std::function<std::string()> call_;
  const DeviceFlags* flags_ = nullptr;
  // The highest for each peer.
  std::vector<Need> needs_;
};

}  // namespace tutti::core::cuda
