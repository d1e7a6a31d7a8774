#include <fmt/core.h>

#include "base/aliases.hpp"
#include "base/text.hpp"
#include "base/trace_format.hpp"
#include "bootstrap/placement.hpp"
#include "cli/common/printing.hpp"
#include "cli/common/variables.hpp"
#include "cli/doctor/findings.hpp"
#include "net/tcp/tls_context.hpp"
#include "select/preference.hpp"
#include "select/tuning.hpp"

namespace tutti::cli {
namespace {

void require_usable(const std::string& variable, const std::string& value) {
  core::Settings settings = settings_from(variable, value);
  core::parse_preferences(settings.algorithm);
  core::read_tuning(settings);
  core::prepare_trace_folder(settings.trace_folder);
}

void examine_placement(Findings& findings, const core::Settings& settings) {
  const std::string table(core::environment("RANK_TABLE_FILE"));
  try {
    if (!table.empty()) core::placement_from_rank_table(table, 0, settings);
    // A shell may well have the size, and leave the rank to a launcher.
    if (!core::environment("RANK").empty() || !core::environment("TUTTI_RANK").empty())
      core::placement_from_environment(settings);
  } catch (const core::Error& error) {
    findings.faults.emplace_back(error.what());
  }
}

// Unsets what is malformed, so that the rest can be examined.
void drop_malformed(Findings& findings) {
  for (const auto& [variable, value] : environment_variables()) {
    try {
      if (setting_behind(variable) != nullptr) require_usable(variable, value);
    } catch (const core::Error& error) {
      findings.faults.emplace_back(error.what());
      findings.add(variable, "malformed");
      unsetenv(variable.c_str());
    }
  }
}

std::string effect_of_unknown(Findings& findings, const std::string& variable) {
  const std::string misspelling = misspelling_in(variable);
  if (!misspelling.empty()) findings.faults.push_back(misspelling);
  return misspelling.empty() && !has_our_prefix(variable) ? "" : "not read";
}

std::string effect_of_setting(Findings& findings, const core::Settings& settings,
                              const core::SettingInfo& setting, const std::string& variable,
                              const std::string& value) {
  const std::string meaning =
      core::trim(value).empty() ? "" : translate(setting, variable, value).value_or("");
  if (meaning.empty()) return fmt::format("'{}', which has no effect", value);
  const std::string source = settings.source_of(setting.variable);
  if (source == variable)
    return variable == "TUTTI_TOKEN" ? "(hidden)"
           : variable == setting.variable
               ? value
               : fmt::format("{}, taken as {}={}", value, setting.variable, meaning);
  if (translate(setting, source, core::environment(source.c_str())) != meaning)
    findings.faults.push_back(
        fmt::format("{} and {} conflict, and {} wins; unset one of them", variable, source, source));
  return fmt::format("{}, but {} comes first", value, source);
}

void examine_combinations(Findings& findings, const core::Settings& settings) {
  const std::string algorithm = settings.source_of("TUTTI_ALGO");
  if (!settings.algorithm.empty() && !settings.tuning_file.empty())
    findings.hints.push_back(
        fmt::format("{} overrides the choices in TUTTI_TUNING; unset it to follow the table", algorithm));
  if (!settings.algorithm.empty() && settings.reproducible == core::Reproducible::insisted)
    findings.hints.push_back(fmt::format(
        "{} overrules {} where that would change the order of sums; `tutti explain` shows what runs",
        settings.source_of("TUTTI_REPRODUCIBLE"), algorithm));
  if (!settings.transport.shares_memory)
    findings.hints.emplace_back(
        "TUTTI_TRANSPORT keeps the ranks of one host from sharing memory, which is much faster; unset it, or "
        "use shm+fabric");
  try {
    core::TlsContext::of(settings);
  } catch (const core::Error& error) {
    findings.faults.emplace_back(error.what());
  }
  if (!settings.trace_folder.empty())
    findings.hints.emplace_back(
        "TUTTI_TRACE costs microseconds and disk space for every call; unset it when done");
}

}  // namespace

core::Settings examine_settings(Findings& findings) {
  drop_malformed(findings);
  const core::Settings settings = core::load_settings(nullptr);
  bool has_any = !findings.faults.empty();
  for (const auto& [variable, value] : environment_variables()) {
    const core::SettingInfo* const setting = setting_behind(variable);
    const std::string effect = setting != nullptr
                                   ? effect_of_setting(findings, settings, *setting, variable, value)
                               : is_read_elsewhere(variable) || variable.starts_with(core::kGlooTlsPrefix)
                                   ? value
                                   : effect_of_unknown(findings, variable);
    if (!effect.empty()) findings.add(variable, effect);
    has_any |= !effect.empty();
  }
  if (!has_any) print_text("  none is set\n");
  examine_combinations(findings, settings);
  examine_placement(findings, settings);
  return settings;
}

}  // namespace tutti::cli
