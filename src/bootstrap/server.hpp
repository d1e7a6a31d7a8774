// The place where the hosts of a communicator meet. One rank of each host brings its host's peer infos, and
// all get the whole roster.
#pragma once

#include <list>
#include <map>
#include <optional>

#include "control/messages.hpp"
#include "net/tcp/tcp_link.hpp"
#include "shm/peer_info.hpp"
#include "shm/shared_config.hpp"

namespace tutti::core {

// A client that waits speaks this often, and is answered. Silence then shows which side is frozen.
constexpr Seconds meeting_heartbeat(int ranks) { return Seconds(0.2) * slowdown_of_pings(ranks); }
constexpr Seconds meeting_silence(int ranks) { return 4 * meeting_heartbeat(ranks); }

// One meeting.
class Meeting {
 public:
  void admit(TcpStream stream) { clients_.emplace_back(std::move(stream)); }
  void watch(std::vector<pollfd>& watched) const;
  void attend();
  void fail(const Error& shared_error);

  // It has sent the roster, and takes no more clients.
  bool has_succeeded() const { return succeeded_; }
  // It has nobody left to tell anything.
  bool is_finished() const;

 private:
  struct Client {
    explicit Client(TcpStream stream) : link(std::move(stream)) {}

    TcpLink link;
    ControlConnection connection{link};
    std::vector<int> ranks;
    bool knows_attendance = false;
    Clock::time_point received_at = Clock::now();
  };

  void receive(Client& client);
  void register_peer(Client& client, const PeerInfo& peer_info);
  void remove_client(const Client& client);
  void announce();
  std::vector<RankRun> attendance() const;

  std::list<Client> clients_;
  std::optional<SharedConfig> config_;
  std::map<int, PeerInfo> peer_infos_;
  bool succeeded_ = false;
  std::optional<Error> shared_error_;
  Clock::time_point forgets_shared_error_;
};

// A listener with one meeting at a time for each topic.
class BootstrapServer final : public EventLoop::Client {
 public:
  enum class Use : std::uint8_t { once, many_times };

  BootstrapServer(const ListenSpec& listen_spec, std::uint64_t realm,
                  std::function<Secret(std::uint64_t topic)> secret_of, Use use,
                  std::shared_ptr<const TlsContext> tls);

  const Address& address() const { return listener_.address(); }
  std::optional<Error> trouble() const { return listener_.trouble(); }
  // Whether a client has yet to be sent its roster.
  bool owes_roster();
  // Answers every client with this error.
  void refuse_all(const Error& shared_error);

  bool watch(std::vector<pollfd>& watched) override;
  void attend() override;
  bool may_exit(Seconds waited) override { return waited > kLongestShutdown || !owes_roster(); }

 private:
  // Null if the server has had its one use.
  Meeting* open_meeting_for(std::uint64_t topic);

  std::shared_ptr<EventLoop> loop_ = EventLoop::of_this_process();
  Use use_;
  bool used_ = false;
  std::optional<Error> shared_error_;
  std::multimap<std::uint64_t, Meeting> meetings_;
  Listener listener_;
  EventLoop::Subscription subscription_{loop_, *this};
};

// After a failure, ranks that come within this time are still told the reason.
inline constexpr Seconds kGraceForLatecomers{0.5};

}  // namespace tutti::core
