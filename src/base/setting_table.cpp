// Every setting, once. Parsing, `tutti --help`, `tutti doctor` and the manual's page all read this table.
#include <algorithm>
#include <array>

#include "base/aliases.hpp"
#include "base/network_text.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "base/thread_pool.hpp"

namespace tutti::core {
namespace {

constexpr auto kLogLevels = std::to_array<Word<LogLevel>>({{"off", LogLevel::off},
                                                           {"warn", LogLevel::warn},
                                                           {"error", LogLevel::warn},
                                                           {"info", LogLevel::info},
                                                           {"debug", LogLevel::debug}});
#define TUTTI_TRANSPORT_WORDS(name, space) \
  {#name, {false, TransportChoice::Wire::name}}, {"shm+" #name, {true, TransportChoice::Wire::name}},
#define TUTTI_TRANSPORT_SYNTAX(name, space) ", " #name " or shm+" #name
constexpr auto kTransports =
    std::to_array<Word<TransportChoice>>({{"auto", {true, TransportChoice::Wire::tcp}},
                                          {"tcp", {false, TransportChoice::Wire::tcp}},
                                          TUTTI_FOR_EACH_TRANSPORT(TUTTI_TRANSPORT_WORDS)});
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

bool assign_threads(Settings& settings, std::string_view text) {
  const std::int64_t threads = parse_integer(text).value_or(0);
  settings.threads = threads >= 1 && threads <= kMostThreadsOfARank ? static_cast<int>(threads) : 0;
  return settings.threads != 0 || text == "auto";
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

bool assign_sockets(Settings& settings, std::string_view text) {
  const std::int64_t sockets = parse_integer(text).value_or(0);
  settings.sockets = static_cast<int>(sockets);
  return text == "auto" || (sockets >= 1 && sockets <= kMostSockets);
}

bool assign_tls(Settings& settings, std::string_view text) {
  TlsChoice& tls = settings.tls;
  tls = {text == "off" ? TlsMode::off : text == "secret" ? TlsMode::secret : TlsMode::certificates};
  if (tls.mode != TlsMode::certificates) return true;
  for (const std::string_view field : split(text, ',')) {
    const auto [name, path] = cut(field, '=').value_or(Halves{});
    std::string* const place = name == "cert"  ? &tls.certificate
                               : name == "key" ? &tls.key
                               : name == "ca"  ? &tls.authorities.emplace_back()
                                               : nullptr;
    if (place == nullptr || !place->empty() || path.empty()) return false;
    *place = path;
  }
  return !tls.certificate.empty() && !tls.key.empty() && !tls.authorities.empty();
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
    {"HCCL_ALGO", "[OPERATION=]LEVEL:ALGORITHM[;...][/...]", from_hccl_algorithm,
     "See [below](#hccl-and-nccl-algorithms)."},
    {"NCCL_ALGO", "[FUNCTION:][^]ALGORITHM[,...][;...]", from_nccl_algorithm,
     "Only the NCCL and RCCL drop-in reads it.", true},
    {"HCCL_OP_BASE_FFTS_MODE_ENABLE", "any text", ignored, "It has no effect."},
});
constexpr auto kStagingAliases = std::to_array<SettingAlias>({
    {"HCCL_BUFFSIZE", "a whole number of MiB from 1", from_hccl_buffer_size,
     "It can only lower the default."},
    {"NCCL_BUFFSIZE", "a whole number of bytes from 1", from_nccl_buffer_size,
     "It is clamped to the allowed range, and ignored where it could change the bits of a sum."},
});
constexpr auto kTimeoutAliases = std::to_array<SettingAlias>({
    {"HCCL_EXEC_TIMEOUT", "seconds, or 0 for no limit", from_hccl_execution_timeout,
     "It does not affect start-up."},
});
constexpr auto kConnectTimeoutAliases = std::to_array<SettingAlias>({
    {"HCCL_CONNECT_TIMEOUT", "seconds above 0", unchanged, "HCCL's range of 120 to 7200 does not apply."},
});
constexpr auto kLogAliases = std::to_array<SettingAlias>({
    {"NCCL_DEBUG", "NONE, VERSION, ERROR, WARN, INFO, ABORT or TRACE", from_nccl_debug,
     "`NONE` means `off`, `ABORT` means `info`, and `TRACE` means `debug`. `VERSION` keeps the default."},
});
constexpr auto kPromiseAliases = std::to_array<SettingAlias>({
    {"HCCL_DETERMINISTIC", "false, true or strict", from_hccl_deterministic,
     "`true` and `strict` mean `1`. `false` keeps the default."},
});
constexpr auto kWaitAliases = std::to_array<SettingAlias>({
    {"HCCL_OP_EXPANSION_MODE",
     "AIV, HOST, HOST_TS, AI_CPU, AICPU_TS, AICPU_CacheDisable, CCU_MS or CCU_SCHED",
     from_hccl_expansion_mode, "`AIV` means `awake`, and the others mean `sleepy`."},
});
constexpr auto kInterfaceAliases = std::to_array<SettingAlias>({
    {"HCCL_IF_IP", "an IPv4 or IPv6 address", from_hccl_interface_address},
    {"HCCL_SOCKET_IFNAME", kInterfaceSyntax, unchanged},
    {"NCCL_SOCKET_IFNAME", kInterfaceSyntax, unchanged},
    {"GLOO_SOCKET_IFNAME", "NAME[,NAME...]", from_gloo_interfaces, "Names must match exactly."},
});
constexpr auto kFamilyAliases = std::to_array<SettingAlias>({
    {"HCCL_SOCKET_FAMILY", "AF_INET or AF_INET6", unchanged},
    {"NCCL_SOCKET_FAMILY", "AF_INET or AF_INET6", unchanged},
});
constexpr auto kPortAliases = std::to_array<SettingAlias>({
    {"HCCL_HOST_SOCKET_PORT_RANGE", "auto, or a list of PORT and FIRST-LAST from 1 to 65535",
     from_hccl_port_ranges, "Tutti uses the longest contiguous range."},
    {"HCCL_IF_BASE_PORT", "a port from 1024 to 65520", from_hccl_base_port, "It starts a range of 32 ports."},
});
constexpr auto kMeetingAliases = std::to_array<SettingAlias>({
    {"NCCL_COMM_ID", kEndpointSyntax, unchanged,
     "It is a [fallback](launchers.md#the-rendezvous-address). Only the NCCL and RCCL drop-in creates ids "
     "from it."},
});
constexpr auto kTlsAliases = std::to_array<SettingAlias>({
    {"GLOO_DEVICE_TRANSPORT", "any text", from_gloo_transport,
     "`TCP_TLS` enables TLS. It requires `GLOO_DEVICE_TRANSPORT_TCP_TLS_CERT`, `_PKEY`, and `_CA_FILE` or "
     "`_CA_PATH`."},
});

constexpr auto kTable = std::to_array<SettingInfo>({
    {.variable = "TUTTI_ALGO",
     .field = "options->algorithm",
     .accepts =
         "a list of [COLLECTIVE:]FAMILY[+FAMILY[+FAMILY]][/ROUTE][/domains][/pushed][/pipelined][/sliced=N]",
     .help = "the algorithm to use instead of the cost model's choice",
     .notes = "See [Algorithms](#algorithms).",
     .assign = assign_text<&Settings::algorithm>,
     .aliases = kAlgorithmAliases},
    {.variable = "TUTTI_BUFFSIZE",
     .field = "options->staging_bytes",
     .fallback = "6M",
     .accepts = "a size from 1M to 1G",
     .help = "the size of a rank's staging buffer in each communicator",
     .notes = "The buffer is [larger on a GPU](cuda.md).",
     .assign = assign_staging,
     .aliases = kStagingAliases},
    {.variable = "TUTTI_REPRODUCIBLE",
     .accepts = "0 or 1",
     .help = "whether sums keep the fixed order",
     .notes = "By default they do, unless you force an algorithm with another order. `1` keeps the order "
              "even then. `0` allows any order.",
     .assign = assign_word<&Settings::reproducible, kPromises>,
     .aliases = kPromiseAliases},
    {.variable = "TUTTI_TUNING",
     .accepts = "a file",
     .help = "the tuning table that `tutti tune` wrote",
     .notes = "See [Tuning](tuning.md).",
     .assign = assign_tuning},
    {.variable = "TUTTI_TIMEOUT",
     .field = "options->timeout_seconds",
     .fallback = "600",
     .accepts = kSecondsSyntax,
     .help = "how long a call may wait without progress",
     .assign = assign_seconds<&Settings::timeout>,
     .aliases = kTimeoutAliases},
    {.variable = "TUTTI_CONNECT_TIMEOUT",
     .accepts = kSecondsSyntax,
     .help = "how long start-up may take (by default TUTTI_TIMEOUT)",
     .assign = assign_seconds<&Settings::connect_timeout>,
     .aliases = kConnectTimeoutAliases},
    {.variable = "TUTTI_WAIT",
     .fallback = "auto",
     .accepts = "auto, awake or sleepy",
     .help = "how soon a waiting thread sleeps",
     .notes = "`awake` gives the lowest latency, and `sleepy` frees the CPU soonest.",
     .assign = assign_word<&Settings::wait, kWaitPolicies>,
     .aliases = kWaitAliases},
    {.variable = "TUTTI_THREADS",
     .fallback = "auto",
     .accepts = "auto, or 1 to 16",
     .help = "the number of threads for a rank's large copies and sums",
     .notes = "See [Threads](scaling.md#threads).",
     .assign = assign_threads},
    {.variable = "TUTTI_LOG",
     .fallback = "warn",
     .accepts = "off, warn, info or debug",
     .help = "how much the library prints to standard error",
     .notes = "`debug` shows the chosen plans, and `error` means `warn`.",
     .assign = assign_word<&Settings::log_level, kLogLevels>,
     .aliases = kLogAliases},
    {.variable = "TUTTI_TRACE",
     .accepts = "a folder",
     .help = "where the ranks record their calls for `tutti trace`",
     .notes = "See [Troubleshooting](troubleshooting.md#the-job-is-slow).",
     .assign = assign_text<&Settings::trace_folder>},
    {.variable = "TUTTI_TOKEN",
     .accepts = "any text",
     .help = "a password that the ranks of one job share",
     .notes = "See [Security](networks.md#security).",
     .assign = assign_text<&Settings::token>},
    // A malformed alias is not passed over, since the job would then run in the clear.
    {.variable = "TUTTI_TLS",
     .fallback = "off",
     .accepts = "off, secret, or cert=FILE,key=FILE,ca=PATH",
     .help = "the encryption of TCP traffic between ranks",
     .notes = "See [Encryption](networks.md#encryption).",
     .assign = assign_tls,
     .aliases = kTlsAliases},
    {.variable = "TUTTI_TRANSPORT",
     .field = "options->transport",
     .fallback = "auto",
     .accepts = "auto, tcp" TUTTI_FOR_EACH_TRANSPORT(TUTTI_TRANSPORT_SYNTAX),
     .help = "the transport that carries the data",
     .notes = "`auto` and `shm+fabric` use shared memory within a host, and TCP or libfabric between hosts. "
              "`tcp` and `fabric` never use shared memory.",
     .assign = assign_word<&Settings::transport, kTransports>},
    {.variable = "TUTTI_MEETING",
     .accepts = kEndpointSyntax,
     .help = "the rendezvous address, on rank 0's host",
     .notes = "With it, `tutti_id_create` returns the same id in every process.",
     .assign = assign_meeting,
     .aliases = kMeetingAliases,
     .is_about_network = true},
    {.variable = "TUTTI_SOCKET_IFNAME",
     .accepts = kInterfaceSyntax,
     .help = "the network interfaces to use",
     .notes = "See [Networks](networks.md#choosing-interfaces).",
     .assign = assign_interfaces,
     .aliases = kInterfaceAliases,
     .is_about_network = true},
    {.variable = "TUTTI_SOCKET_FAMILY",
     .fallback = "auto",
     .accepts = "auto, AF_INET or AF_INET6",
     .help = "the IP version",
     .notes = "`auto` prefers IPv4.",
     .assign = assign_word<&Settings::family, kFamilies>,
     .aliases = kFamilyAliases,
     .is_about_network = true},
    {.variable = "TUTTI_SOCKETS",
     .fallback = "auto",
     .accepts = "auto, or 1 to 8",
     .help = "the number of sockets per interface for large messages",
     .notes = "See [Striping](networks.md#striping).",
     .assign = assign_sockets,
     .is_about_network = true},
    {.variable = "TUTTI_PORTS",
     .fallback = "auto",
     .accepts = "auto, PORT or FIRST-LAST, from 1 to 65535",
     .help = "the ports to listen on",
     .notes = "`0` means `auto`.",
     .assign = assign_ports,
     .aliases = kPortAliases,
     .is_about_network = true},
    {.variable = "TUTTI_HOST",
     .field = "options->host",
     .accepts = "any text",
     .help = "a host label, to treat one machine as several hosts",
     .assign = assign_text<&Settings::host>},
    {.variable = "TUTTI_POD",
     .field = "options->pod",
     .accepts = "any text",
     .help = "a label that the hosts of one pod share",
     .notes = "Each host takes the label of its lowest rank.",
     .assign = assign_text<&Settings::pod>},
    {.variable = "TUTTI_NICKNAME",
     .field = "options->nickname",
     .accepts = "any text",
     .help = "a name for this rank in error messages",
     .notes = "It is cut to 31 bytes.",
     .assign = assign_text<&Settings::nickname>},
});

}  // namespace

std::span<const SettingInfo> setting_table() { return kTable; }

std::string_view name_of(TransportChoice transport) {
  return std::ranges::find(kTransports, transport, &Word<TransportChoice>::meaning)->spelling;
}

std::string_view name_of(TlsMode mode) {
  return mode == TlsMode::off ? "off" : mode == TlsMode::secret ? "secret" : "certificates";
}

}  // namespace tutti::core
