// Where a GPU finds the rows of an exchange. Each area of a window takes memory only as its rows come.
#pragma once

#include "cuda/peer_memory.hpp"
#include "moe/context.hpp"

namespace tutti::core::cuda {

// Its members need the GPU's Scope.
class RowMemory {
 public:
  RowMemory() = default;
  RowMemory(const RowMemory&) = delete;
  RowMemory& operator=(const RowMemory&) = delete;
  virtual ~RowMemory() = default;

  // These three are as in RowMover.
  virtual std::byte* rows_in(Communicator& comm, const moe::Context& context, moe::Area area,
                             std::size_t bytes) = 0;
  virtual std::span<const std::byte> room(const moe::Context& context, int region) const = 0;
  virtual void prepare_to_read(Communicator& /*comm*/, const moe::Context& /*context*/,
                               moe::Direction /*direction*/, int /*region*/) {}

 protected:
  // An area that has to grow gets new memory. Freeing the old would wait for all streams, so that is left to
  // a sweep, and doubling bounds it.
  struct Extent {
    std::size_t grown(std::size_t wanted, std::size_t most) const {
      return std::max(wanted,
                      std::min(round_up(std::max(wanted + wanted / 4 + 1, 2 * bytes), 2 * kMiB), most));
    }
    bool holds(std::size_t wanted) const { return memory && wanted <= bytes; }
    std::span<const std::byte> span() const { return {memory.get(), bytes}; }

    Memory memory;
    std::size_t bytes = 0;
  };
};

// In the host's windows, pinned.
std::shared_ptr<RowMemory> pinned_rows(Gpu& gpu);
// In device memory. A rank calls this before it offers `probe`, and the result before it votes, which is
// while all ranks are still there.
using Connect =
    std::function<std::shared_ptr<RowMemory>(const Communicator&, std::span<const PeerMemory::Offer>)>;
Connect rows_on_devices(Gpu& gpu, const PeerMemory::Offer& probe);

}  // namespace tutti::core::cuda
