// Speaks for one host at the meeting. It belongs to the rank that made the host's segment, and never blocks.
#pragma once

#include <memory>
#include <optional>

#include "bootstrap/unique_id.hpp"
#include "control/connection.hpp"
#include "net/tcp/tcp_link.hpp"
#include "shm/segment.hpp"

namespace tutti::core {

// `roster` is what the meeting has sent.
void seat_distant_ranks(const Segment& segment, std::span<const Card> roster, const Address& meeting);

class Envoy {
 public:
  // `addresses` are those of the venue. Without a segment it can only report.
  Envoy(const Segment* segment, const Invitation& invitation, std::vector<Address> addresses)
      : segment_(segment), invitation_(invitation), addresses_(std::move(addresses)) {}

  // Hands in cards and writes what it hears into the segment. Returns whether the roster has come.
  bool advance();
  void watch(std::vector<pollfd>& watched) const;
  // Tells the other hosts why this one gives up. False if it has not reached the meeting yet.
  bool report(const Error& verdict);
  // Why it is not in touch with the meeting, or empty if it is.
  std::string trouble() const;

 private:
  struct Visit {
    explicit Visit(Descriptor socket) : own_address(local_address(socket)), link(std::move(socket)) {}

    Address own_address;
    TcpLink link;
    Conversation conversation{link};
    std::vector<bool> handed_in;
    bool has_company = false;
    Clock::time_point spoke_at = Clock::now();
    // Of the oldest remark that has no answer.
    std::optional<Clock::time_point> asked_at;
  };

  bool reach();
  bool is_unanswered() const;
  void hand_in_cards(Visit& visit) const;
  void note_attendance(Visit& visit, std::span<const int> ranks) const;
  Address address() const;
  // Turns to the next port, or the next address.
  void move_on();

  const Segment* segment_;
  const Invitation& invitation_;
  std::vector<Address> addresses_;
  // Over all ports of one address.
  std::size_t attempts_ = 0;
  int spare_port_ = 0;
  // Someone else listens at the venue's own port.
  bool is_port_taken_ = false;
  Clock::time_point start_ = Clock::now();
  // When the present attempt began, or the next may begin.
  Clock::time_point attempt_time_;
  std::optional<Dial> dial_;
  std::unique_ptr<Visit> visit_;
  std::string fault_;
};

}  // namespace tutti::core
