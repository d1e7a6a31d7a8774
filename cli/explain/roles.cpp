#include "cli/explain/roles.hpp"

#include <fmt/ranges.h>

#include <numeric>

#include "base/text.hpp"
#include "cli/common/layout.hpp"

namespace tutti::cli {
namespace {

using namespace core;

constexpr std::size_t kMostShownRoles = 6;
constexpr std::size_t kMostShownRuns = 4;

// What one rank sends, or receives, on one level during the whole call.
struct Flow {
  // Ascending.
  std::vector<int> peers;
  std::size_t bytes = 0;
};

struct LevelWork {
  Flow sent;
  Flow received;
};

// By level.
using RankWork = std::vector<LevelWork>;

class Survey {
 public:
  Survey(const ChosenPlan& chosen, const Scenario& scenario)
      : chosen_(chosen),
        scenario_(scenario),
        cluster_(scenario.topology.cluster),
        // A plan file has no levels of its own, so it is seen in those of the topology.
        levels_(chosen.candidate.algorithm ? chosen.candidate.algorithm->levels_on(cluster_)
                                           : Levels(cluster_, kMaxLevels)),
        groups_(levels_.count()),
        phases_(levels_.count()) {
    for (int level = 0; level < levels_.count(); ++level)
      for (int rank = 0; rank < cluster_.ranks(); ++rank)
        groups_[level].push_back(levels_.group_with(level, rank));
    for (int rank = 0; rank < cluster_.ranks(); ++rank) work_.push_back(survey(rank));
  }

  Json level_rows() const {
    Json rows = Json::array();
    for (int index = 0; index < levels_.count(); ++index) {
      const Level& level = levels_[index];
      std::size_t bytes = 0;
      std::size_t most_bytes = 0;
      for (const RankWork& work : work_) {
        bytes += work[index].sent.bytes;
        most_bytes = std::max(most_bytes, work[index].sent.bytes);
      }
      const std::optional<Algorithm>& algorithm = chosen_.candidate.algorithm;
      rows.push_back({{"level", index + 1},
                      {"between", members_of(index)},
                      {"algorithm", algorithm ? Json(algorithm->levels[level.named]->name) : Json()},
                      {"groups", level.groups()},
                      {"fewest_members", level.sizes.front()},
                      {"most_members", level.sizes.back()},
                      {"phases", std::ranges::count(phases_[index], 1)},
                      {"bytes", bytes},
                      {"most_bytes_from_a_rank", most_bytes}});
    }
    return rows;
  }

  // The root's role comes first, and the others in the order of their lowest ranks.
  Groups roles() const {
    std::map<std::vector<std::size_t>, std::size_t> places;
    Groups found;
    for (int rank = 0; rank < cluster_.ranks(); ++rank) {
      if (is_root(rank)) continue;
      std::vector<std::size_t> pattern;
      for (const LevelWork& work : work_[rank])
        for (const Flow* flow : {&work.sent, &work.received})
          pattern.push_back(std::min<std::size_t>(flow->peers.size(), 2));
      const auto [place, is_new] = places.emplace(pattern, found.size());
      (is_new ? found.emplace_back() : found[place->second]).push_back(rank);
    }
    if (is_root(scenario_.demand.root))
      found.insert(found.begin(), std::vector<int>(1, scenario_.demand.root));
    return found;
  }

  int busiest_of(const std::vector<int>& ranks) const {
    return *std::ranges::max_element(ranks, {}, [&](int rank) {
      std::pair<std::size_t, std::size_t> load;
      for (const LevelWork& work : work_[rank]) {
        load.first += work.sent.bytes + work.received.bytes;
        load.second += work.sent.peers.size() + work.received.peers.size();
      }
      return load;
    });
  }

  Json rank_row(int rank, std::size_t role) const {
    Json rows = Json::array();
    for (int level = 0; const LevelWork& work : work_[rank])
      rows.push_back({{"level", ++level},
                      {"sends_to", work.sent.peers},
                      {"sent_bytes", work.sent.bytes},
                      {"receives_from", work.received.peers},
                      {"received_bytes", work.received.bytes}});
    return {{"rank", rank},
            {"host", cluster_.host_of(rank)},
            {"is_root", is_root(rank)},
            {"role", role},
            {"levels", rows}};
  }

 private:
  bool is_root(int rank) const {
    return meaning_of(scenario_.demand.collective).rooted() && rank == scenario_.demand.root;
  }

  // A block moves on the lowest level that has both ranks in one group.
  RankWork survey(int rank) {
    RankWork work(levels_.count());
    // By peer, whether it is listed as a sender and as a receiver.
    std::vector<char> is_listed(2 * cluster_.ranks());
    const Geometry geometry = whole_call(chosen_.candidate.plans.outline(), scenario_);
    for (const BlockMove& move : moves_of(rank, chosen_, scenario_, geometry)) {
      int level = 0;
      while (groups_[level][rank] != groups_[level][move.peer]) ++level;
      Flow& flow = move.is_sent ? work[level].sent : work[level].received;
      flow.bytes += move.bytes;
      if (std::exchange(is_listed[2 * move.peer + (move.is_sent ? 1 : 0)], 1) == 0)
        flow.peers.push_back(move.peer);
      std::vector<char>& phases = phases_[level];
      if (move.phase >= std::ssize(phases)) phases.resize(move.phase + 1);
      phases[move.phase] = 1;
    }
    for (LevelWork& level : work)
      for (Flow* flow : {&level.sent, &level.received})
        if (!std::is_sorted(flow->peers.begin(), flow->peers.end()))
          std::sort(flow->peers.begin(), flow->peers.end());
    return work;
  }

  // What the members of the level's groups are.
  std::string_view members_of(int level) const {
    const auto divides_a_group = [&](DomainKind kind) {
      std::map<int, int> domains;
      for (int rank = 0; rank < cluster_.ranks(); ++rank) {
        const int domain = cluster_.domain_of(rank, kind);
        if (domains.emplace(groups_[level][rank], domain).first->second != domain) return true;
      }
      return false;
    };
    if (levels_[level].member_ranks == 1 && cluster_.ranks() > std::ssize(cluster_.hosts())) return "ranks";
    if (levels_[level].named == kMaxLevels - 1) return "pods";
    if (!levels_[level].is_within_hosts) return "hosts";
    for (const DomainKind kind : cluster_.domain_kinds())
      if (divides_a_group(kind)) return kDomainNames[static_cast<std::size_t>(kind)];
    return "ranks";
  }

  const ChosenPlan& chosen_;
  const Scenario& scenario_;
  const Cluster& cluster_;
  const Levels levels_;
  // By level, and then by rank or by phase.
  std::vector<std::vector<int>> groups_;
  std::vector<std::vector<char>> phases_;
  std::vector<RankWork> work_;
};

// "ranks 1-7", or of many, "127 ranks (8, 16, 24, ..., 1016)".
std::string rank_list(const Json& list, bool is_full) {
  std::string whole = name_ranks(list.get<std::vector<int>>());
  std::vector<std::string_view> runs = split(std::string_view(whole).substr(whole.find(' ')), ',');
  if (is_full || runs.size() <= kMostShownRuns) return whole;
  runs.erase(runs.begin() + kMostShownRuns - 1, runs.end() - 1);
  runs.insert(runs.end() - 1, "...");
  return fmt::format("{} ranks ({})", list.size(), fmt::join(runs, ", "));
}

void print_levels(const Json& levels) {
  constexpr std::string_view kLevelRow = "{:>5}  {:<12}{:<20}{:>7}{:>9}{:>8}{:>13}{:>18}\n";
  fmt::print("\n");
  fmt::print(kLevelRow, "level", "between", "algorithm", "groups", "members", "phases", "sent in all",
             "most by one rank");
  for (const Json& row : levels) {
    const std::string fewest = row["fewest_members"].dump();
    const std::string most = row["most_members"].dump();
    fmt::print(kLevelRow, row["level"].dump(), row["between"].get<std::string>(),
               row["algorithm"].is_null() ? "(plan file)" : row["algorithm"].get<std::string>(),
               row["groups"].dump(), fewest == most ? most : fmt::format("{}-{}", fewest, most),
               row["phases"].dump(), rounded_size(row["bytes"].get<std::size_t>()),
               rounded_size(row["most_bytes_from_a_rank"].get<std::size_t>()));
  }
}

void print_rank(const Json& rank, const Json& role, bool is_full) {
  const Json& members = role["ranks"];
  fmt::print("rank {} on host {}{}\n", rank["rank"].dump(), rank["host"].dump(),
             rank["is_root"].get<bool>() ? " is the root"
             : members.size() == 1       ? " has a role of its own"
                                         : " has the role of " + rank_list(members, false));
  for (const Json& work : rank["levels"]) {
    const auto flow = [&](const char* bytes, const char* preposition, const char* peers) {
      const auto amount = work[bytes].get<std::size_t>();
      return fmt::format("{} {} {}", amount == 0 ? "a signal" : rounded_size(amount), preposition,
                         rank_list(work[peers], is_full));
    };
    std::vector<std::string> flows;
    if (work["sends_to"] == work["receives_from"] && work["sent_bytes"] == work["received_bytes"]) {
      if (!work["sends_to"].empty())
        flows.push_back("exchanges " + flow("sent_bytes", "each way with", "sends_to"));
    } else {
      if (!work["receives_from"].empty())
        flows.push_back("receives " + flow("received_bytes", "from", "receives_from"));
      if (!work["sends_to"].empty()) flows.push_back("sends " + flow("sent_bytes", "to", "sends_to"));
    }
    for (std::string label = "  level " + work["level"].dump(); const std::string& line : flows)
      fmt::print("{}", wrapped(line, 11, std::exchange(label, "")));
  }
}

}  // namespace

Json levels_and_roles_of(const ChosenPlan& chosen, const Scenario& scenario, const ExplainOptions& options) {
  const Survey survey(chosen, scenario);
  std::vector<std::size_t> role_of(scenario.topology.ranks());
  std::vector<int> shown;
  Json roles = Json::array();
  for (const std::vector<int>& members : survey.roles()) {
    for (const int rank : members) role_of[rank] = roles.size();
    shown.push_back(survey.busiest_of(members));
    roles.push_back({{"busiest_rank", shown.back()}, {"ranks", members}});
  }
  if (!options.ranks.empty()) {
    shown = options.ranks;
  } else if (options.full) {
    shown.resize(role_of.size());
    std::iota(shown.begin(), shown.end(), 0);
  }
  Json ranks = Json::array();
  for (const int rank : shown) ranks.push_back(survey.rank_row(rank, role_of[rank]));
  return {{"levels", survey.level_rows()},
          {"roles", roles},
          {"one_rank_of_each_role", options.ranks.empty() && !options.full},
          {"ranks", ranks}};
}

void print_levels_and_roles(const Json& report) {
  if (report["levels"].empty()) return;
  print_levels(report["levels"]);
  fmt::print("\n");
  const Json& ranks = report["ranks"];
  const bool is_summary = report["one_rank_of_each_role"].get<bool>();
  const std::size_t shown = is_summary ? std::min(ranks.size(), kMostShownRoles) : ranks.size();
  for (std::size_t index = 0; index < shown; ++index)
    print_rank(ranks[index], report["roles"][ranks[index]["role"].get<std::size_t>()],
               report["full"].get<bool>());
  if (shown < ranks.size()) {
    std::vector<int> others;
    for (std::size_t index = shown; index < ranks.size(); ++index)
      others.push_back(ranks[index]["rank"].get<int>());
    std::ranges::sort(others);
    fmt::print("{}",
               wrapped(fmt::format("Not shown: {} of {}.", others.size() == 1 ? "the role" : "the roles",
                                   rank_list(others, false))));
  }
  if (is_summary)
    fmt::print("The busiest rank of each role is shown. --rank N shows any other, and --full shows all.\n");
}

}  // namespace tutti::cli
