// Speaks for one host at the meeting. It belongs to the rank that made the host's segment, and never blocks.
#pragma once

#include <memory>
#include <optional>

#include "bootstrap/unique_id.hpp"
#include "control/messages.hpp"
#include "net/tcp/tcp_link.hpp"
#include "shm/segment.hpp"

namespace tutti::core {

// `roster` is what the meeting has sent.
void register_distant_ranks(const Segment& segment, std::span<const PeerInfo> roster, const Address& meeting);

class BootstrapClient {
 public:
  // `addresses` are those of the meeting place. Without a segment it can only report.
  BootstrapClient(const Segment* segment, const UniqueId& unique_id, std::vector<Address> addresses,
                  std::shared_ptr<const TlsContext> tls)
      : segment_(segment), unique_id_(unique_id), addresses_(std::move(addresses)), tls_(std::move(tls)) {}

  // Sends this host's peer infos and writes the answers into the segment. Returns whether the roster has
  // come.
  bool advance();
  void watch(std::vector<pollfd>& watched) const;
  // Tells the other hosts why this one gives up. False if it has not reached the meeting yet.
  bool report(const Error& shared_error);
  // Why it is not in touch with the meeting, or empty if it is.
  std::string trouble() const;

 private:
  struct Session {
    explicit Session(TcpStream stream)
        : own_address(local_address(stream.socket())), link(std::move(stream)) {}

    Address own_address;
    TcpLink link;
    ControlConnection connection{link};
    std::vector<bool> sent;
    bool has_other_hosts = false;
    Clock::time_point sent_at = Clock::now();
    // Of the oldest message that has no answer.
    std::optional<Clock::time_point> asked_at;
  };

  bool reach();
  bool is_unanswered() const;
  void send_peer_infos(Session& session) const;
  void record_attendance(Session& session, std::span<const RankRun> runs) const;
  Address address() const;
  // Turns to the next port, or the next address.
  void move_on();

  const Segment* segment_;
  const UniqueId& unique_id_;
  std::vector<Address> addresses_;
  std::shared_ptr<const TlsContext> tls_;
  // Over all ports of one address.
  std::size_t attempts_ = 0;
  int spare_port_ = 0;
  // Someone else listens at the meeting place's own port.
  bool is_port_taken_ = false;
  Clock::time_point start_ = Clock::now();
  // When the present attempt began, or the next may begin.
  Clock::time_point attempt_time_;
  std::optional<Connector> connector_;
  std::unique_ptr<Session> session_;
  std::string fault_;
  // The meeting is this job's, but will never let this host in.
  bool is_mismatched_ = false;
};

}  // namespace tutti::core
