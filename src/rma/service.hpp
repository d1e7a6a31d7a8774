// A rank's windows and signals, as ranks on other hosts reach them. The rank's own calls move that traffic
// while they wait, and the service thread does at all other times.
#pragma once

#include <map>
#include <mutex>

#include "control/network.hpp"
#include "rma/window_link.hpp"

namespace tutti::core {

class Portal final : public Switchboard::Client {
 public:
  explicit Portal(const Seat& seat) : seat_(seat) {}
  ~Portal() override;

  // For as long as the window lives.
  void expose(const std::shared_ptr<const Window>& window);

  // Of the signals that this rank sends.
  static WindowAddress address_of_signal(int signal) { return {0, signal * sizeof(Counter)}; }

  // Uses the link to a distant rank while no other thread does.
  template <class Use>
  auto with(int peer, Use use) {
    Gate& gate = gate_to(peer);
    const std::lock_guard lock(gate.mutex);
    return use(gate.link);
  }
  // Call it once a call has finished with a link, which the service thread may then have to look at.
  void hand_back(int peer);
  // After a failure.
  void tear();

  bool watch(std::vector<pollfd>& watched) override;
  void attend() override;

 private:
  struct Gate {
    explicit Gate(WindowLink made) : link(std::move(made)) {}

    std::mutex mutex;
    WindowLink link;
    // The service thread does not sleep on its socket.
    std::atomic<bool> unwatched{false};
  };
  struct Service {
    std::shared_ptr<Switchboard> board = Switchboard::of_this_process();
    // By rank, and null for near ones.
    std::vector<std::unique_ptr<Gate>> gates;
    Descriptor always_ready;
    Clock::time_point eager_until;
    std::optional<Switchboard::Subscription> subscription;
  };

  Service& service();
  Gate& gate_to(int peer) { return *service().gates[peer]; }
  std::shared_ptr<std::byte> resolve(int peer, WindowAddress address, std::size_t bytes);

  const Seat& seat_;
  std::mutex windows_mutex_;
  std::map<std::uint64_t, std::weak_ptr<const Window>> windows_;
  std::once_flag opened_;
  // Made at the first use.
  std::unique_ptr<Service> service_;
};

}  // namespace tutti::core
