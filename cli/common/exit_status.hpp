// Each subcommand returns one of these, or throws.
#pragma once

namespace tutti::cli {

inline constexpr int kSuccess = 0;
inline constexpr int kFailure = 1;
inline constexpr int kBadUsage = 2;

}  // namespace tutti::cli
