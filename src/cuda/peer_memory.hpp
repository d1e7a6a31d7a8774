// Device memory of which each rank of a host has one part, and reaches all.
#pragma once

#include "comm/communicator.hpp"
#include "cuda/memory.hpp"

namespace tutti::core::cuda {

// Whether the ranks may try to share device memory at all. It is equal on all of them.
inline bool could_share_device_memory(const Topology& topology) {
  return !topology.networked() && topology.ranks() <= kMostDeviceRanks;
}

bool is_in_this_process(const Communicator& comm, int rank);

// So long does a call wait for a peer's memory to be opened, before it goes through the host instead.
inline constexpr Seconds kLongestWaitForOpening{0.1};

// Its members need the GPU's Scope. It may outlive the communicator.
class PeerMemory {
 public:
  // What a rank tells the others.
  struct Offer {
    // For ranks in the same process.
    std::uint64_t key;
    Context context;
    // For the others.
    IpcHandle handle;
    std::uint64_t is_exported;
  };
  // For each rank of the host, a word in shared host memory with a bit for each that has imported its part.
  // CUDA forbids freeing it before they have let go.
  using ImporterMasks = std::vector<std::shared_ptr<Counter>>;

  PeerMemory(Gpu& gpu, const Communicator& comm, std::size_t bytes, ImporterMasks masks);
  PeerMemory(const PeerMemory&) = delete;
  PeerMemory& operator=(const PeerMemory&) = delete;
  ~PeerMemory();

  const Offer& offer() const { return offer_; }
  // Returns whether this rank reaches all parts.
  bool open(std::span<const Offer> offers);
  bool open(int peer, const Offer& offer);
  std::byte* part_of(int rank) const { return parts_[rank].get(); }

 private:
  Memory share(const Offer& offer) const;

  Gpu& gpu_;
  ImporterMasks masks_;
  std::uint64_t bit_;
  Log log_;
  // By rank.
  std::vector<bool> is_here_;
  Offer offer_{};
  std::vector<Memory> parts_;
};

// One part alone, for the ranks of other processes. An import is null if CUDA refuses it.
Memory export_memory(Gpu& gpu, const Communicator& comm, std::size_t bytes, std::shared_ptr<Counter> mask,
                     PeerMemory::Offer& offer);
Memory import_memory(Gpu& gpu, std::uint64_t importer_bit, const PeerMemory::Offer& offer,
                     const std::shared_ptr<Counter>& mask);

}  // namespace tutti::core::cuda
