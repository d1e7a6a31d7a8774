// Lays out text for people.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace tutti::cli {

inline constexpr std::size_t kPageColumns = 100;

// Lines of at most kPageColumns, each with its newline. The text begins in column `indent`, with `label` to
// its left, or above it if there is no room.
std::string wrapped(std::string_view text, std::size_t indent = 0, std::string_view label = "");

// As an option takes it: "8", "64K" or "1M".
std::string size_argument(std::size_t bytes);
// To three or four digits: "8 B", "1.75 MiB".
std::string rounded_size(std::size_t bytes);
// "1 rank", "2 ranks"
std::string counted(std::size_t count, std::string_view noun);

}  // namespace tutti::cli
