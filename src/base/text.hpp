#pragma once

#include <array>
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

template <class Meaning>
struct Word {
  std::string_view spelling;
  Meaning meaning;
};

template <class Meaning, std::size_t kSize>
std::optional<Meaning> look_up(const std::array<Word<Meaning>, kSize>& words, std::string_view text) {
  for (const Word<Meaning>& word : words)
    if (word.spelling == text) return word.meaning;
  return std::nullopt;
}

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
// Keeps a message short and on one line, whatever the text that it quotes. `longest` counts characters.
// Controls, and bytes that are no UTF-8, become question marks.
std::string printable(const std::string& text, std::size_t longest = SIZE_MAX);

// The longest start of UTF-8 text that has at most so many bytes and ends with a whole character.
constexpr std::string_view whole_characters(std::string_view text, std::size_t bytes) {
  while (bytes > 0 && bytes < text.size() && (text[bytes] & 0xc0) == 0x80) --bytes;
  return text.substr(0, bytes);
}

// Text in a field of fixed size, which a peer may have filled to the end.
template <std::size_t kSize>
std::string_view text_in(const std::array<char, kSize>& field) {
  const std::string_view all(field.data(), kSize);
  return all.substr(0, all.find('\0'));
}

template <std::size_t kSize>
void set_text(std::array<char, kSize>& field, std::string_view text) {
  field = {};
  whole_characters(text, kSize - 1).copy(field.data(), kSize - 1);
}

struct Halves {
  std::string_view before;
  std::string_view after;
};

// Divides at the first separator, and trims both halves.
std::optional<Halves> cut(std::string_view text, char separator);

// Drops empty fields and the spaces around the others.
std::vector<std::string_view> split(std::string_view text, char separator);

// "rank 3" or "ranks 0-2, 5", from ascending ranks.
std::string name_ranks(std::span<const int> ranks);

// The contents of a small file, or nothing if it cannot be read.
std::string read_text_file(const std::string& path);

}  // namespace tutti::core
