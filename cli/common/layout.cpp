#include "cli/common/layout.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/numbers.hpp"
#include "base/text.hpp"

namespace tutti::cli {
namespace {

// A line ends at a space. A long word, such as a host layout or a syntax, is cut between two of its parts.
std::size_t length_of_line(std::string_view text, std::size_t room) {
  if (text.size() <= room) return text.size();
  for (const char* separators : {" ", "[", "+/"}) {
    std::size_t at = text.find_last_of(separators, room);
    // "(default:" stays with its value.
    if (at != std::string_view::npos && at > 0 && text[at - 1] == ':')
      at = text.find_last_of(separators, at - 1);
    if (at != std::string_view::npos && at > room / 3) return at;
  }
  return core::whole_characters(text, room).size();
}

}  // namespace

std::string wrapped(std::string_view text, std::size_t indent, std::string_view label) {
  std::string lines;
  if (!label.empty() && label.size() + 2 > indent) {
    lines = fmt::format("{}\n", label);
    label = "";
  }
  for (text = core::trim(text); !text.empty(); label = "") {
    const std::size_t length = std::max<std::size_t>(length_of_line(text, kPageColumns - indent), 1);
    lines.append(label).append(indent - label.size(), ' ').append(text.substr(0, length)).append("\n");
    text = core::trim(text.substr(length));
  }
  return lines;
}

std::string size_argument(std::size_t bytes) {
  constexpr std::array kSuffixes{"", "K", "M", "G"};
  std::size_t unit = 0;
  for (; unit + 1 < kSuffixes.size() && bytes != 0 && bytes % core::kKiB == 0; ++unit) bytes /= core::kKiB;
  return fmt::format("{}{}", bytes, kSuffixes[unit]);
}

std::string rounded_size(std::size_t bytes) {
  constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto amount = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; amount >= core::kKiB; ++unit) amount /= core::kKiB;
  return fmt::format("{:.{}g} {}", amount, amount < 999 ? 3 : 4, kUnits[unit]);
}

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace tutti::cli
