#include "select/tuning.hpp"

#include <fmt/ranges.h>

#include "base/text.hpp"
#include "plan/blueprint.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t kMostChoices = 1024;
constexpr double kLargestCost = 1e9;

void read_choices(const JsonValue& list, std::map<std::size_t, Tuning::Choice>& choices) {
  for (const JsonValue& entry : list.elements(kMostChoices)) {
    entry.allow_only({"from_bytes", "algorithm"});
    const JsonValue from = entry.at("from_bytes");
    const JsonValue algorithm = entry.at("algorithm");
    const std::size_t bytes = parse_bytes(from.text()).value_or(SIZE_MAX);
    const Preference preference =
        algorithm.blamed_for([text = algorithm.text()] { return parse_preference(text, "it"); });
    if (!choices
             .emplace(bytes != SIZE_MAX ? bytes : from.integer(0, INT32_MAX),
                      Tuning::Choice{algorithm.text(), preference})
             .second)
      from.refuse_value("an earlier entry begins there too");
  }
}

MachineModel read_model(const JsonValue& costs) {
  MachineModel model;
  std::vector<std::string_view> names;
  for (const Parameter& parameter : kParameters)
    if (const auto value = costs.find(names.emplace_back(parameter.name)))
      model.*parameter.field = value->real(0, kLargestCost);
  costs.allow_only(names);
  return model;
}

std::string indented_lines(const std::vector<std::string>& lines, int indent) {
  const std::string margin(indent, ' ');
  return fmt::format("\n{0}  {1}\n{0}", margin, fmt::join(lines, ",\n  " + margin));
}

}  // namespace

MachineShape shape_of(const Topology& topology) {
  return {{"hosts", topology.cluster.describe()},
          {"shared_memory", topology.shares_memory ? "yes" : "no"},
          {"machines", topology.one_machine ? "one" : "several"},
          {"processors", std::to_string(std::min(topology.processors, topology.ranks()))},
          {"core_cache_bytes", std::to_string(topology.caches.per_core)},
          {"shared_cache_bytes", std::to_string(topology.caches.shared)},
          {"staging_bytes", std::to_string(topology.staging_bytes)}};
}

Tuning Tuning::from_json(const JsonValue& root) {
  root.require_version("a tuning table", "choices", kTuningVersion);
  root.allow_only({"version", "shape", "model", "choices"});
  Tuning tuning;
  for (const auto& [name, any] : shape_of({.cluster = Cluster()}))
    tuning.shape[name] = root.at("shape").at(name).text();
  if (const auto model = root.find("model")) tuning.model = read_model(*model);
  const JsonValue all = root.at("choices");
  for (const std::string& name : all.keys())
    if (const auto list = all.find(name))
      read_choices(
          *list,
          tuning.choices[static_cast<std::size_t>(list->blamed_for([&] { return collective_named(name); }))]);
  return tuning;
}

std::optional<Tuning> read_tuning(Settings& settings) {
  if (settings.tuning_file.empty()) return std::nullopt;
  if (!settings.tuning)
    settings.tuning = std::make_shared<const JsonValue>(
        JsonValue::read_file(settings.tuning_file, fmt::format("TUTTI_TUNING '{}'", settings.tuning_file)));
  return Tuning::from_json(*settings.tuning);
}

std::string Tuning::to_json() const {
  std::vector<std::string> facts;
  std::vector<std::string> costs;
  std::vector<std::string> lists;
  costs.reserve(kParameters.size());
  for (const auto& [name, value] : shape)
    facts.push_back(fmt::format("\"{}\": {}", name, json_string(value)));
  for (const Parameter& parameter : kParameters)
    costs.push_back(fmt::format("\"{}\": {:.4g}", parameter.name, model.*parameter.field));
  for (std::size_t index = 0; index < choices.size(); ++index) {
    std::vector<std::string> entries;
    for (const auto& [bytes, choice] : choices[index])
      entries.push_back(
          fmt::format(R"({{"from_bytes": {}, "algorithm": {}}})", bytes, json_string(choice.algorithm)));
    if (!entries.empty())
      lists.push_back(fmt::format("\"{}\": [{}]", kMeanings[index].name, indented_lines(entries, 4)));
  }
  return fmt::format(
      "{{\n  \"version\": {},\n  \"shape\": {{{}}},\n  \"model\": {{{}}},\n  \"choices\": {{{}}}\n}}\n",
      kTuningVersion, indented_lines(facts, 2), indented_lines(costs, 2), indented_lines(lists, 2));
}

std::string Tuning::difference_from(const Topology& topology) const {
  std::vector<std::string> differences;
  for (const auto& [name, value] : shape_of(topology))
    if (shape.at(name) != value)
      differences.push_back(fmt::format("{} {} (here {})", name, printable(shape.at(name), 40), value));
  return fmt::format("{}", fmt::join(differences, ", "));
}

const Preference* Tuning::find(Collective collective, std::size_t block_bytes) const {
  const auto& by_size = choices[static_cast<std::size_t>(collective)];
  const auto above = by_size.upper_bound(block_bytes);
  if (above == by_size.begin() || std::prev(above)->second.preference.is_open()) return nullptr;
  return &std::prev(above)->second.preference;
}

}  // namespace tutti::core
