#pragma once

#include <tutti/tutti.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/numbers.hpp"

namespace tutti::core {

inline constexpr std::size_t kMinStagingBytes = kMiB;
inline constexpr std::size_t kMaxStagingBytes = kGiB;

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

enum class LogLevel : std::uint8_t { off, error, info, debug };

struct Settings {
  std::string algorithm;
  std::size_t staging_bytes = 0;
  Seconds timeout{};
  LogLevel log_level = LogLevel::off;
  std::string token;
};

struct SettingInfo {
  const char* variable;
  const char* fallback;
  const char* accepts;
  const char* help;
  bool (*assign)(Settings&, std::string_view);
};

std::span<const SettingInfo> setting_table();

// Defaults, overridden by the environment, overridden by `options`, which may be null.
Settings load_settings(const tutti_options* options);

// Empty if the variable is unset.
std::string_view environment(const char* variable);

}  // namespace tutti::core
