#include "shm/roster.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <thread>

#include "base/text.hpp"

namespace tutti::core {
namespace {

constexpr std::chrono::milliseconds kLongestSharedErrorWriting{500};
constexpr std::string_view kBeforeCause = " [first cause: ";

// Empty if its number in the communicator is all that it has.
std::string other_name(const PeerInfo& peer_info) {
  if (const std::string_view nickname = text_in(peer_info.nickname); !nickname.empty())
    return std::string(nickname);
  return peer_info.world_rank == TUTTI_NO_RANK ? "" : fmt::format("world rank {}", peer_info.world_rank);
}

}  // namespace

std::optional<Error> read_shared_error(const Segment& segment) {
  const SharedError& shared_error = segment.header().shared_error;
  for (const auto start = Clock::now();; std::this_thread::yield()) {
    const SharedError::State state = shared_error.state.load(std::memory_order_acquire);
    if (state == SharedError::State::none) return std::nullopt;
    if (state == SharedError::State::published)
      return Error(shared_error.status, std::string(text_in(shared_error.text)));
    if (Clock::now() - start > kLongestSharedErrorWriting)
      return Error(TUTTI_PEER_LOST, "a rank failed, and stopped before it could say why");
  }
}

bool Roster::is_named() const {
  return !segment_.header().name.read().empty() || !segment_.header().description.read().empty();
}

std::string Roster::title() const {
  const std::string name = segment_.header().name.read();
  const std::string description = segment_.header().description.read();
  return fmt::format("{} {}{}", words().title, name.empty() ? short_identity(identity()) : '"' + name + '"',
                     description.empty() ? "" : " (" + description + ')');
}

bool Roster::is_stopped(int rank) const {
  return !is_elsewhere(rank) && !is_gone(rank) &&
         process_state(peer_info(rank).pid, peer_info(rank).start_time) == ProcessState::stopped;
}

std::optional<WaitRecord> Roster::wait_of(int rank) const {
  const WaitRecordSlot& slot = segment_.wait_record(rank);
  const auto edition = slot.read();
  if (!edition || is_gone(rank) || edition->wait_record.path().empty() ||
      (is_elsewhere(rank) ? !is_watched(rank) : slot.has_lapsed(edition->wait_record)))
    return std::nullopt;
  return edition->wait_record;
}

std::string Roster::first_cause(int rank) const {
  const RankState& rank_state = segment_.rank_state(rank);
  const auto edition = segment_.wait_record(rank).read();
  if (!edition || edition->wait_record.kind != WaitRecord::Kind::failed ||
      (segment_.wait_record(rank).has_lapsed(edition->wait_record) &&
       (!is_gone(rank) || edition->wait_record.calls < rank_state.calls.load(std::memory_order_acquire))))
    return "";
  return fmt::format("{}{}]", kBeforeCause, text_in(edition->wait_record.ending));
}

std::string_view first_cause_in(std::string_view error) {
  const std::size_t start = error.rfind(kBeforeCause);
  if (start == std::string_view::npos) return error;
  error.remove_prefix(start + kBeforeCause.size());
  return error.substr(0, error.rfind(']'));
}

std::string Roster::name(int rank) const {
  bool spans_hosts = false;
  for (int other = 0; other < ranks() && !spans_hosts; ++other)
    spans_hosts = presence(other) >= Presence::present && is_elsewhere(other);
  std::string details = fmt::format("pid {}", peer_info(rank).pid);
  if (spans_hosts) details += fmt::format(" on {}", text_in(peer_info(rank).host_name));
  if (const std::string other = other_name(peer_info(rank)); !other.empty()) details += ", " + other;
  return fmt::format("rank {} ({})", rank, details);
}

std::string Roster::name(std::span<const int> ranks) const {
  constexpr std::size_t kShown = 4;
  if (ranks.size() == 1) return name(ranks[0]);
  std::vector<std::string> others;
  for (const int rank : ranks.first(std::min(kShown, ranks.size())))
    others.push_back(other_name(peer_info(rank)));
  if (others.empty() || std::ranges::count(others, "") != 0) return name_ranks(ranks);
  return fmt::format("{} ({}{})", name_ranks(ranks), fmt::join(others, ", "),
                     ranks.size() > kShown ? ", ..." : "");
}

std::string Roster::fate(int rank) const {
  const auto what = [&]() -> std::string {
    switch (presence(rank)) {
      case Presence::destroyed: return fmt::format("destroyed its {}", words().communicator);
      case Presence::aborted: return fmt::format("aborted its {}", words().communicator);
      case Presence::exited: return "exited";
      default: return is_settled(rank) ? "was killed or crashed" : "was killed, crashed or cut off";
    }
  };
  return fmt::format("{} {}{}", name(rank), what(), first_cause(rank));
}

std::string short_identity(std::uint64_t identity) { return fmt::format("{:06x}", identity >> 40); }

}  // namespace tutti::core
