#include "control/change_list.hpp"

#include <algorithm>
#include <map>

namespace tutti::core {

void ChangeList::update(int rank) {
  Entry& entry = entries_[rank];
  const Report report = Report::on(membership_, rank);
  if (report == entry.report) return;
  entry.changed = ++version_;
  if (report.digest != entry.report.digest) entry.called = version_;
  entry.report = report;
}

void ChangeList::look_at_neighbours(bool is_asked) {
  for (const int rank : membership_.segment().local_ranks()) {
    const Member& member = membership_.member(rank);
    const Report& known = entries_[rank].report;
    if (is_asked || membership_.is_gone(rank) || member.exiting.load(std::memory_order_acquire) ||
        membership_.is_blamed(rank) || member.answered.load(std::memory_order_acquire) != known.answered ||
        member.blamed_until.load(std::memory_order_acquire) != known.blamed_until ||
        member.watched_until.load(std::memory_order_acquire) != known.watched_until ||
        member.flushing.load(std::memory_order_acquire) != (known.flushing != 0) ||
        member.proposal.load(std::memory_order_acquire) != known.proposal)
      update(rank);
  }
}

void ChangeList::look_at_distant_ranks() {
  const std::uint64_t changes = membership_.segment().header().changes.load(std::memory_order_acquire);
  if (std::exchange(changes_, changes) == changes) return;
  for (int rank = 0; rank < membership_.ranks(); ++rank)
    if (!membership_.segment().has_region(rank)) update(rank);
}

void ChangeList::send_since(Version known, ControlConnection& connection) const {
  const Segment& segment = membership_.segment();
  std::map<Report, std::vector<RankRun>> by_state;
  auto latest = by_state.end();
  for (int rank = 0; rank < membership_.ranks(); ++rank) {
    if (entries_[rank].changed <= known) continue;
    Report report = entries_[rank].report;
    report.records = entries_[rank].called > known && report.digest != 0 ? 1 : 0;
    if (latest == by_state.end() || latest->first != report) latest = by_state.try_emplace(report).first;
    add_to_runs(latest->second, rank);
  }
  std::vector<std::byte> body;
  for (const auto& [state, runs] : by_state) {
    Report report = state;
    report.records = 0;
    body.clear();
    // Equal digests mean equal calls, so the first rank's stand for all.
    for (std::uint64_t age = 0;
         state.records != 0 && age < std::min<std::uint64_t>(report.calls, segment.distant_records());
         ++age) {
      const auto call = segment.record_of(runs.front().first, report.calls - age).read(report.calls - age);
      if (!call) continue;
      std::ranges::copy(bytes_in(*call), std::back_inserter(body));
      ++report.records;
    }
    std::ranges::copy(bytes_in(runs), std::back_inserter(body));
    connection.enqueue(MessageType::report, bytes_in(report), body);
  }
}

}  // namespace tutti::core
