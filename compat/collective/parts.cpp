#include "collective/parts.hpp"

#include <algorithm>
#include <set>

namespace tutti::compat {
namespace {

// Below this, waking more threads costs more than they gain.
constexpr std::size_t kLongCall = 128 << 10;

struct Phase {
  bool must_precede(const Call& later) const {
    const auto* const first = static_cast<const std::byte*>(later.sent.memory);
    if (later.sent.bytes == 0 || own_messages != 0) return false;
    return std::ranges::any_of(calls, [&](const Call* earlier) {
      const Range written = earlier->received;
      return written.bytes != 0 && (written.holds(first, 1) || later.sent.holds(written.memory, 1));
    });
  }

  std::vector<const Call*> calls;
  int own_messages = 0;
};

}  // namespace

std::vector<std::vector<Call>> parts_of(const std::vector<Call>& calls) {
  const bool is_long = std::ranges::any_of(calls, [](const Call& call) { return call.bytes >= kLongCall; });
  if (!is_long && calls.front().inner_group == calls.back().inner_group) return {};
  // The calls of each rank, by inner group.
  std::map<const Rank*, std::map<int, std::vector<const Call*>>> by_rank;
  std::map<const Stream*, const Rank*> users;
  std::set<int> devices;
  for (const Call& call : calls) {
    const Rank* const rank = call.target.member.get();
    // Ranks that share a stream would wait for each other on it.
    if (users.emplace(call.target.stream.get(), rank).first->second != rank) return {};
    devices.insert(rank->device().physical);
    by_rank[rank][call.inner_group].push_back(&call);
  }
  std::vector<Phase> phases;
  for (const auto& [rank, inner_groups] : by_rank) {
    phases.emplace_back();
    for (const auto& [number, group] : inner_groups) {
      const auto must_wait = [&](const Call* call) { return phases.back().must_precede(*call); };
      if (!phases.back().calls.empty() && std::ranges::any_of(group, must_wait)) phases.emplace_back();
      for (const Call* call : group)
        phases.back().own_messages += phases.back().calls.emplace_back(call)->own_messages;
    }
  }
  if (phases.size() != by_rank.size())
    warn("a group sends what an earlier group within it receives; they run in order here, but race on a GPU");
  else if (!is_long || devices.size() == 1 || devices.size() != by_rank.size())
    return {};
  std::vector<std::vector<Call>> parts;
  for (const Phase& phase : phases) {
    parts.emplace_back();
    for (const Call* call : phase.calls) parts.back().push_back(*call);
  }
  return parts;
}

}  // namespace tutti::compat
