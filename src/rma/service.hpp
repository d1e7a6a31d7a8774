// A rank's windows and signals, as ranks on other hosts reach them. The rank's own calls move that traffic
// while they wait, and the service thread does at all other times.
#pragma once

#include <map>
#include <mutex>

#include "control/network.hpp"
#include "rma/window_link.hpp"

namespace tutti::core {

class RmaService final : public EventLoop::Client {
 public:
  explicit RmaService(const RankResources& resources)
      : resources_(resources), counts_(resources.topology.ranks() * sizeof(SignalCounts)) {}
  ~RmaService() override;

  // For as long as the window lives.
  void expose(const std::shared_ptr<const Window>& window);

  // How many of each signal have come from `peer`, and how many this rank's calls have asked for.
  Signals& signals_from(int peer) const {
    const int rank = resources_.membership->rank();
    return resources_.topology.near(rank, peer) ? resources_.membership->segment().channel(peer, rank).signals
                                                : counts_of(peer).from_afar;
  }
  Signals& claimed_signals(int peer) const { return counts_of(peer).claimed; }
  // Of the signals that this rank sends.
  static WindowAddress address_of_signal(int signal) { return {0, signal * sizeof(Counter)}; }

  // Uses the link to a distant rank while no other thread does.
  template <class Use>
  auto with(int peer, Use use) {
    LockedLink& entry = link_to(peer);
    const std::lock_guard lock(entry.mutex);
    return use(entry.link);
  }
  // Call it once a call has finished with a link, which the service thread may then have to look at.
  void hand_back(int peer);
  // After a failure: no link touches memory again.
  void abandon();

  bool watch(std::vector<pollfd>& watched) override;
  void attend() override;

 private:
  struct LockedLink {
    explicit LockedLink(WindowLink made) : link(std::move(made)) {}

    std::mutex mutex;
    WindowLink link;
    // The service thread does not sleep on its socket.
    std::atomic<bool> unwatched{false};
  };
  struct State {
    std::shared_ptr<EventLoop> loop = EventLoop::of_this_process();
    // By rank, and null for near ones.
    std::vector<std::unique_ptr<LockedLink>> links;
    Descriptor always_ready;
    Clock::time_point eager_until;
    bool was_in_a_write = false;
    std::optional<EventLoop::Subscription> subscription;
  };

  struct SignalCounts {
    Signals from_afar;
    Signals claimed;
  };

  SignalCounts& counts_of(int peer) const { return reinterpret_cast<SignalCounts*>(counts_.data())[peer]; }
  State& state();
  LockedLink& link_to(int peer) { return *state().links[peer]; }
  std::shared_ptr<std::byte> resolve(int peer, WindowAddress address, std::size_t bytes);

  const RankResources& resources_;
  // By rank.
  const PrivatePages counts_;
  std::mutex windows_mutex_;
  std::map<std::uint64_t, std::weak_ptr<const Window>> windows_;
  std::once_flag opened_;
  // Made at the first use.
  std::unique_ptr<State> state_;
};

}  // namespace tutti::core
