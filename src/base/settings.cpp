#include "base/settings.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/aliases.hpp"
#include "base/error.hpp"
#include "base/network_text.hpp"
#include "base/numbers.hpp"
#include "base/sized_struct.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

constexpr auto kLogLevels = std::to_array<Word<LogLevel>>({{"off", LogLevel::off},
                                                           {"warn", LogLevel::warn},
                                                           {"error", LogLevel::warn},
                                                           {"info", LogLevel::info},
                                                           {"debug", LogLevel::debug}});
constexpr auto kTransports = std::to_array<Word<Transport>>({{"auto", Transport::automatic},
                                                             {"tcp", Transport::tcp},
                                                             {"fabric", Transport::fabric},
                                                             {"shm+fabric", Transport::shm_and_fabric}});
constexpr auto kPromises =
    std::to_array<Word<Reproducible>>({{"0", Reproducible::off}, {"1", Reproducible::insisted}});
constexpr auto kWaitPolicies = std::to_array<Word<WaitPolicy>>(
    {{"auto", WaitPolicy::automatic}, {"awake", WaitPolicy::awake}, {"sleepy", WaitPolicy::sleepy}});
constexpr auto kFamilies =
    std::to_array<Word<int>>({{"auto", AF_UNSPEC}, {"AF_INET", AF_INET}, {"AF_INET6", AF_INET6}});

template <auto kField, const auto& kWords>
bool assign_word(Settings& settings, std::string_view text) {
  const auto meaning = look_up(kWords, text);
  if (meaning) settings.*kField = *meaning;
  return meaning.has_value();
}

template <std::string Settings::*kField>
bool assign_text(Settings& settings, std::string_view text) {
  settings.*kField = text;
  return true;
}

template <Seconds Settings::*kField>
bool assign_seconds(Settings& settings, std::string_view text) {
  settings.*kField = Seconds(parse_real(text).value_or(0));
  return (settings.*kField).count() > 0;
}

bool assign_staging(Settings& settings, std::string_view text) {
  settings.staging_bytes = parse_bytes(text).value_or(0);
  return settings.staging_bytes >= kMinStagingBytes && settings.staging_bytes <= kMaxStagingBytes;
}

bool assign_interfaces(Settings& settings, std::string_view text) {
  settings.interfaces = trim(text);
  return parse_interface_filter(text).has_value();
}

bool assign_ports(Settings& settings, std::string_view text) {
  const auto ports = text == "auto" || text == "0" ? PortRange{} : parse_port_range(text);
  if (ports) settings.ports = *ports;
  return ports.has_value();
}

bool assign_meeting(Settings& settings, std::string_view text) {
  settings.meeting = trim(text);
  return parse_endpoint(text).has_value();
}

bool assign_tuning(Settings& settings, std::string_view text) {
  settings.tuning_file = text;
  settings.tuning = nullptr;
  return true;
}

Translation unchanged(std::string_view text) { return std::string(text); }
Translation ignored(std::string_view /*text*/) { return ""; }

constexpr const char* kSecondsSyntax = "seconds above 0, or inf";
constexpr const char* kInterfaceSyntax = "[^][=]NAME[,NAME...], or an IP address";

constexpr auto kAlgorithmAliases = std::to_array<SettingAlias>({
    {"HCCL_ALGO", "[OPERATION=]LEVEL:ALGORITHM[;...][/...]", from_hccl_algorithm},
    {"NCCL_ALGO", "[FUNCTION:][^]ALGORITHM[,...][;...]", from_nccl_algorithm},
    // Plans are always cached.
    {"HCCL_OP_BASE_FFTS_MODE_ENABLE", "any text", ignored},
});
constexpr auto kStagingAliases = std::to_array<SettingAlias>({
    {"HCCL_BUFFSIZE", "a whole number of MiB from 1", from_hccl_buffer_size},
    {"NCCL_BUFFSIZE", "a whole number of bytes from 1", from_nccl_buffer_size},
});
constexpr auto kTimeoutAliases = std::to_array<SettingAlias>({
    {"HCCL_EXEC_TIMEOUT", "seconds, or 0 for no limit", from_hccl_execution_timeout},
});
constexpr auto kConnectTimeoutAliases = std::to_array<SettingAlias>({
    {"HCCL_CONNECT_TIMEOUT", "seconds above 0", unchanged},
});
constexpr auto kLogAliases = std::to_array<SettingAlias>({
    {"NCCL_DEBUG", "NONE, VERSION, ERROR, WARN, INFO, ABORT or TRACE", from_nccl_debug},
});
constexpr auto kPromiseAliases = std::to_array<SettingAlias>({
    {"HCCL_DETERMINISTIC", "false, true or strict", from_hccl_deterministic},
});
constexpr auto kWaitAliases = std::to_array<SettingAlias>({
    {"HCCL_OP_EXPANSION_MODE",
     "AIV, HOST, HOST_TS, AI_CPU, AICPU_TS, AICPU_CacheDisable, CCU_MS or CCU_SCHED",
     from_hccl_expansion_mode},
});
constexpr auto kInterfaceAliases = std::to_array<SettingAlias>({
    {"HCCL_IF_IP", "an IPv4 or IPv6 address", from_hccl_interface_address},
    {"HCCL_SOCKET_IFNAME", kInterfaceSyntax, unchanged},
    {"NCCL_SOCKET_IFNAME", kInterfaceSyntax, unchanged},
    {"GLOO_SOCKET_IFNAME", "NAME[,NAME...]", from_gloo_interfaces},
});
constexpr auto kFamilyAliases = std::to_array<SettingAlias>({
    {"HCCL_SOCKET_FAMILY", "AF_INET or AF_INET6", unchanged},
    {"NCCL_SOCKET_FAMILY", "AF_INET or AF_INET6", unchanged},
});
constexpr auto kPortAliases = std::to_array<SettingAlias>({
    {"HCCL_HOST_SOCKET_PORT_RANGE", "auto, or a list of PORT and FIRST-LAST from 1 to 65535",
     from_hccl_port_ranges},
    {"HCCL_IF_BASE_PORT", "a port from 1024 to 65520", from_hccl_base_port},
});
constexpr auto kMeetingAliases = std::to_array<SettingAlias>({
    {"NCCL_COMM_ID", kEndpointSyntax, unchanged},
});

constexpr auto kTable = std::to_array<SettingInfo>({
    {"TUTTI_ALGO", "", "a list of [COLLECTIVE:]FAMILY[+FAMILY[+FAMILY]][/ROUTE][/pipelined][/sliced=N]",
     "overrides the cost model", assign_text<&Settings::algorithm>, kAlgorithmAliases},
    {"TUTTI_BUFFSIZE", "6M", "a size from 1M to 1G", "staging memory per rank and communicator",
     assign_staging, kStagingAliases},
    {"TUTTI_REPRODUCIBLE", "", "0 or 1", "drops, or insists on, the fixed order of sums",
     assign_word<&Settings::reproducible, kPromises>, kPromiseAliases},
    {"TUTTI_TUNING", "", "a file", "the choices that `tutti tune` has measured", assign_tuning},
    {"TUTTI_TIMEOUT", "600", kSecondsSyntax, "how long a call may make no progress",
     assign_seconds<&Settings::timeout>, kTimeoutAliases},
    {"TUTTI_CONNECT_TIMEOUT", "", kSecondsSyntax, "how long start-up may take, if not TUTTI_TIMEOUT",
     assign_seconds<&Settings::connect_timeout>, kConnectTimeoutAliases},
    {"TUTTI_WAIT", "auto", "auto, awake or sleepy", "how soon a waiting thread sleeps",
     assign_word<&Settings::wait, kWaitPolicies>, kWaitAliases},
    {"TUTTI_LOG", "warn", "off, warn, info or debug", "what the library prints to standard error",
     assign_word<&Settings::log_level, kLogLevels>, kLogAliases},
    {"TUTTI_TRACE", "", "a folder", "where each rank records its calls for `tutti trace`",
     assign_text<&Settings::trace_folder>},
    {"TUTTI_TOKEN", "", "any text", "a secret that the ranks of one job share",
     assign_text<&Settings::token>},
    {"TUTTI_TRANSPORT", "auto", "auto, tcp, fabric or shm+fabric", "what carries the data",
     assign_word<&Settings::transport, kTransports>},
    {"TUTTI_MEETING", "", kEndpointSyntax, "where rank 0 awaits the ranks of other hosts", assign_meeting,
     kMeetingAliases},
    {"TUTTI_SOCKET_IFNAME", "", kInterfaceSyntax, "the network interfaces to use", assign_interfaces,
     kInterfaceAliases},
    {"TUTTI_SOCKET_FAMILY", "auto", "auto, AF_INET or AF_INET6", "the IP version",
     assign_word<&Settings::family, kFamilies>, kFamilyAliases},
    {"TUTTI_PORTS", "auto", "auto, PORT or FIRST-LAST, from 1 to 65535", "the ports to listen on",
     assign_ports, kPortAliases},
    {"TUTTI_HOST", "", "any text", "a label; ranks with different ones pose as different hosts",
     assign_text<&Settings::host>},
    {"TUTTI_POD", "", "any text", "a label that the hosts of one pod share", assign_text<&Settings::pod>},
    {"TUTTI_NICKNAME", "", "any text", "what messages call this rank, beside its number and pid",
     assign_text<&Settings::nickname>},
});

struct Override {
  std::string_view field;
  std::string text;
};
// By the variable's name.
using Overrides = std::map<std::string_view, Override>;

// The table's own copy of the name, which outlives the options.
std::string_view known_variable(std::string_view name) {
  for (const SettingInfo& setting : kTable) {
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
  const auto note = [&]<class Value>(std::string_view variable, std::string_view field, Value value) {
    if (value != Value{}) overrides[variable] = {field, fmt::format("{}", value)};
  };
  note("TUTTI_TIMEOUT", "options->timeout_seconds", options.timeout_seconds);
  note("TUTTI_BUFFSIZE", "options->staging_bytes", options.staging_bytes);
  note("TUTTI_ALGO", "options->algorithm", options.algorithm);
  note("TUTTI_TRANSPORT", "options->transport", options.transport);
  note("TUTTI_HOST", "options->host", options.host);
  note("TUTTI_POD", "options->pod", options.pod);
  note("TUTTI_NICKNAME", "options->nickname", options.nickname);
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
    const auto* timeout =
        std::ranges::find(kTable, std::string_view("TUTTI_TIMEOUT"), &SettingInfo::variable);
    assign_seconds<&Settings::connect_timeout>(settings, timeout->fallback);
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

std::span<const SettingInfo> setting_table() { return kTable; }

Settings load_settings(const tutti_options* options) {
  const Overrides overrides = options == nullptr ? Overrides{} : overrides_in(*options);
  Settings settings;
  for (const SettingInfo& setting : kTable)
    if (const std::string_view source = load(settings, setting, overrides); !source.empty())
      settings.sources[setting.variable] = source;
  derive_connect_timeout(settings);
  return settings;
}

Settings amend_settings(Settings settings, const tutti_options* options) {
  const Overrides overrides = options == nullptr ? Overrides{} : overrides_in(*options);
  for (const SettingInfo& setting : kTable)
    if (const std::string_view source = load_override(settings, setting, overrides); !source.empty())
      settings.sources[setting.variable] = source;
  if (overrides.contains("TUTTI_TIMEOUT")) settings.connect_timeout = settings.timeout;
  return settings;
}

LogLevel log_level_in_environment() {
  Settings settings;
  load(settings, *std::ranges::find(kTable, std::string_view("TUTTI_LOG"), &SettingInfo::variable), {});
  return settings.log_level;
}

std::string_view environment(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr ? "" : value;
}

std::string_view name_of(Transport transport) {
  return std::ranges::find(kTransports, transport, &Word<Transport>::meaning)->spelling;
}

}  // namespace tutti::core
