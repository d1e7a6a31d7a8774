// Keeps what each host knows of the others' ranks up to date: who has left, what has failed, and on request,
// what everyone has called and who waits for whom. It all lands in the host's segment, where a distant rank
// then looks like a near one.
//
// Every rank has links to the hosts 1, 2, 4, ... places ahead of its own, and passes on whatever is new. So
// a change needs few hops, gets round any frozen rank, and a rank's death shows as a closed socket.
#pragma once

#include <list>

#include "control/messages.hpp"
#include "net/event_loop.hpp"
#include "net/tcp/tcp_transport.hpp"

namespace tutti::core {

// When a link breaks, this is how long it may take to learn why.
inline constexpr Seconds kPropagationTime{0.5};

class Overlay final : public EventLoop::Client {
 public:
  Overlay(const Membership& membership, const Cluster& cluster, TcpTransport& transport);
  ~Overlay() override;

  // Passes on what has changed in the segment, without waiting for the next tick.
  void propagate();

  struct UnreachedPeer {
    int rank;
    std::string fault;
  };
  // A partner whose link is not up yet.
  std::optional<UnreachedPeer> unmet();
  // Is notified whenever a partner connects or is lost.
  Futex& futex() { return membership_.segment().header().joining; }

  bool watch(std::vector<pollfd>& watched) override;
  void attend() override;
  bool may_exit(Seconds waited) override;

 private:
  struct Partner {
    int rank;
    ControlConnection connection;
    bool connected = false;
    bool lost = false;
  };

  void receive(Partner& partner);
  void send_changes(bool exiting);
  void send_wait_record_of(int rank);
  // To all partners that are not lost. Only an urgent message goes to those that are frozen.
  void broadcast(MessageType type, std::span<const std::byte> first, std::span<const std::byte> second = {},
                 bool is_urgent = false);

  const Membership& membership_;
  std::list<Partner> partners_;
  // What the partners have been sent.
  std::vector<Report> sent_reports_;
  std::vector<std::uint64_t> sent_wait_records_;
  Inquiry inquiry_;
  bool sent_shared_error_ = false;
  Clock::time_point start_ = Clock::now();
  std::shared_ptr<EventLoop> loop_ = EventLoop::of_this_process();
  std::optional<EventLoop::Subscription> subscription_;
};

}  // namespace tutti::core
