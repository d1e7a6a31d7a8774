#include "algorithms/team.hpp"

#include <algorithm>
#include <numeric>

namespace tutti::core {

Team::Team(Schedule& schedule, Holdings& holdings, std::vector<int> ranks, Groups parts, int phase)
    : schedule_(schedule),
      holdings_(holdings),
      ranks_(std::move(ranks)),
      parts_(std::move(parts)),
      members_(ranks_.size()),
      phase_(phase) {
  std::iota(members_.begin(), members_.end(), 0);
}

bool Team::is_unsliced() const {
  return std::all_of(parts_.begin() + 1, parts_.end(), [](const auto& part) { return part.empty(); });
}

Bundle Team::fetch(int rank, Bundle values) {
  for (Value& value : values)
    if (schedule_[value].to.rank != rank) value = schedule_.copy(phase_, rank, value);
  return values;
}

void Team::add(int to, std::span<const int> from, int part) {
  if (parts_[wrap(part)].empty()) return;
  // In the order of the members, which is what lets a sum of many keep the fixed order.
  std::vector<int> sharers{wrap(to)};
  for (const int member : from)
    if (wrap(member) != wrap(to)) sharers.push_back(wrap(member));
  std::ranges::sort(sharers);

  const int rank = ranks_[wrap(to)];
  const bool combines = schedule_.meaning().reduces || !schedule_.meaning().moves_data();
  for (const int bundle : parts_[wrap(part)]) {
    Bundle all;
    for (const int member : sharers)
      all.insert(all.end(), held(member, bundle).begin(), held(member, bundle).end());
    if (all.size() == held(to, bundle).size()) continue;
    for (const int member : sharers)
      if (!held(member, bundle).empty()) given_up_.push_back(&held(member, bundle));
    made_.emplace_back(&held(to, bundle), combines && all.size() > 1
                                              ? Bundle{schedule_.reduce(phase_, rank, all)}
                                              : fetch(rank, all));
  }
}

void Team::copy(int to, int from, int part) {
  for (const int bundle : parts_[wrap(part)])
    if (held(to, bundle).empty() && !held(from, bundle).empty())
      made_.emplace_back(&held(to, bundle), fetch(ranks_[wrap(to)], held(from, bundle)));
}

void Team::next_phase() {
  if (!made_.empty()) ++phase_;
  for (Bundle* bundle : given_up_) bundle->clear();
  for (auto& [bundle, values] : made_) *bundle = std::move(values);
  given_up_.clear();
  made_.clear();
}

}  // namespace tutti::core
