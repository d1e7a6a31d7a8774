#include "cli/trace/trace_file.hpp"

#include <algorithm>
#include <climits>

#include "base/document.hpp"
#include "base/json_file.hpp"
#include "base/text.hpp"
#include "base/trace_format.hpp"
#include "base/types.hpp"

namespace tutti::cli {
namespace {

// A wait for each of the most ranks fits.
constexpr std::size_t kLongestTraceLine = std::size_t{64} * core::kMaxRanks;

// A double would round the nanoseconds of a date.
std::int64_t nanoseconds_of(const core::JsonValue& value) {
  const auto number = core::parse_integer(value.text());
  if (!number || *number < 0 || *number > INT64_MAX / 2) value.refuse_value("it must be nanoseconds from 0");
  return *number;
}

}  // namespace

TraceReader::TraceReader(std::istream& text, std::string origin) : text_(text), origin_(std::move(origin)) {
  const auto line = next_line();
  if (!line) core::refuse_file(origin_, "it has no whole line; delete it");
  const auto first = core::JsonValue::parse(*line, place());
  if (first.at("format").text() != core::kTraceFormat)
    first.at("format").refuse_value("this is no file of TUTTI_TRACE");
  first.require_version("a trace", "format", core::kTraceVersion);
  heading_ = {first.at("world").text(), first.at("communicator").text(),
              first.at("world_rank").integer(0, core::kMaxRanks - 1),
              first.find("host") ? first.at("host").text() : "", first.at("pid").integer(0, INT_MAX)};
  heading_.process = first.find("process") ? first.at("process").text()
                                           : fmt::format("{} on {}", heading_.pid, heading_.host);
  if (const auto parent = first.find("parent")) heading_.parent = parent->text();
  if (const auto began = first.find("began")) heading_.began = nanoseconds_of(*began);
}

std::string TraceReader::place() const { return fmt::format("{}, line {}", origin_, line_); }

std::optional<std::string> TraceReader::next_line() {
  std::string line;
  for (char letter = 0; text_.get(letter);) {
    if (line.size() == kLongestTraceLine)
      core::refuse_file(origin_,
                        fmt::format("line {} is longer than {} bytes", line_ + 1, kLongestTraceLine));
    if (letter != '\n') {
      line += letter;
      continue;
    }
    ++line_;
    if (!core::trim(line).empty()) return line;
    line.clear();
  }
  ++line_;
  const bool is_whole =
      std::ranges::count(line, '{') == std::ranges::count(line, '}') && !core::trim(line).empty();
  return is_whole ? std::optional(line) : std::nullopt;
}

std::optional<TracedCall> TraceReader::next() {
  const auto line = next_line();
  if (!line) return std::nullopt;
  const auto value = core::JsonValue::parse(*line, place());
  TracedCall call{value.at("call").text(),
                  nanoseconds_of(value.at("start")),
                  nanoseconds_of(value.at("length")),
                  {},
                  value.at("failed").integer(0, 1) == 1};
  std::int64_t left = call.length;
  for (const core::JsonValue& wait : value.at("waits").elements(core::kMaxRanks)) {
    const std::int64_t time = std::min(left, nanoseconds_of(wait.at("time")));
    call.waits[wait.at("peer").integer(0, core::kMaxRanks - 1)] += time;
    left -= time;
  }
  return call;
}

}  // namespace tutti::cli
