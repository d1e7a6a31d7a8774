#include "base/settings.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/error.hpp"
#include "base/numbers.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

bool assign_staging(Settings& settings, std::string_view text) {
  settings.staging_bytes = parse_bytes(text).value_or(0);
  return settings.staging_bytes >= kMinStagingBytes && settings.staging_bytes <= kMaxStagingBytes;
}

bool assign_timeout(Settings& settings, std::string_view text) {
  settings.timeout = Seconds(parse_real(text).value_or(0));
  return settings.timeout.count() > 0;
}

bool assign_log_level(Settings& settings, std::string_view text) {
  constexpr auto kLevels = std::to_array<std::string_view>({"off", "error", "info", "debug"});
  const auto* level = std::find(kLevels.begin(), kLevels.end(), text);
  settings.log_level = static_cast<LogLevel>(level - kLevels.begin());
  return level != kLevels.end();
}

template <std::string Settings::*kField>
bool assign_text(Settings& settings, std::string_view text) {
  settings.*kField = text;
  return true;
}

constexpr SettingInfo kAlgorithm{"TUTTI_ALGO", "", "a list of [COLLECTIVE:]ALGORITHM[/ROUTE]",
                                 "overrides the cost model", assign_text<&Settings::algorithm>};
constexpr SettingInfo kStaging{"TUTTI_BUFFSIZE", "6M", "a size from 1M to 1G",
                               "staging memory per rank and communicator", assign_staging};
constexpr SettingInfo kTimeout{"TUTTI_TIMEOUT", "600", "seconds above 0, or inf",
                               "how long a call may make no progress", assign_timeout};
constexpr SettingInfo kLog{"TUTTI_LOG", "off", "off, error, info or debug",
                           "what the library prints to standard error", assign_log_level};
constexpr SettingInfo kToken{"TUTTI_TOKEN", "", "any text", "a secret that the ranks of one job share",
                             assign_text<&Settings::token>};
constexpr std::array kTable{kAlgorithm, kStaging, kTimeout, kLog, kToken};

void assign(Settings& settings, const SettingInfo& setting, std::string_view source, std::string_view text) {
  if (!setting.assign(settings, text))
    fail(TUTTI_INVALID_ARGUMENT, "{} is '{}'; it must be {}", source, text, setting.accepts);
}

void apply_options(Settings& settings, const tutti_options& options) {
  if (options.size < sizeof(tutti_options) || options.size > kPage)
    fail(TUTTI_INVALID_ARGUMENT, "options->size is {}; start from TUTTI_OPTIONS_INIT", options.size);
  const std::span bytes(reinterpret_cast<const char*>(&options), options.size);
  if (std::ranges::any_of(bytes.subspan(sizeof(tutti_options)), [](char byte) { return byte != 0; }))
    fail(TUTTI_UNSUPPORTED, "the options set a field that this release lacks; install a newer Tutti");

  if (options.timeout_seconds != 0)
    assign(settings, kTimeout, "options->timeout_seconds", fmt::format("{}", options.timeout_seconds));
  if (options.staging_bytes != 0)
    assign(settings, kStaging, "options->staging_bytes", std::to_string(options.staging_bytes));
  if (options.algorithm != nullptr) assign(settings, kAlgorithm, "options->algorithm", options.algorithm);
}

}  // namespace

std::span<const SettingInfo> setting_table() { return kTable; }

std::string_view environment(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr ? "" : value;
}

Settings load_settings(const tutti_options* options) {
  Settings settings;
  for (const SettingInfo& setting : kTable) {
    const std::string_view text = environment(setting.variable);
    assign(settings, setting, setting.variable, text.empty() ? setting.fallback : text);
  }
  if (options != nullptr) apply_options(settings, *options);
  return settings;
}

}  // namespace tutti::core
