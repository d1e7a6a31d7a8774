// The grammars of HCCL_ALGO and NCCL_ALGO.
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <set>
#include <vector>

#include "base/aliases.hpp"
#include "base/error.hpp"
#include "base/suggestion.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

using Name = Word<std::string_view>;

constexpr std::string_view kAuto = "auto";
constexpr std::string_view kOthers = "others";

// An empty meaning marks an operation that has no algorithms to choose from.
constexpr auto kHcclOperations = std::to_array<Name>({{"allreduce", "all_reduce"},
                                                      {"allgather", "all_gather"},
                                                      {"reducescatter", "reduce_scatter"},
                                                      {"broadcast", "broadcast"},
                                                      {"reduce", "reduce"},
                                                      {"scatter", "scatter"},
                                                      {"gather", "gather"},
                                                      {"alltoall", "all_to_all"},
                                                      {"send", ""},
                                                      {"receive", ""},
                                                      {"sendrecv", ""},
                                                      {kOthers, kOthers}});
constexpr auto kHcclLevels =
    std::to_array<Word<int>>({{"level0", 0}, {"level1", 1}, {"level2", 2}, {"level3", 3}});
constexpr auto kHcclAlgorithms = std::to_array<Name>({{"NA", kAuto},
                                                      {"null", kAuto},
                                                      {"ring", "ring"},
                                                      {"fullmesh", "mesh"},
                                                      {"H-D_R", "halving_doubling"},
                                                      {"NHR", "nhr"},
                                                      {"NHR_V1", "nhr"},
                                                      {"NB", "bruck"},
                                                      {"AHC", "bruck"},
                                                      {"AHC_BROKE", "bruck"},
                                                      {"pipeline", "ring"},
                                                      {"pairwise", "pairwise"}});

constexpr auto kNcclFunctions = std::to_array<Name>({{"allreduce", "all_reduce"},
                                                     {"allgather", "all_gather"},
                                                     {"reducescatter", "reduce_scatter"},
                                                     {"broadcast", "broadcast"},
                                                     {"reduce", "reduce"}});
constexpr auto kNcclAlgorithms = std::to_array<Name>({{"ring", "ring"},
                                                      {"tree", "double_tree"},
                                                      {"pat", "bruck"},
                                                      {"collnetchain", ""},
                                                      {"collnetdirect", ""},
                                                      {"nvls", ""},
                                                      {"nvlstree", ""}});

template <class Meaning, std::size_t kSize>
Meaning require_word(std::string_view variable, std::string_view kind,
                     const std::array<Word<Meaning>, kSize>& words, std::string_view text) {
  if (const auto meaning = look_up(words, text)) return *meaning;
  std::array<std::string_view, kSize> choices;
  std::ranges::transform(words, choices.begin(), &Word<Meaning>::spelling);
  fail(TUTTI_INVALID_ARGUMENT, "{} names the {} '{}'; choose from {}{}", variable, kind, text,
       fmt::format("{}", fmt::join(choices, ", ")), did_you_mean(text, choices));
}

// Entries that change nothing are left out, so that a value without effect equals no value.
std::string join_entries(std::string_view general,
                         const std::vector<std::pair<std::string_view, std::string>>& particular) {
  std::vector<std::string> entries;
  if (general != kAuto) entries.emplace_back(general);
  for (const auto& [collective, choice] : particular)
    if (!entries.empty() || choice != kAuto) entries.push_back(fmt::format("{}:{}", collective, choice));
  return fmt::format("{}", fmt::join(entries, ","));
}

std::string hccl_levels(std::string_view text, bool for_one_operation) {
  std::array<std::string_view, kHcclLevels.size()> words{};
  std::array<std::string_view, kHcclLevels.size()> families{kAuto, kAuto, kAuto, kAuto};
  const auto fields = split(text, ';');
  if (fields.empty())
    fail(TUTTI_INVALID_ARGUMENT, "HCCL_ALGO has an entry with no level; write it like level1:ring");
  for (const std::string_view field : fields) {
    const auto parts = cut(field, ':');
    if (!parts)
      fail(TUTTI_INVALID_ARGUMENT, "HCCL_ALGO has '{}'; it must be LEVEL:ALGORITHM, like level1:ring", field);
    const int level = require_word("HCCL_ALGO", "level", kHcclLevels, parts->before);
    if (!words[level].empty()) fail(TUTTI_INVALID_ARGUMENT, "HCCL_ALGO gives level{} twice; keep one", level);
    words[level] = parts->after;
    families[level] = require_word("HCCL_ALGO", "algorithm", kHcclAlgorithms, parts->after);
  }
  if (for_one_operation && words[0] == "null")
    fail(TUTTI_INVALID_ARGUMENT, "HCCL_ALGO gives an operation level0:null; write level0:NA");

  // AHC spans all that lies above a host.
  if (words[1].starts_with("AHC")) return fmt::format("{}+{}", families[0], families[1]);
  const auto levels = std::span(families).first(3);
  if (std::ranges::count(levels, kAuto) == std::ssize(levels)) return std::string(kAuto);
  const bool pipelined = std::ranges::count(std::span(words).first(3), "pipeline") != 0;
  return fmt::format("{}{}", fmt::join(levels, "+"), pipelined ? "/pipelined" : "");
}

// NCCL picks among all that a list allows, and so does our cost model if several remain.
std::string nccl_family(std::string_view list) {
  const bool excludes = list.starts_with('^');
  std::set<std::string_view> named;
  for (const std::string_view word : split(list.substr(excludes ? 1 : 0), ','))
    named.insert(require_word("NCCL_ALGO", "algorithm", kNcclAlgorithms, word));
  if (named.empty())
    fail(TUTTI_INVALID_ARGUMENT, "NCCL_ALGO has an entry with no algorithm; write it like allreduce:ring");
  std::vector<std::string_view> allowed;
  for (const Name& algorithm : kNcclAlgorithms)
    if (!algorithm.meaning.empty() && named.contains(algorithm.meaning) != excludes)
      allowed.push_back(algorithm.meaning);
  return std::string(allowed.size() == 1 ? allowed.front() : kAuto);
}

}  // namespace

Translation from_hccl_algorithm(std::string_view text) {
  std::string compact(text);
  std::erase(compact, ' ');
  const auto entries = split(compact, '/');
  if (entries.empty()) return std::nullopt;
  if (entries.size() == 1 && !cut(entries.front(), '='))
    return join_entries(hccl_levels(entries.front(), false), {});

  std::string general(kAuto);
  std::vector<std::pair<std::string_view, std::string>> particular;
  std::set<std::string_view> seen;
  for (const std::string_view entry : entries) {
    const auto parts = cut(entry, '=');
    if (!parts)
      fail(TUTTI_INVALID_ARGUMENT,
           "HCCL_ALGO has '{0}' among other entries; give it an operation, as in others={0}", entry);
    const std::string_view collective =
        require_word("HCCL_ALGO", "operation", kHcclOperations, parts->before);
    if (!seen.insert(parts->before).second)
      fail(TUTTI_INVALID_ARGUMENT, "HCCL_ALGO gives {} twice; keep one", parts->before);
    std::string choice = hccl_levels(parts->after, true);
    if (collective == kOthers)
      general = std::move(choice);
    else if (!collective.empty())
      particular.emplace_back(collective, std::move(choice));
  }
  return join_entries(general, particular);
}

Translation from_nccl_algorithm(std::string_view text) {
  const std::string lowered = lower_case(text);
  const auto entries = split(lowered, ';');
  if (entries.empty()) return std::nullopt;

  std::string general(kAuto);
  std::vector<std::pair<std::string_view, std::string>> particular;
  for (const std::string_view& entry : entries) {
    if (const auto parts = cut(entry, ':')) {
      const std::string_view collective =
          require_word("NCCL_ALGO", "function", kNcclFunctions, parts->before);
      particular.emplace_back(collective, nccl_family(parts->after));
    } else if (&entry == &entries.front()) {
      general = nccl_family(entry);
    } else {
      fail(TUTTI_INVALID_ARGUMENT, "NCCL_ALGO has '{}' after a ';'; only the first entry may lack a function",
           entry);
    }
  }
  return join_entries(general, particular);
}

}  // namespace tutti::core
