#include "base/text.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <fstream>
#include <limits>
#include <locale>
#include <sstream>

namespace tutti::core {
namespace {

template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  text = trim(text);
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// The standard's destructor is protected.
struct Utf8Decoder final : std::codecvt<char32_t, char8_t, std::mbstate_t> {};

// Not what a terminal obeys, breaks a line or reverses one, nor what XML and JSON forbid.
bool is_harmless(char32_t code) {
  const auto is_within = [code](char32_t first, char32_t last) { return code >= first && code <= last; };
  return !is_within(0, 0x1f) && !is_within(0x7f, 0x9f) && !is_within(0x2028, 0x202e) &&
         !is_within(0x2066, 0x2069) && !is_within(0xd800, 0xdfff) && !is_within(0xfffe, 0xffff);
}

}  // namespace

std::optional<std::int64_t> parse_integer(std::string_view text) { return parse_number<std::int64_t>(text); }

std::optional<double> parse_real(std::string_view text) {
  const auto value = parse_number<double>(text);
  return value && !std::isnan(*value) ? value : std::nullopt;
}

std::optional<std::size_t> parse_bytes(std::string_view text) {
  text = trim(text);
  if (text.empty()) return std::nullopt;
  const auto suffix = static_cast<char>(std::toupper(static_cast<unsigned char>(text.back())));
  const std::size_t unit = std::string_view("KMG").find(suffix);
  const std::size_t shift = unit == std::string_view::npos ? 0 : 10 * (unit + 1);
  if (shift != 0) text.remove_suffix(1);
  const auto value = parse_number<std::size_t>(text);
  if (!value || *value > std::numeric_limits<std::size_t>::max() >> shift) return std::nullopt;
  return *value << shift;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

std::string printable(const std::string& text, std::size_t longest) {
  const Utf8Decoder decoder;
  const auto* next = reinterpret_cast<const char8_t*>(text.data());
  const char8_t* const end = next + text.size();
  std::string shown;
  for (std::size_t count = 0; next != end; ++count) {
    if (count == longest) return shown + "...";
    const char8_t* const first = next;
    std::mbstate_t state{};
    char32_t code = 0;
    char32_t* decoded = nullptr;
    decoder.in(state, first, end, next, &code, &code + 1, decoded);
    next = std::max(next, first + 1);
    is_harmless(code) ? shown.append(first, next) : shown.append("?");
  }
  return shown;
}

std::string lower_case(std::string_view text) {
  std::string lowered(text);
  // Not std::tolower, which follows the program's locale.
  for (char& letter : lowered)
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  return lowered;
}

std::optional<Halves> cut(std::string_view text, char separator) {
  const std::size_t at = text.find(separator);
  if (at == std::string_view::npos) return std::nullopt;
  return Halves{trim(text.substr(0, at)), trim(text.substr(at + 1))};
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> fields;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(separator), text.size());
    if (const auto field = trim(text.substr(0, end)); !field.empty()) fields.push_back(field);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return fields;
}

std::string name_ranks(std::span<const int> ranks) {
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (std::size_t first = 0; first < ranks.size();) {
    std::size_t last = first;
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    if (first != 0) text += ", ";
    text += std::to_string(ranks[first]);
    if (last != first) text.append("-").append(std::to_string(ranks[last]));
    first = last + 1;
  }
  return text;
}

std::string read_text_file(const std::string& path) {
  const std::ifstream file(path);
  std::ostringstream text;
  text << file.rdbuf();
  return std::move(text).str();
}

}  // namespace tutti::core
