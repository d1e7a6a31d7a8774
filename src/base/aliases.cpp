#include "base/aliases.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/error.hpp"
#include "base/network_text.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

constexpr auto kNcclLogLevels = std::to_array<Word<const char*>>({{"none", "off"},
                                                                  {"version", ""},
                                                                  {"error", "warn"},
                                                                  {"warn", "warn"},
                                                                  {"info", "info"},
                                                                  {"abort", "info"},
                                                                  {"trace", "debug"}});
constexpr auto kHcclPromises =
    std::to_array<Word<const char*>>({{"false", ""}, {"true", "1"}, {"strict", "1"}});
constexpr auto kHcclExpansionModes = std::to_array<Word<const char*>>({{"AIV", "awake"},
                                                                       {"HOST", "sleepy"},
                                                                       {"HOST_TS", "sleepy"},
                                                                       {"AI_CPU", "sleepy"},
                                                                       {"AICPU_TS", "sleepy"},
                                                                       {"AICPU_CacheDisable", "sleepy"},
                                                                       {"CCU_MS", "sleepy"},
                                                                       {"CCU_SCHED", "sleepy"}});

}  // namespace

Translation from_hccl_buffer_size(std::string_view text) {
  const std::int64_t mebibytes = parse_integer(text).value_or(0);
  if (mebibytes < 1) return std::nullopt;
  // Scripts ask for hundreds of MiB, which suits device memory and would only spill a processor's caches.
  return std::to_string(std::min<std::size_t>(mebibytes, kDefaultStagingBytes / kMiB) * kMiB);
}

Translation from_nccl_buffer_size(std::string_view text) {
  const std::int64_t bytes = parse_integer(text).value_or(0);
  if (bytes < 1) return std::nullopt;
  return std::to_string(std::clamp<std::size_t>(bytes, kMinStagingBytes, kMaxStagingBytes));
}

Translation from_hccl_execution_timeout(std::string_view text) {
  return std::string(parse_real(text) == 0.0 ? "inf" : text);
}

Translation from_nccl_debug(std::string_view text) { return look_up(kNcclLogLevels, lower_case(text)); }

Translation from_hccl_deterministic(std::string_view text) {
  return look_up(kHcclPromises, lower_case(text));
}

Translation from_hccl_expansion_mode(std::string_view text) { return look_up(kHcclExpansionModes, text); }

Translation from_hccl_interface_address(std::string_view text) {
  return parse_ip(text) ? Translation(text) : std::nullopt;
}

Translation from_gloo_interfaces(std::string_view text) { return "=" + std::string(text); }

Translation from_gloo_transport(std::string_view text) {
  if (lower_case(text) != "tcp_tls") return "";
  const auto field = [](std::string_view name, std::string_view suffix) {
    const std::string variable = fmt::format("{}{}", kGlooTlsPrefix, suffix);
    const std::string_view path = trim(environment(variable.c_str()));
    if (path.find(',') != std::string_view::npos)
      fail(TUTTI_INVALID_ARGUMENT, "{} is '{}'; it must be a path without a comma", variable, path);
    return path.empty() ? "" : fmt::format(",{}={}", name, path);
  };
  const std::array fields{field("cert", "CERT"), field("key", "PKEY"),
                          field("ca", "CA_FILE") + field("ca", "CA_PATH")};
  if (std::ranges::any_of(fields, &std::string::empty))
    fail(TUTTI_INVALID_ARGUMENT,
         "GLOO_DEVICE_TRANSPORT is {}, which needs {}CERT, _PKEY, and _CA_FILE or _CA_PATH; set them, or "
         "TUTTI_TLS",
         text, kGlooTlsPrefix);
  return (fields[0] + fields[1] + fields[2]).substr(1);
}

// We hold one range, so the longest unbroken run stands for the list.
Translation from_hccl_port_ranges(std::string_view text) {
  if (text == "auto") return "auto";
  std::vector<PortRange> ranges;
  for (const std::string_view field : split(text, ',')) {
    const auto range = parse_port_range(field);
    if (!range) return std::nullopt;
    ranges.push_back(*range);
  }
  if (ranges.empty()) return std::nullopt;
  std::ranges::sort(ranges, {}, &PortRange::first);
  PortRange run = ranges.front();
  PortRange longest = run;
  for (const PortRange& range : ranges) {
    run = range.first > run.last + 1 ? range : PortRange{run.first, std::max(run.last, range.last)};
    if (run.last - run.first > longest.last - longest.first) longest = run;
  }
  return fmt::format("{}-{}", longest.first, longest.last);
}

Translation from_hccl_base_port(std::string_view text) {
  constexpr int kPortsFromBase = 32;
  const int base = parse_port(text).value_or(0);
  if (base < 1024 || base > 65520) return std::nullopt;
  return fmt::format("{}-{}", base, std::min(base + kPortsFromBase - 1, kLastPort));
}

}  // namespace tutti::core
