#include "cli/check/links.hpp"

#include <cmath>

#include "base/error.hpp"
#include "base/suggestion.hpp"
#include "base/text.hpp"

namespace tutti::cli {
namespace {

using namespace core;

constexpr auto kLinkLevels = std::to_array<Word<std::optional<LinkModel> Links::*>>(
    {{"ranks", &Links::between_ranks}, {"hosts", &Links::between_hosts}, {"pods", &Links::between_pods}});
constexpr auto kLinkKinds =
    std::to_array<Word<LinkKind>>({{"shm", LinkKind::shm}, {"tcp", LinkKind::tcp}, {"rdma", LinkKind::rdma}});
// In nanoseconds, and in bytes per nanosecond.
constexpr auto kTimeUnits = std::to_array<Word<double>>({{"ns", 1}, {"us", 1e3}, {"ms", 1e6}});
constexpr auto kRateUnits = std::to_array<Word<double>>(
    {{"GB/s", 1}, {"MB/s", 1e-3}, {"Gb/s", 0.125}, {"Gbit/s", 0.125}, {"Gbps", 0.125}, {"Mb/s", 0.125e-3}});

// Negative if it is malformed.
double quantity(std::string_view text, const auto& units) {
  const std::size_t end = std::min(text.find_first_not_of("0123456789."), text.size());
  const auto number = parse_real(text.substr(0, end));
  const auto unit = look_up(units, trim(text.substr(end)));
  return number && unit ? *number * *unit : -1;
}

std::string suggestion_among(const auto& words, std::string_view typed) {
  std::vector<std::string_view> spellings;
  spellings.reserve(words.size());
  for (const auto& word : words) spellings.push_back(word.spelling);
  return look_up(words, typed) ? "" : did_you_mean(typed, spellings);
}

}  // namespace

Links parse_links(const std::vector<std::string>& texts) {
  Links links;
  for (const std::string& text : texts) {
    const Halves halves = cut(text, '=').value_or(Halves{});
    std::vector<std::string_view> fields = split(halves.after, ':');
    if (fields.size() != 3) fields.assign(3, "");
    const auto level = look_up(kLinkLevels, halves.before);
    const auto kind = look_up(kLinkKinds, fields[0]);
    const double latency = quantity(fields[1], kTimeUnits);
    const double rate = quantity(fields[2], kRateUnits);
    if (!level || !kind || latency < 0 || rate <= 0)
      fail(TUTTI_INVALID_ARGUMENT,
           "--link is '{}'; write it like hosts=rdma:5us:400Gb/s, with ranks, hosts or pods; shm, tcp or "
           "rdma; ns, us or ms; and GB/s or Gb/s{}",
           text,
           level ? suggestion_among(kLinkKinds, fields[0]) : suggestion_among(kLinkLevels, halves.before));
    if (*kind == LinkKind::shm && *level != &Links::between_ranks)
      fail(TUTTI_INVALID_ARGUMENT, "--link is '{}', but only the ranks of one host share memory", text);
    links.** level = {*kind, latency, 1 / rate};
  }
  return links;
}

std::string describe(const LinkModel& link) {
  return fmt::format("{}, {:g} us, {:g} Gb/s", kLinkKinds[static_cast<std::size_t>(link.kind)].spelling,
                     link.latency / 1e3, 8 / link.per_byte);
}

}  // namespace tutti::cli
