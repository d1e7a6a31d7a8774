#include "base/settings.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "base/sized_struct.hpp"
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
  for (const SettingInfo& setting : setting_table()) {
    if (setting.variable == name) return setting.variable;
    for (const SettingAlias& alias : setting.aliases)
      if (alias.variable == name) return alias.variable;
  }
  fail(TUTTI_INVALID_ARGUMENT, "options->variables has '{}', which is no setting; write NAME=value", name);
}

Overrides overrides_in(const tutti_options& given) {
  const tutti_options options =
      read_sized(given, offsetof(tutti_options, transport), "options", "start from TUTTI_OPTIONS_INIT");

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

[[noreturn]] void refuse(std::string_view source, std::string_view text, std::string_view accepts) {
  fail(TUTTI_INVALID_ARGUMENT, "{} is '{}'; it must be {}", source, text, accepts);
}

// `look_up` gives a variable's text and source. Returns the source of the value, if there is one.
template <class LookUp>
std::string_view load_from(Settings& settings, const SettingInfo& setting, LookUp look_up) {
  if (const Override own = look_up(setting.variable); !own.text.empty()) {
    if (!setting.assign(settings, own.text)) refuse(own.field, own.text, setting.accepts);
    return own.field;
  }
  for (const SettingAlias& alias : setting.aliases) {
    const std::string text(trim(look_up(alias.variable).text));
    if (text.empty()) continue;
    const Translation translation = alias.translate(text);
    if (translation && translation->empty()) continue;
    if (!translation || !setting.assign(settings, *translation)) refuse(alias.variable, text, alias.accepts);
    return alias.variable;
  }
  return {};
}

std::string_view load_override(Settings& settings, const SettingInfo& setting, const Overrides& overrides) {
  return load_from(settings, setting, [&](const char* variable) {
    const auto found = overrides.find(variable);
    return found == overrides.end() ? Override{} : found->second;
  });
}

// Returns the source of the value, or nothing for a default.
std::string_view load(Settings& settings, const SettingInfo& setting, const Overrides& overrides) {
  const auto from_environment = [](const char* variable) {
    return Override{variable, std::string(environment(variable))};
  };
  std::string_view source = load_override(settings, setting, overrides);
  if (source.empty()) source = load_from(settings, setting, from_environment);
  if (source.empty() && *setting.fallback != '\0') setting.assign(settings, setting.fallback);
  return source;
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
  for (const SettingInfo& setting : setting_table())
    if (const std::string_view source = load(settings, setting, overrides); !source.empty())
      settings.sources[setting.variable] = source;
  derive_connect_timeout(settings);
  return settings;
}

Settings amend_settings(Settings settings, const tutti_options* options) {
  const Overrides overrides = options == nullptr ? Overrides{} : overrides_in(*options);
  for (const SettingInfo& setting : setting_table())
    if (const std::string_view source = load_override(settings, setting, overrides); !source.empty())
      settings.sources[setting.variable] = source;
  const bool has_its_own =
      overrides.contains("TUTTI_CONNECT_TIMEOUT") || overrides.contains("HCCL_CONNECT_TIMEOUT");
  if (overrides.contains("TUTTI_TIMEOUT") && !has_its_own) settings.connect_timeout = settings.timeout;
  return settings;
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
