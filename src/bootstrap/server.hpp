// The place where the hosts of a communicator meet. One rank of each host brings its host's cards, and all
// get the whole roster.
#pragma once

#include <list>
#include <map>
#include <optional>

#include "control/connection.hpp"
#include "net/tcp/tcp_link.hpp"
#include "shm/peer_info.hpp"
#include "shm/shared_config.hpp"

namespace tutti::core {

// A guest that waits speaks this often, and is answered. Silence then shows which side is frozen.
inline constexpr Seconds kPulseOfMeeting{0.2};
inline constexpr Seconds kSilenceAtMeeting = 4 * kPulseOfMeeting;

// One meeting.
class Desk {
 public:
  void admit(Descriptor socket) { guests_.emplace_back(std::move(socket)); }
  void watch(std::vector<pollfd>& watched) const;
  void attend();
  void fail(const Error& verdict);

  // It has sent the roster, and takes no more guests.
  bool has_succeeded() const { return succeeded_; }
  // It has nobody left to tell anything.
  bool is_finished() const;

 private:
  struct Guest {
    explicit Guest(Descriptor socket) : link(std::move(socket)) {}

    TcpLink link;
    Conversation conversation{link};
    std::vector<int> ranks;
    bool knows_attendance = false;
    Clock::time_point heard_at = Clock::now();
  };

  void hear(Guest& guest);
  void enrol(Guest& guest, const Card& card);
  void see_off(const Guest& guest);
  void announce();

  std::list<Guest> guests_;
  std::optional<Charter> charter_;
  std::map<int, Card> cards_;
  bool succeeded_ = false;
  std::optional<Error> verdict_;
  Clock::time_point forgets_verdict_;
};

// A door with one meeting at a time for each topic.
class Reception final : public Switchboard::Client {
 public:
  enum class Use : std::uint8_t { once, many_times };

  Reception(const Frontage& frontage, std::uint64_t realm,
            std::function<Secret(std::uint64_t topic)> secret_of, Use use);

  const Address& address() const { return door_.address(); }
  std::optional<Error> trouble() const { return door_.trouble(); }
  // Whether a guest has yet to be sent its roster.
  bool owes_roster();
  // Gives all who come this verdict.
  void turn_away(const Error& verdict);

  bool watch(std::vector<pollfd>& watched) override;
  void attend() override;
  bool may_exit(Seconds waited) override { return waited > kLongestFarewell || !owes_roster(); }

 private:
  void receive(std::uint64_t topic, const Door::LetIn& let_in);

  std::shared_ptr<Switchboard> board_ = Switchboard::of_this_process();
  Use use_;
  bool used_ = false;
  std::optional<Error> verdict_;
  std::multimap<std::uint64_t, Desk> desks_;
  Door door_;
  Switchboard::Subscription subscription_{board_, *this};
};

// After a failure, ranks that come within this time are still told the reason.
inline constexpr Seconds kGraceForLatecomers{0.5};

}  // namespace tutti::core
