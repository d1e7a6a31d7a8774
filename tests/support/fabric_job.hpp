// Runs a test's body on ranks that are joined by nothing but libfabric, on loopback. The provider is tcp
// unless FI_PROVIDER names another.
#pragma once

#include <atomic>
#include <memory>
#include <thread>

#include "net/transport.hpp"
#include "support/job.hpp"

namespace tutti::test {

using core::Lane;
using core::Link;
using core::Transport;

inline constexpr std::uint64_t kFabricKey = 0x7475747469c0ffee;

// libfabric is loaded only in children, so that each test meets it fresh.
class FabricTest : public testing::Test {
 protected:
  void SetUp() override;
};

std::unique_ptr<Transport> open_on_loopback(int rank, int ranks,
                                            std::function<core::TransportAddress(int)> address_of,
                                            std::uint64_t key = kFabricKey, int node = -1);

// Repeats `step` until it returns true. Throws if that takes too long.
void until(const std::function<bool()>& step);
void keep_trying(Clock::duration time, const std::function<void()>& action);

// Memory that all ranks of a job share.
struct SharedState {
  static constexpr int kMostRanks = 8;

  std::array<core::TransportAddress, kMostRanks> addresses;
  std::array<std::atomic<pid_t>, kMostRanks> processes;
  std::array<std::atomic<int>, kMostRanks> meetings;
};

class Member {
 public:
  Member(SharedState& shared, int own_rank, int rank_count)
      : rank(own_rank), ranks(rank_count), shared_(shared) {}

  // Opens a fabric, starts a thread that serves it, and meets the others.
  void join(std::uint64_t key = kFabricKey);
  void stop_serving() { service_ = {}; }
  void close();
  // A barrier that does not touch the fabric.
  void meet();
  // Returns once the peer has stopped, for SIGSTOP, or died.
  void signal(int peer, int number) const;

  Link& link(int peer, Lane lane = Lane::collectives) const { return fabric->link(peer, lane); }

  const int rank;
  const int ranks;
  std::unique_ptr<Transport> fabric;

 private:
  SharedState& shared_;
  std::jthread service_;
};

using MemberBody = std::function<void(Member&)>;

// Ranks from `survivors` on may die.
void members_in_processes(int ranks, const MemberBody& body, int survivors = SharedState::kMostRanks);
void members_in_threads(int ranks, const MemberBody& body);

// One direction of a link, carrying bytes that depend on the two ranks, the lane and the offset.
class Flow {
 public:
  static Flow to(const Member& self, int peer, std::size_t bytes, Lane lane = Lane::collectives);
  static Flow from(const Member& self, int peer, std::size_t bytes, Lane lane = Lane::collectives);

  // Makes one call with up to `limit` bytes, in uneven parts, or with the rest of the call before. Returns
  // whether all has moved.
  bool step(std::size_t limit = kLongestCall);
  // The same with a size that changes from call to call.
  bool uneven_step();
  void finish();
  std::size_t moved() const { return moved_; }

 private:
  static constexpr std::size_t kLongestCall = 900'007;

  Flow(Link& link, bool writing, int source, int target, Lane lane, std::size_t bytes);

  Link* link_;
  bool writing_;
  std::size_t origin_;
  std::size_t bytes_;
  std::size_t moved_ = 0;
  std::size_t calls_ = 0;
  // Where the latest call began and ended in the stream.
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::vector<unsigned char> received_;
};

// Sends and receives that much at once, and drains.
void exchange(const Member& self, const std::vector<int>& peers, const std::vector<Lane>& lanes,
              std::size_t bytes);

}  // namespace tutti::test
