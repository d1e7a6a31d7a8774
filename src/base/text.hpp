#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tutti::core {

std::optional<std::int64_t> parse_integer(std::string_view text);
std::optional<double> parse_real(std::string_view text);
// A whole number with an optional K, M or G, each a power of 1024.
std::optional<std::size_t> parse_bytes(std::string_view text);

// Drops empty fields and the spaces around the others.
std::vector<std::string_view> split(std::string_view text, char separator);

// "rank 3" or "ranks 0-2, 5", from ascending ranks.
std::string name_ranks(std::span<const int> ranks);

// The contents of a small file, or nothing if it cannot be read.
std::string read_text_file(const std::string& path);

}  // namespace tutti::core
