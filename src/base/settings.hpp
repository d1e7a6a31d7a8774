#pragma once

#include <sys/socket.h>
#include <tutti/tutti.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/numbers.hpp"
#include "base/transport_list.hpp"

namespace tutti::core {

class JsonValue;

inline constexpr std::size_t kMinStagingBytes = kMiB;
inline constexpr std::size_t kDefaultStagingBytes = 6 * kMiB;
inline constexpr std::size_t kMaxStagingBytes = kGiB;

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

enum class LogLevel : std::uint8_t { off, warn, info, debug };
enum class Reproducible : std::uint8_t { off, by_default, insisted };
enum class WaitPolicy : std::uint8_t { automatic, awake, sleepy };

struct TransportChoice {
#define TUTTI_WIRE(name, space) name,
  enum class Wire : std::uint8_t { tcp, TUTTI_FOR_EACH_TRANSPORT(TUTTI_WIRE) };

  bool operator==(const TransportChoice&) const = default;

  // False if even the ranks of one host use the wire.
  bool shares_memory = true;
  Wire wire = Wire::tcp;
};

// Both ends are included. Zeros mean any port.
struct PortRange {
  bool operator==(const PortRange&) const = default;

  std::uint16_t first = 0;
  std::uint16_t last = 0;
};

// It is as wide as its place in the handshake.
enum class TlsMode : std::uint32_t { off, secret, certificates };

struct TlsChoice {
  bool operator==(const TlsChoice&) const = default;

  TlsMode mode = TlsMode::off;
  // Paths, for certificates.
  std::string certificate{};
  std::string key{};
  std::vector<std::string> authorities{};
};

inline constexpr int kMostSockets = 8;

struct Settings {
  // The variable or option that gave the value of the setting `own_name`, or that name if nothing did.
  std::string source_of(std::string_view own_name) const;
  // Whether an NCCL or HCCL variable gave it. Such a value falls back where it cannot be obeyed.
  bool is_from_alias(std::string_view own_name) const;

  std::string algorithm;
  std::size_t staging_bytes = 0;
  Seconds timeout{};
  Seconds connect_timeout{};
  LogLevel log_level = LogLevel::warn;
  std::string token;
  TransportChoice transport;
  Reproducible reproducible = Reproducible::by_default;
  WaitPolicy wait = WaitPolicy::automatic;
  // 0 leaves it to the library.
  int threads = 0;
  // An InterfaceFilter, or one IP address.
  std::string interfaces;
  int family = AF_UNSPEC;
  PortRange ports;
  // For long transfers, on each interface. 0 leaves it to the transport.
  int sockets = 0;
  TlsChoice tls;
  // An Endpoint.
  std::string meeting;
  // Labels. Ranks whose host labels differ pose as different hosts.
  std::string host;
  std::string pod;
  std::string nickname;
  std::string trace_folder;
  std::string tuning_file;
  // Read when the first communicator of a lineage is made.
  std::shared_ptr<const JsonValue> tuning;
  // Keeps the certificates loaded for later communicators.
  std::shared_ptr<const void> loaded_tls;

  std::map<std::string_view, std::string_view> sources;
  // Why aliases about the network were not obeyed. That matters only to a job that spans hosts.
  std::vector<std::string> passed_over;
};

// A value in the syntax of our own variable. Empty if it has no counterpart here; none if it is malformed.
using Translation = std::optional<std::string>;

// Another library's variable.
struct SettingAlias {
  const char* variable;
  const char* accepts;
  Translation (*translate)(std::string_view);
  // For the manual, in Markdown.
  const char* notes = "";
  // It counts in the options' list, where a drop-in puts it, but not in the environment.
  bool only_in_options = false;
};

struct SettingInfo {
  const char* variable;
  // In tutti_options, if it has one.
  const char* field = "";
  const char* fallback = "";
  const char* accepts;
  const char* help;
  // For the manual, in Markdown.
  const char* notes = "";
  bool (*assign)(Settings&, std::string_view);
  // The first that has a counterpart wins.
  std::span<const SettingAlias> aliases{};
  // A job on one host can do without it, so a malformed alias in the environment is passed over.
  bool is_about_network = false;
};

std::span<const SettingInfo> setting_table();

// Each setting comes from `options`, which may be null, or else its own variable, an alias or its default.
Settings load_settings(const tutti_options* options);

// Overrides them with `options`, which may be null.
Settings amend_settings(Settings settings, const tutti_options* options);

// Gives a setting that has come from an alias the value of the next one in the environment, or its default.
void pass_over_alias(Settings& settings, std::string_view own_name, const std::string& reason);

// Reads no other setting, so it works while one of those is malformed.
LogLevel log_level_in_environment();

// Empty if the variable is unset.
std::string_view environment(const char* variable);

// As TUTTI_TRANSPORT spells it.
std::string_view name_of(TransportChoice transport);
std::string_view name_of(TlsMode mode);

}  // namespace tutti::core
