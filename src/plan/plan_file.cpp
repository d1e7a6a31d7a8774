#include "plan/plan_file.hpp"

#include <fmt/ranges.h>

#include <climits>
#include <unordered_map>

#include "base/text.hpp"

namespace tutti::core {
namespace {

// Steps by their ids.
using StepIds = std::unordered_map<std::string, int>;

int step_named(const JsonValue& id, const StepIds& ids) {
  const auto found = ids.find(id.text());
  if (found == ids.end()) id.refuse_value("no earlier step has that id");
  return found->second;
}

int read_step(const JsonValue& step, Blueprint& blueprint, const StepIds& ids) {
  step.allow_only({"id", "rank", "input", "copy", "reduce", "output"});
  const int rank = step.at("rank").integer(0, blueprint.ranks() - 1);
  const auto input = step.find("input");
  const auto copy = step.find("copy");
  const auto reduce = step.find("reduce");
  if ((input ? 1 : 0) + (copy ? 1 : 0) + (reduce ? 1 : 0) != 1)
    step.refuse("must have one of input, copy and reduce");
  std::vector<int> from;
  if (copy) from = {step_named(*copy, ids)};
  if (reduce)
    for (const JsonValue& id : reduce->elements(blueprint.ranks())) from.push_back(step_named(id, ids));
  const int chunk = input ? input->integer(0, INT_MAX) : 0;
  const auto output = step.find("output");
  const int output_chunk = output ? output->integer(0, INT_MAX) : 0;

  return step.blamed_for([&] {
    blueprint.set_origin(step.path());
    const int made = input  ? blueprint.take(rank, chunk)
                     : copy ? blueprint.copy(from.front(), rank)
                            : blueprint.reduce(from, rank);
    if (output) blueprint.deliver(made, output_chunk);
    return made;
  });
}

}  // namespace

Blueprint blueprint_from_json(const JsonValue& root) {
  root.require_version("a plan", "steps", kPlanFileVersion);
  root.allow_only({"version", "name", "collective", "ranks", "chunks", "root", "steps"});
  const auto number = [&](const char* key, int fallback) {
    return root.find(key) ? root.at(key).integer(0, INT_MAX) : fallback;
  };
  const JsonValue kind = root.at("collective");
  const Collective collective =
      kind.blamed_for([name = lower_case(kind.text())] { return collective_named(name); });
  Blueprint blueprint = root.blamed_for(
      [&, name = root.find("name") ? root.at("name").text() : "unnamed",
       ranks = root.at("ranks").integer(0, INT_MAX), chunks = number("chunks", 1),
       root_rank = number("root", 0)] { return Blueprint(name, collective, ranks, chunks, root_rank); });
  StepIds ids;
  for (const JsonValue& step : root.at("steps").elements(kMostBlueprintSteps)) {
    const int made = read_step(step, blueprint, ids);
    if (const auto id = step.find("id"); id && !ids.emplace(id->text(), made).second)
      id->refuse_value("an earlier step has that id");
  }
  return blueprint;
}

std::string to_json(const Blueprint& blueprint) {
  std::string text = fmt::format(
      "{{\n  \"version\": {},\n  \"name\": {},\n  \"collective\": \"{}\",\n  \"ranks\": {},\n  \"chunks\": "
      "{},\n  \"root\": {},\n  \"steps\": [",
      kPlanFileVersion, json_string(blueprint.name()), blueprint.meaning().name, blueprint.ranks(),
      blueprint.chunks(), blueprint.root());
  for (int id = 0; const Blueprint::Step& step : blueprint.steps()) {
    const std::string making = step.kind == Blueprint::Kind::input ? fmt::format("\"input\": {}", step.chunk)
                               : step.kind == Blueprint::Kind::copy
                                   ? fmt::format("\"copy\": {}", step.from.front())
                                   : fmt::format("\"reduce\": [{}]", fmt::join(step.from, ", "));
    text += fmt::format("{}\n    {{\"id\": {}, \"rank\": {}, {}{}}}", id == 0 ? "" : ",", id, step.rank,
                        making, step.output ? fmt::format(", \"output\": {}", *step.output) : "");
    ++id;
  }
  return text + "\n  ]\n}\n";
}

}  // namespace tutti::core
