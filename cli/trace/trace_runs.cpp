#include "cli/trace/trace_runs.hpp"

#include <algorithm>
#include <numeric>

namespace tutti::cli {
namespace {

std::int64_t start_of(const TraceSummary& file) {
  return file.heading.began.value_or(file.calls == 0 ? 0 : file.first_call);
}

class DisjointSets {
 public:
  explicit DisjointSets(std::size_t size) : parents_(size) { std::iota(parents_.begin(), parents_.end(), 0); }

  std::size_t root_of(std::size_t member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }
  void unite(std::size_t first, std::size_t second) { parents_[root_of(first)] = root_of(second); }

 private:
  std::vector<std::size_t> parents_;
};

// The files are in the order of their starts.
DisjointSets related(const std::vector<TraceSummary>& files) {
  DisjointSets sets(files.size());
  // Each gives one file: any of the world or the process, and of a parent's the one that ends last.
  std::map<std::string, std::size_t> worlds;
  std::map<std::string, std::size_t> processes;
  std::map<std::string, std::size_t> parents;
  for (std::size_t index = 0; index < files.size(); ++index) {
    const TraceSummary& file = files[index];
    sets.unite(index, worlds.emplace(file.heading.world, index).first->second);
    sets.unite(index, processes.emplace(file.heading.process, index).first->second);
    std::size_t& sibling = parents.emplace(file.heading.parent, index).first->second;
    if (start_of(file) <= files[sibling].end) sets.unite(index, sibling);
    if (file.end > files[sibling].end) sibling = index;
  }
  return sets;
}

}  // namespace

TraceSummary summarize(std::string file, TraceReader& reader) {
  TraceSummary summary{std::move(file), reader.heading()};
  summary.end = summary.heading.began.value_or(0);
  while (const auto call = reader.next()) {
    summary.first_call = std::min(summary.first_call, call->start);
    summary.end = std::max(summary.end, call->start + call->length);
    ++summary.calls;
    summary.in_calls += static_cast<double>(call->length) / 1e9;
    for (const auto& [peer, time] : call->waits) summary.waits[peer] += static_cast<double>(time) / 1e9;
  }
  return summary;
}

std::vector<TracedRun> runs_of(std::vector<TraceSummary> files) {
  std::ranges::stable_sort(files, {}, start_of);
  DisjointSets sets = related(files);
  std::map<std::size_t, std::size_t> places;
  std::vector<TracedRun> runs;
  for (std::size_t index = 0; index < files.size(); ++index) {
    const auto [place, is_new] = places.emplace(sets.root_of(index), runs.size());
    TracedRun& run = is_new ? runs.emplace_back() : runs[place->second];
    if (run.began == 0) run.began = start_of(files[index]);
    run.files.push_back(std::move(files[index]));
  }
  std::ranges::stable_sort(runs, {}, &TracedRun::began);
  return runs;
}

}  // namespace tutti::cli
