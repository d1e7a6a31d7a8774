#include "select/traffic.hpp"

#include <algorithm>

namespace tutti::core {
namespace {

class Tally {
 public:
  Tally(const Lowering& lowering, int widening)
      : lowering_(lowering),
        schedule_(lowering.schedule()),
        cluster_(lowering.topology().cluster),
        widening_(widening) {
    traffic_.by_rank.resize(schedule_.ranks());
    traffic_.hops = lowering.outline().route == Route::window ? 1 : 0;
  }

  Traffic count() && {
    for (const Value value : lowering_.inputs()) {
      count_sharing(value);
      if (lowering_.use(value).staged) ++work_of(value).local;
    }
    for (int phase = 0; phase < schedule_.phases(); ++phase) count_phase(phase);
    return std::move(traffic_);
  }

 private:
  Work& work_of(Value value) { return traffic_.by_rank[schedule_[value].to.rank]; }
  int size_of(Value value) const { return schedule_.is_partial(schedule_[value]) ? widening_ : 1; }

  void count_sharing(Value value) {
    const Lowering::Use& use = lowering_.use(value);
    const bool holds_lines = use.written_back || use.overwritten || use.cell[0] != use.cell[1];
    if (use.written_back) work_of(value).written_back += size_of(value);
    if (use.staged)
      (holds_lines ? work_of(value).reclaimed : work_of(value).pushed) += size_of(value);
    else if (use.near_readers > 0)
      ++work_of(value).exposed;
  }

  void count_phase(int phase) {
    std::vector<std::pair<int, int>> messages;
    // Out of each host, and then into each.
    std::vector<int> wire(2 * cluster_.hosts().size());
    std::vector<int> overlapping(schedule_.ranks());
    for (const Value value : lowering_.made_in(phase)) {
      const Transfer& transfer = schedule_[value];
      const int to = transfer.to.rank;
      count_sharing(value);
      bool arrives_by_network = false;
      for (const Value source : schedule_.sources(transfer)) {
        const int from = schedule_[source].to.rank;
        if (transfer.reduces && !schedule_.is_partial(schedule_[source])) ++work_of(value).summed;
        if (!lowering_.is_far(source, transfer)) {
          (from == to ? work_of(value).local : work_of(value).pulled) += size_of(source);
          continue;
        }
        arrives_by_network = true;
        messages.emplace_back(from, to);
        for (const Value end : {source, value}) work_of(end).networked += size_of(source);
        if (cluster_.host_of(from) == cluster_.host_of(to)) continue;
        wire[cluster_.host_of(from)] += size_of(source);
        wire[cluster_.hosts().size() + cluster_.host_of(to)] += size_of(source);
      }
      if (!arrives_by_network) overlapping[to] += transfer.source_count;
      const bool has_own_home = transfer.to.is_buffer() || !lowering_.use(value).staged;
      if (has_own_home && (transfer.reduces || !arrives_by_network)) work_of(value).local += size_of(value);
    }

    std::ranges::sort(messages);
    messages.erase(std::unique(messages.begin(), messages.end()), messages.end());
    for (const auto& [from, to] : messages)
      for (const int end : {from, to}) ++traffic_.by_rank[end].messages;
    if (messages.empty())
      ++traffic_.hops;
    else
      traffic_.exchanges.push_back({std::ranges::max(wire), std::ranges::max(overlapping)});
  }

  const Lowering& lowering_;
  const Schedule& schedule_;
  const Cluster& cluster_;
  int widening_;
  Traffic traffic_;
};

}  // namespace

Traffic traffic_of(const Lowering& lowering, int widening) { return Tally(lowering, widening).count(); }

}  // namespace tutti::core
