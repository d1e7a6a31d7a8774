// The shareable allocations that the ranks of one communicator have lent each other for collectives. All
// ranks see the same calls, so they agree on which are new.
#pragma once

#include <array>
#include <map>
#include <mutex>
#include <optional>

#include "net/event_loop.hpp"
#include "plan/layout.hpp"
#include "progress/call.hpp"
#include "rma/allocations.hpp"
#include "shm/fd_passing.hpp"

namespace tutti::core {

// An empty buffer has no file.
struct SharedAddress {
  FileIdentity file;
  std::uint64_t offset = 0;
};

// A rank's input and output.
using SharedBuffers = std::array<SharedAddress, 2>;

class LentMemory final : public EventLoop::Client {
 public:
  // With which a peer fetches the allocations of a rank's buffers.
  using Secrets = std::array<Secret, 2>;

  explicit LentMemory(CallContext& context) : context_(context) {}

  // Empty unless one allocation of this process holds it.
  static std::optional<SharedAddress> locate(const Layout& buffer);

  // What follows is for a call that has begun here and not ended. At other times the service thread unmaps
  // what its owners have freed.
  void begin_call();
  void end_call();

  bool is_known(SharedAddress address) const;
  // Of a known address.
  std::byte* resolve(SharedAddress address) const;

  // The three steps of introducing new allocations, between which the ranks exchange the results. A shortage
  // in one of them only makes `fetch` return false on some rank.
  Secrets offer(const std::array<Layout, 2>& own);
  bool fetch(const SharedBuffers& buffers, const Secrets& secrets);
  void conclude(bool have_all_fetched);

 private:
  bool watch(std::vector<pollfd>& /*watched*/) override { return true; }
  void attend() override;
  void sweep();

  CallContext& context_;
  std::map<FileIdentity, std::shared_ptr<Mapping>> known_;
  std::array<std::unique_ptr<FileOffer>, 2> offers_;
  // Guards these two, and `known_` outside calls.
  std::mutex mutex_;
  bool is_in_call_ = false;
  bool is_sweep_due_ = false;
  std::optional<EventLoop::Subscription> subscription_;
};

}  // namespace tutti::core
