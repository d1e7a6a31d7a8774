// Keeps what each host knows of the others' ranks up to date: who has left, what has failed, and on request,
// what everyone has called and who waits for whom. It all lands in the host's segment, where a distant rank
// then looks like a near one.
//
// Every rank has links to the hosts 1, 2, 4, ... places ahead of its own, and passes on whatever is new. So
// news needs few hops, gets round any frozen rank, and a rank's death shows as a closed socket.
#pragma once

#include <list>

#include "control/messages.hpp"
#include "net/event_loop.hpp"
#include "net/tcp/tcp_transport.hpp"

namespace tutti::core {

// When a link breaks, this is how long it may take to hear why.
inline constexpr Seconds kTimeForNews{0.5};

class Gossip final : public Switchboard::Client {
 public:
  Gossip(const Membership& membership, const Cluster& cluster, TcpCarrier& carrier);
  ~Gossip() override;

  // Passes on what has changed in the segment, without waiting for the next tick.
  void spread();

  struct Stranger {
    int rank;
    std::string fault;
  };
  // A partner whose link is not up yet.
  std::optional<Stranger> unmet();
  // Rings whenever a partner is met or lost.
  Bell& bell() { return membership_.segment().header().gathering; }

  bool watch(std::vector<pollfd>& watched) override;
  void attend() override;
  bool may_exit(Seconds waited) override;

 private:
  struct Partner {
    int rank;
    Conversation conversation;
    bool met = false;
    bool lost = false;
  };

  void hear(Partner& partner);
  void tell(bool parting);
  void tell_note_of(int rank);

  const Membership& membership_;
  std::list<Partner> partners_;
  // What the partners have been told.
  std::vector<Report> told_;
  std::vector<std::uint64_t> told_notes_;
  Inquiry inquiry_;
  bool told_verdict_ = false;
  Clock::time_point start_ = Clock::now();
  std::shared_ptr<Switchboard> board_ = Switchboard::of_this_process();
  std::optional<Switchboard::Subscription> subscription_;
};

}  // namespace tutti::core
