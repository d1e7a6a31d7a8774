#include "cli/explain/setting_effects.hpp"

#include "base/text.hpp"
#include "cli/common/variables.hpp"

namespace tutti::cli {
namespace {

using namespace core;

// Selection reads no others.
constexpr std::array<std::string_view, 5> kSteering{"TUTTI_ALGO", "TUTTI_BUFFSIZE", "TUTTI_REPRODUCIBLE",
                                                    "TUTTI_TRANSPORT", "TUTTI_TUNING"};

std::string sketch(const ChosenPlan& chosen) {
  return fmt::format("{} on {} with pieces of {} bytes", chosen.candidate.name,
                     describe(chosen.candidate.plans.topology), chosen.geometry.piece_bytes);
}

std::string sketch_without(const std::string& variable, const std::string& value, const Scenario& scenario) {
  unsetenv(variable.c_str());
  std::string found;
  try {
    found = sketch(choose_plan(scenario.with(load_settings(nullptr))));
  } catch (const Error& error) {
    found = fmt::format("an error ({})", error.what());
  }
  setenv(variable.c_str(), value.c_str(), 1);
  return found;
}

std::string effect_of(const std::string& variable, const std::string& value, const ChosenPlan& chosen,
                      const Scenario& scenario) {
  const SettingInfo* const setting = setting_behind(variable);
  if (is_read_elsewhere(variable)) return "nothing here: it is for a launcher, torch or the drop-in layer";
  if (setting == nullptr) {
    const std::string_view meant = likely_meant(variable);
    return "nothing: Tutti does not read it" +
           (meant.empty() ? "" : fmt::format("; did you mean {}?", meant));
  }
  if (trim(value).empty()) return "nothing: it is empty";
  const std::string source = scenario.settings.source_of(setting->variable);
  const Translation translated = translate(*setting, variable, value);
  if (translated && translated->empty()) return "nothing: Tutti has no counterpart to that value";
  if (source != variable) return fmt::format("nothing: {} comes first", source);

  const std::string meaning =
      variable == setting->variable
          ? ""
          : fmt::format("it stands for {}={}; ", setting->variable, translated.value_or(""));
  if (std::ranges::count(kSteering, setting->variable) == 0)
    return fmt::format("nothing to the plan: {}it sets {}", meaning, setting->help);
  if (variable == "TUTTI_TUNING" && scenario.tuning &&
      !scenario.tuning->difference_from(scenario.topology).empty())
    return fmt::format("nothing but calibrate the simulation: the table was made with {}",
                       scenario.tuning->difference_from(scenario.topology));
  const std::string otherwise = sketch_without(variable, value, scenario);
  if (otherwise == sketch(chosen))
    return fmt::format("nothing to the plan: {}the same would run without it", meaning);
  return fmt::format("{}without it, the call would be {}", meaning, otherwise);
}

}  // namespace

Json setting_effects_on(const ChosenPlan& chosen, const Scenario& scenario) {
  Json list = Json::array();
  for (const auto& [variable, value] : environment_variables())
    if (has_our_prefix(variable))
      list.push_back({{"variable", variable},
                      {"value", variable == "TUTTI_TOKEN" ? "(hidden)" : value},
                      {"effect", effect_of(variable, value, chosen, scenario)}});
  return list;
}

}  // namespace tutti::cli
