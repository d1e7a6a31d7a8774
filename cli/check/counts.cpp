#include "cli/check/counts.hpp"

#include "base/text.hpp"
#include "check/refutation.hpp"

namespace tutti::cli {
namespace {

using namespace core;

// By sender and receiver, the counts in their order.
using Messages = std::map<std::pair<int, int>, std::vector<std::size_t>>;

std::vector<std::string> entries_of(std::string list) {
  std::ranges::replace_if(
      list,
      [](char letter) { return letter == ';' || std::isspace(static_cast<unsigned char>(letter)) != 0; },
      ',');
  const std::vector<std::string_view> entries = split(list, ',');
  return {entries.begin(), entries.end()};
}

std::size_t count_in(std::string_view text, const char* flag) {
  const std::size_t count = parse_bytes(text).value_or(SIZE_MAX);
  if (count > kMaxBufferBytes)
    fail(TUTTI_INVALID_ARGUMENT, "{} has the count '{}'; write it like 0, 512 or 8K", flag, text);
  return count;
}

Messages messages_in(const std::string& list, const char* flag, int ranks) {
  Messages messages;
  for (const std::string& entry : entries_of(list)) {
    const std::vector<std::string_view> fields = split(entry, ':');
    const auto rank = [&](std::size_t index) {
      return fields.size() == 3 ? parse_integer(fields[index]).value_or(-1) : -1;
    };
    if (std::min(rank(0), rank(1)) < 0 || std::max(rank(0), rank(1)) >= ranks)
      fail(TUTTI_INVALID_ARGUMENT, "{} has '{}'; write FROM:TO:COUNT, with ranks 0 to {}", flag, entry,
           ranks - 1);
    messages[{rank(0), rank(1)}].push_back(count_in(fields[2], flag));
  }
  return messages;
}

void require_paired(Messages sends, Messages receives) {
  for (const auto& [pair, counts] : receives) sends[pair];
  for (const auto& [pair, sent] : sends) {
    const std::vector<std::size_t>& expected = receives[pair];
    const auto [send, receive] = std::ranges::mismatch(sent, expected);
    const std::string name =
        fmt::format("message {} from rank {} to rank {}", send - sent.begin() + 1, pair.first, pair.second);
    if (send != sent.end() && receive != expected.end())
      throw Refuted({Property::signals,
                     fmt::format("{} has {} elements, but its receive has {}", name, *send, *receive)});
    if (send != sent.end() || receive != expected.end())
      throw Refuted({Property::deadlock,
                     fmt::format("{} is never {}", name, send == sent.end() ? "sent" : "received")});
  }
}

std::vector<std::size_t> matrix_of_batch(const ScenarioOptions& options, int ranks) {
  if (options.sends.empty())
    fail(TUTTI_INVALID_ARGUMENT, "sendrecv needs its messages, as in --sends 0:1:100,1:0:8K");
  require_checkable(Collective::all_to_all, ranks, 1);
  const Messages sends = messages_in(options.sends, "--sends", ranks);
  if (!options.receives.empty()) require_paired(sends, messages_in(options.receives, "--receives", ranks));
  std::vector<std::size_t> matrix(static_cast<std::size_t>(ranks) * ranks);
  for (const auto& [pair, counts] : sends)
    for (const std::size_t count : counts) matrix[pair.first * ranks + pair.second] += count;
  return matrix;
}

std::vector<std::size_t> uneven_counts(const std::string& list, const Meaning& meaning, std::size_t ranks) {
  if (meaning.in.shape == meaning.out.shape && meaning.in.shape != Shape::per_rank)
    fail(TUTTI_INVALID_ARGUMENT, "{} has no uneven form; use --count", meaning.name);
  const bool is_matrix = meaning.in.shape == meaning.out.shape;
  std::vector<std::size_t> counts;
  for (const std::string& entry : entries_of(list)) counts.push_back(count_in(entry, "--counts"));
  if (counts.size() != (is_matrix ? ranks * ranks : ranks))
    fail(TUTTI_INVALID_ARGUMENT, "--counts has {} entries; {} on {} ranks needs {}", counts.size(),
         meaning.name, ranks,
         is_matrix ? fmt::format("{}, a row for each sender", ranks * ranks) : "one for each");
  return counts;
}

}  // namespace

CallSizes sizes_of(const ScenarioOptions& options, const Meaning& meaning, int ranks, std::size_t element,
                   bool is_batch) {
  if (!is_batch && !options.sends.empty())
    fail(TUTTI_INVALID_ARGUMENT, "--sends belongs to the operation sendrecv");
  CallSizes sizes;
  if (is_batch || !options.counts.empty()) {
    sizes.uneven = is_batch ? matrix_of_batch(options, ranks) : uneven_counts(options.counts, meaning, ranks);
    for (std::size_t& entry : sizes.uneven) entry = bytes_of(entry, element);
  } else if (meaning.moves_data()) {
    const std::size_t blocks = std::max(meaning.in.blocks(ranks), meaning.out.blocks(ranks));
    sizes.bytes = bytes_of(options.count.value_or(divide_up(options.size, element * blocks)), element);
  }
  return sizes;
}

}  // namespace tutti::cli
