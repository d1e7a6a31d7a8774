// Keeps what each host knows of the others' ranks up to date: who has left, what has failed, and on request,
// what everyone has called and who waits for whom. It all lands in the host's segment, where a distant rank
// then looks like a near one.
//
// Every rank has links to the hosts 1, 2, 4, ... places ahead of its own, and passes on whatever is new. So
// a change needs few hops, gets round any frozen rank, and a rank's death shows as a closed socket.
//
// The answers to a ping travel as in Bruck's all-gather: a link that leads d hosts ahead waits for those of
// the d hosts up to this one. So a ping costs each link a few short messages, however large the job.
#pragma once

#include <list>
#include <map>

#include "control/change_list.hpp"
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

  // Other hosts know only the latest few calls of this rank, so if it has run ahead, it alone can find where
  // one of them went wrong. The service thread looks after each ping.
  using Audit = std::optional<Error> (*)(const Membership&);
  void audit_with(Audit audit) { audit_.store(audit, std::memory_order_release); }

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
    // How many hosts ahead it is, or all of them if it is only behind.
    int distance;
    ControlConnection connection;
    ChangeList::Version version = 0;
    // The latest ping whose answers it has been sent, and how often it has been sent news in this tick.
    std::uint64_t served_ping = 0;
    int sends = 0;
    bool connected = false;
    bool lost = false;
  };

  void receive(Partner& partner);
  void send_changes(bool is_urgent);
  bool take_up_ping();
  void audit_news();
  bool is_gathering_answers();
  void send_wait_records();
  void send_shared_error();
  // To all partners that are neither lost nor frozen.
  void broadcast(MessageType type, std::span<const std::byte> first, std::span<const std::byte> second = {});
  void announce_exit();

  const Membership& membership_;
  const Cluster cluster_;
  std::list<Partner> partners_;
  ChangeList changes_;
  // Of the ranks of this host, the versions that the partners have been sent.
  std::map<int, std::uint64_t> sent_wait_records_;
  std::uint64_t ping_ = 0;
  Clock::time_point pinged_at_;
  // Of the oldest ping that still lacks answers.
  Clock::time_point gathering_since_;
  // This host and those before it that have answered in full.
  int answered_hosts_ = 0;
  Clock::time_point tick_began_;
  int pings_in_tick_ = 0;
  std::atomic<Audit> audit_{nullptr};
  ChangeList::Version audited_version_ = 0;
  Clock::time_point audited_at_;
  bool sent_shared_error_ = false;
  Clock::time_point start_ = Clock::now();
  std::shared_ptr<EventLoop> loop_ = EventLoop::of_this_process();
  std::optional<EventLoop::Subscription> subscription_;
};

}  // namespace tutti::core
