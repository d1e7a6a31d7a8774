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
     "See [below](#hccls-algorithms)."},
    {"NCCL_ALGO", "[FUNCTION:][^]ALGORITHM[,...][;...]", from_nccl_algorithm,
     "Only the NCCL and RCCL drop-in reads it. See [below](#nccls-algorithms).", true},
    {"HCCL_OP_BASE_FFTS_MODE_ENABLE", "any text", ignored,
     "It changes nothing, since plans are always cached."},
});
constexpr auto kStagingAliases = std::to_array<SettingAlias>({
    {"HCCL_BUFFSIZE", "a whole number of MiB from 1", from_hccl_buffer_size,
     "A ceiling: it can lower the default but not raise it."},
    {"NCCL_BUFFSIZE", "a whole number of bytes from 1", from_nccl_buffer_size,
     "It is clamped to `1M` to `1G`, and ignored where `TUTTI_ALGO`, `HCCL_ALGO` or `TUTTI_REPRODUCIBLE=0` "
     "would let it change the bits of a sum."},
});
constexpr auto kTimeoutAliases = std::to_array<SettingAlias>({
    {"HCCL_EXEC_TIMEOUT", "seconds, or 0 for no limit", from_hccl_execution_timeout,
     "It leaves the start-up deadline alone."},
});
constexpr auto kConnectTimeoutAliases = std::to_array<SettingAlias>({
    {"HCCL_CONNECT_TIMEOUT", "seconds above 0", unchanged, "HCCL's limits of 120 and 7200 do not apply."},
});
constexpr auto kLogAliases = std::to_array<SettingAlias>({
    {"NCCL_DEBUG", "NONE, VERSION, ERROR, WARN, INFO, ABORT or TRACE", from_nccl_debug,
     "`NONE` gives `off`, `ERROR` gives `warn`, `ABORT` gives `info` and `TRACE` gives `debug`. `VERSION` "
     "keeps the default. Any case."},
});
constexpr auto kPromiseAliases = std::to_array<SettingAlias>({
    {"HCCL_DETERMINISTIC", "false, true or strict", from_hccl_deterministic,
     "`true` and `strict` give `1`, and `false` keeps the default. Any case."},
});
constexpr auto kWaitAliases = std::to_array<SettingAlias>({
    {"HCCL_OP_EXPANSION_MODE",
     "AIV, HOST, HOST_TS, AI_CPU, AICPU_TS, AICPU_CacheDisable, CCU_MS or CCU_SCHED",
     from_hccl_expansion_mode, "`AIV` gives `awake`, and the others give `sleepy`."},
});
constexpr auto kInterfaceAliases = std::to_array<SettingAlias>({
    {"HCCL_IF_IP", "an IPv4 or IPv6 address", from_hccl_interface_address},
    {"HCCL_SOCKET_IFNAME", kInterfaceSyntax, unchanged},
    {"NCCL_SOCKET_IFNAME", kInterfaceSyntax, unchanged},
    {"GLOO_SOCKET_IFNAME", "NAME[,NAME...]", from_gloo_interfaces, "The names are exact."},
});
constexpr auto kFamilyAliases = std::to_array<SettingAlias>({
    {"HCCL_SOCKET_FAMILY", "AF_INET or AF_INET6", unchanged},
    {"NCCL_SOCKET_FAMILY", "AF_INET or AF_INET6", unchanged},
});
constexpr auto kPortAliases = std::to_array<SettingAlias>({
    {"HCCL_HOST_SOCKET_PORT_RANGE", "auto, or a list of PORT and FIRST-LAST from 1 to 65535",
     from_hccl_port_ranges, "The longest unbroken run of ports is used."},
    {"HCCL_IF_BASE_PORT", "a port from 1024 to 65520", from_hccl_base_port, "32 ports from this one."},
});
constexpr auto kMeetingAliases = std::to_array<SettingAlias>({
    {"NCCL_COMM_ID", kEndpointSyntax, unchanged,
     "It serves a job that has [no other address](#launchers). Only the NCCL and RCCL drop-in makes ids from "
     "it."},
});
constexpr auto kTlsAliases = std::to_array<SettingAlias>({
    {"GLOO_DEVICE_TRANSPORT", "any text", from_gloo_transport,
     "`TCP_TLS` takes the certificates from `GLOO_DEVICE_TRANSPORT_TCP_TLS_CERT`, `_PKEY`, and `_CA_FILE` or "
     "`_CA_PATH`, and is an error without them. Other values change nothing."},
});

constexpr auto kTable = std::to_array<SettingInfo>({
    {.variable = "TUTTI_ALGO",
     .field = "options->algorithm",
     .accepts =
         "a list of [COLLECTIVE:]FAMILY[+FAMILY[+FAMILY]][/ROUTE][/domains][/pushed][/pipelined][/sliced=N]",
     .help = "overrides the cost model",
     .notes = "See [Algorithms](#algorithms). Equal on all ranks.",
     .assign = assign_text<&Settings::algorithm>,
     .aliases = kAlgorithmAliases},
    {.variable = "TUTTI_BUFFSIZE",
     .field = "options->staging_bytes",
     .fallback = "6M",
     .accepts = "a size from 1M to 1G",
     .help = "staging memory per rank and communicator",
     .notes = "It is touched only as needed, and is [larger on a GPU](cuda.md#limits). Equal on all ranks.",
     .assign = assign_staging,
     .aliases = kStagingAliases},
    {.variable = "TUTTI_REPRODUCIBLE",
     .accepts = "0 or 1",
     .help = "drops, or insists on, the fixed order of sums",
     .notes = "Unset, sums keep that order unless `TUTTI_ALGO` or `HCCL_ALGO` forces another, which brings "
              "one notice. `1` keeps it even then, with "
              "a warning. `0` lets the cost model choose any order. Equal on all ranks.",
     .assign = assign_word<&Settings::reproducible, kPromises>,
     .aliases = kPromiseAliases},
    {.variable = "TUTTI_TUNING",
     .accepts = "a file",
     .help = "the choices that `tutti tune` has measured",
     .notes = "The [table](tuning.md) has equal contents on all ranks.",
     .assign = assign_tuning},
    {.variable = "TUTTI_TIMEOUT",
     .field = "options->timeout_seconds",
     .fallback = "600",
     .accepts = kSecondsSyntax,
     .help = "how long a call may make no progress",
     .assign = assign_seconds<&Settings::timeout>,
     .aliases = kTimeoutAliases},
    {.variable = "TUTTI_CONNECT_TIMEOUT",
     .accepts = kSecondsSyntax,
     .help = "how long start-up may take, if not TUTTI_TIMEOUT",
     .assign = assign_seconds<&Settings::connect_timeout>,
     .aliases = kConnectTimeoutAliases},
    {.variable = "TUTTI_WAIT",
     .fallback = "auto",
     .accepts = "auto, awake or sleepy",
     .help = "how soon a waiting thread sleeps",
     .notes = "`awake` keeps it on its core, for latency.",
     .assign = assign_word<&Settings::wait, kWaitPolicies>,
     .aliases = kWaitAliases},
    {.variable = "TUTTI_THREADS",
     .fallback = "auto",
     .accepts = "auto, or 1 to 16",
     .help = "how many threads share a rank's long copies and sums",
     .notes = "`auto` is one for each processor that the rank has to itself, up to `OMP_NUM_THREADS`. See "
              "[Threads](scaling.md#threads).",
     .assign = assign_threads},
    {.variable = "TUTTI_LOG",
     .fallback = "warn",
     .accepts = "off, warn, info or debug",
     .help = "what the library prints to standard error",
     .notes = "`warn` is also spelt `error`, and `debug` shows the chosen plans.",
     .assign = assign_word<&Settings::log_level, kLogLevels>,
     .aliases = kLogAliases},
    {.variable = "TUTTI_TRACE",
     .accepts = "a folder",
     .help = "where each rank records its calls for `tutti trace`",
     .notes = "See [Troubleshooting](troubleshooting.md#tutti-trace).",
     .assign = assign_text<&Settings::trace_folder>},
    {.variable = "TUTTI_TOKEN",
     .accepts = "any text",
     .help = "a secret that the ranks of one job share",
     .assign = assign_text<&Settings::token>},
    // A malformed alias is not passed over, since the job would then run in the clear.
    {.variable = "TUTTI_TLS",
     .fallback = "off",
     .accepts = "off, secret, or cert=FILE,key=FILE,ca=PATH",
     .help = "encrypts all TCP traffic between ranks",
     .notes = "See [Encryption](networks.md#encryption). Of one kind on all ranks.",
     .assign = assign_tls,
     .aliases = kTlsAliases},
    {.variable = "TUTTI_TRANSPORT",
     .field = "options->transport",
     .fallback = "auto",
     .accepts = "auto, tcp" TUTTI_FOR_EACH_TRANSPORT(TUTTI_TRANSPORT_SYNTAX),
     .help = "what carries the data",
     .notes = "`auto` is shared memory within a host and TCP between hosts, and `shm+fabric` has libfabric "
              "in place of TCP. With `tcp` or `fabric`, even the ranks of one host use that network. Equal "
              "on all ranks.",
     .assign = assign_word<&Settings::transport, kTransports>},
    {.variable = "TUTTI_MEETING",
     .accepts = kEndpointSyntax,
     .help = "where rank 0 awaits the ranks of other hosts",
     .notes = "See [Launchers](#launchers). With it, `tutti_id_create` gives the same id in every process.",
     .assign = assign_meeting,
     .aliases = kMeetingAliases,
     .is_about_network = true},
    {.variable = "TUTTI_SOCKET_IFNAME",
     .accepts = kInterfaceSyntax,
     .help = "the network interfaces to use",
     .notes = "See [Interfaces](#interfaces).",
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
     .help = "the sockets on each interface that share a long transfer",
     .notes = "`auto` is 2 if just one interface leads to another machine, and otherwise 1. See "
              "[Striping](networks.md#striping).",
     .assign = assign_sockets,
     .is_about_network = true},
    {.variable = "TUTTI_PORTS",
     .fallback = "auto",
     .accepts = "auto, PORT or FIRST-LAST, from 1 to 65535",
     .help = "the ports to listen on",
     .notes = "`auto` or `0` takes any.",
     .assign = assign_ports,
     .aliases = kPortAliases,
     .is_about_network = true},
    {.variable = "TUTTI_HOST",
     .field = "options->host",
     .accepts = "any text",
     .help = "a label; ranks with different ones pose as different hosts",
     .assign = assign_text<&Settings::host>},
    {.variable = "TUTTI_POD",
     .field = "options->pod",
     .accepts = "any text",
     .help = "a label that the hosts of one pod share",
     .notes = "A host has that of its lowest rank.",
     .assign = assign_text<&Settings::pod>},
    {.variable = "TUTTI_NICKNAME",
     .field = "options->nickname",
     .accepts = "any text",
     .help = "what messages call this rank, beside its number and pid",
     .notes = "It takes the place of its world rank, and the first 31 bytes count.",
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
