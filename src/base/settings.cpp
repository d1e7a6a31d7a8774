#include "base/settings.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <utility>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/sized_struct.hpp"
#include "base/suggestion.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

const SettingInfo& setting_named(std::string_view variable) {
  return *std::ranges::find(setting_table(), variable, &SettingInfo::variable);
}

struct Override {
  std::string_view field;
  std::string text;
};
// By the variable's name.
using Overrides = std::map<std::string_view, Override>;

// The table's own copy of the name, which outlives the options.
std::string_view known_variable(std::string_view name) {
  std::vector<std::string_view> known;
  for (const SettingInfo& setting : setting_table()) {
    known.emplace_back(setting.variable);
    for (const SettingAlias& alias : setting.aliases) known.emplace_back(alias.variable);
  }
  if (const auto found = std::ranges::find(known, name); found != known.end()) return *found;
  fail(TUTTI_INVALID_ARGUMENT, "options->variables has '{}', which is no setting; write NAME=value{}", name,
       did_you_mean(name, known));
}

Overrides overrides_in(const tutti_options& given) {
  const tutti_options options = read_sized(given, sizeof given, "options", "start from TUTTI_OPTIONS_INIT");

  Overrides overrides;
  for (const char* const* entry = options.variables; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = known_variable(text.substr(0, text.find('=')));
    if (text.size() > name.size() + 1) overrides[name] = {name, std::string(text.substr(name.size() + 1))};
  }
  const auto note = [&]<class Value>(std::string_view variable, Value value) {
    if (value != Value{}) overrides[variable] = {setting_named(variable).field, fmt::format("{}", value)};
  };
  note("TUTTI_TIMEOUT", options.timeout_seconds);
  note("TUTTI_BUFFSIZE", options.staging_bytes);
  note("TUTTI_ALGO", options.algorithm);
  note("TUTTI_TRANSPORT", options.transport);
  note("TUTTI_HOST", options.host);
  note("TUTTI_POD", options.pod);
  note("TUTTI_NICKNAME", options.nickname);
  return overrides;
}

// The names among a setting's values are those words of its syntax that it takes.
std::vector<std::string_view> value_names(const SettingInfo& setting, const SettingAlias* alias) {
  const auto is_taken = [&](std::string_view word) {
    Settings scratch;
    try {
      const Translation own = alias == nullptr ? Translation(word) : alias->translate(word);
      return own && (own->empty() || setting.assign(scratch, *own));
    } catch (const Error&) {
      return false;
    }
  };
  std::vector<std::string_view> names;
  for (const std::string_view phrase : split(alias == nullptr ? setting.accepts : alias->accepts, ','))
    for (const std::string_view word : split(phrase, ' '))
      if (!parse_bytes(word) && is_taken(word)) names.push_back(word);
  return names;
}

Error malformed(std::string_view source, std::string_view text, const SettingInfo& setting,
                const SettingAlias* alias = nullptr) {
  return {TUTTI_INVALID_ARGUMENT, fmt::format("{} is '{}'; it must be {}{}", source, text,
                                              alias == nullptr ? setting.accepts : alias->accepts,
                                              did_you_mean(text, value_names(setting, alias)))};
}

// These return whether there was a value.
bool load_own(Settings& settings, const SettingInfo& setting, std::string_view source,
              std::string_view text) {
  if (text.empty()) return false;
  if (!setting.assign(settings, text)) throw malformed(source, text, setting);
  settings.sources[setting.variable] = source;
  return true;
}

bool load_alias(Settings& settings, const SettingInfo& setting, const SettingAlias& alias,
                std::string_view text) {
  text = trim(text);
  const Translation translation = text.empty() ? Translation("") : alias.translate(text);
  if (translation && translation->empty()) return false;
  if (!translation || !setting.assign(settings, *translation))
    throw malformed(alias.variable, text, setting, &alias);
  settings.sources[setting.variable] = alias.variable;
  return true;
}

bool load_override(Settings& settings, const SettingInfo& setting, const Overrides& overrides) {
  const auto own = overrides.find(setting.variable);
  if (own != overrides.end() && load_own(settings, setting, own->second.field, own->second.text)) return true;
  return std::ranges::any_of(setting.aliases, [&](const SettingAlias& alias) {
    const auto found = overrides.find(alias.variable);
    return found != overrides.end() && load_alias(settings, setting, alias, found->second.text);
  });
}

void load_aliases_or_default(Settings& settings, const SettingInfo& setting,
                             std::span<const SettingAlias> aliases) {
  for (const SettingAlias& alias : aliases) {
    try {
      if (!alias.only_in_options && load_alias(settings, setting, alias, environment(alias.variable))) return;
    } catch (const Error& error) {
      if (!setting.is_about_network && !std::string_view(alias.variable).starts_with("NCCL_")) throw;
      settings.passed_over.emplace_back(error.what());
    }
  }
  settings.sources.erase(setting.variable);
  if (*setting.fallback != '\0' || setting.is_about_network) setting.assign(settings, setting.fallback);
}

void load(Settings& settings, const SettingInfo& setting, const Overrides& overrides) {
  if (!load_override(settings, setting, overrides) &&
      !load_own(settings, setting, setting.variable, environment(setting.variable)))
    load_aliases_or_default(settings, setting, setting.aliases);
}

bool fixes_order_of_sums(const Settings& settings) {
  return settings.algorithm.empty() && settings.reproducible != Reproducible::off;
}

// Where the order of sums is given up, the size of the pieces takes part in their bits.
void keep_nccl_out_of_sums(Settings& settings, const Overrides& overrides) {
  if (settings.source_of("TUTTI_BUFFSIZE") == "NCCL_BUFFSIZE" && !overrides.contains("NCCL_BUFFSIZE") &&
      !overrides.contains("NCCL_ALGO") && !fixes_order_of_sums(settings))
    load_aliases_or_default(settings, setting_named("TUTTI_BUFFSIZE"), {});
}

void warn_once(LogLevel level, const std::vector<std::string>& passed_over) {
  static std::atomic<bool> warned{false};
  if (passed_over.empty() || warned.exchange(true, std::memory_order_relaxed)) return;
  for (const std::string& reason : passed_over)
    Log(level, TUTTI_NO_RANK).write(LogLevel::warn, "ignored: {}", reason);
}

void derive_connect_timeout(Settings& settings) {
  if (settings.sources.contains("TUTTI_CONNECT_TIMEOUT")) return;
  // HCCL_EXEC_TIMEOUT covers calls only, and scripts set it to "no limit".
  if (settings.is_from_alias("TUTTI_TIMEOUT")) {
    const SettingInfo& timeout = setting_named("TUTTI_TIMEOUT");
    setting_named("TUTTI_CONNECT_TIMEOUT").assign(settings, timeout.fallback);
    return;
  }
  settings.connect_timeout = settings.timeout;
  const auto source = settings.sources.find("TUTTI_TIMEOUT");
  settings.sources["TUTTI_CONNECT_TIMEOUT"] =
      source == settings.sources.end() ? "TUTTI_TIMEOUT" : source->second;
}

}  // namespace

std::string Settings::source_of(std::string_view own_name) const {
  const auto found = sources.find(own_name);
  return std::string(found == sources.end() ? own_name : found->second);
}

bool Settings::is_from_alias(std::string_view own_name) const {
  const std::string source = source_of(own_name);
  return !source.starts_with("TUTTI_") && !source.starts_with("options->");
}

Settings load_settings(const tutti_options* options) {
  const Overrides overrides = options == nullptr ? Overrides{} : overrides_in(*options);
  Settings settings;
  // These matter to every job, unlike the aliases about the network.
  for (const SettingInfo& setting : setting_table())
    if (!setting.is_about_network) load(settings, setting, overrides);
  warn_once(settings.log_level, std::exchange(settings.passed_over, {}));
  for (const SettingInfo& setting : setting_table())
    if (setting.is_about_network) load(settings, setting, overrides);
  keep_nccl_out_of_sums(settings, overrides);
  derive_connect_timeout(settings);
  return settings;
}

Settings amend_settings(Settings settings, const tutti_options* options) {
  const Overrides overrides = options == nullptr ? Overrides{} : overrides_in(*options);
  const bool had_fixed_order = fixes_order_of_sums(settings);
  for (const SettingInfo& setting : setting_table()) load_override(settings, setting, overrides);
  if (had_fixed_order) keep_nccl_out_of_sums(settings, overrides);
  const bool has_its_own =
      overrides.contains("TUTTI_CONNECT_TIMEOUT") || overrides.contains("HCCL_CONNECT_TIMEOUT");
  if (overrides.contains("TUTTI_TIMEOUT") && !has_its_own) settings.connect_timeout = settings.timeout;
  return settings;
}

void pass_over_alias(Settings& settings, std::string_view own_name, const std::string& reason) {
  const SettingInfo& setting = setting_named(own_name);
  const auto alias =
      std::ranges::find(setting.aliases, settings.source_of(own_name), &SettingAlias::variable);
  settings.passed_over.push_back(reason);
  load_aliases_or_default(settings, setting, {std::next(alias), setting.aliases.end()});
}

LogLevel log_level_in_environment() {
  Settings settings;
  load(settings, setting_named("TUTTI_LOG"), {});
  return settings.log_level;
}

std::string_view environment(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr ? "" : value;
}

}  // namespace tutti::core
