#include "watchdog/flight_recorder.hpp"

#include <algorithm>
#include <vector>

#include "base/text.hpp"

namespace tutti::core {

std::optional<FlightRecorder::Entry> FlightRecorder::entry(int rank, std::uint64_t sequence) const {
  const auto call = segment_.record_of(rank, sequence).read(sequence);
  if (!call) return std::nullopt;
  return Entry{call->digest, {call->count, call->details}};
}

std::string FlightRecorder::latest_call_of(int rank) const {
  const std::uint64_t sequence = calls_of(rank);
  const auto latest = entry(rank, sequence);
  return latest ? fmt::format("{} #{}", latest->signature.describe(segment_.words()), sequence) : "none";
}

std::string FlightRecorder::last_word_on(int rank, std::string_view whose, bool is_certain) const {
  if (!is_certain && calls_of(rank) == 0) return fmt::format("{} calls are not known here", whose);
  return fmt::format("{} last {}call was {}", whose, is_certain ? "" : "known ", latest_call_of(rank));
}

std::vector<std::string> FlightRecorder::history_of(int rank, std::size_t most) const {
  std::uint64_t number = segment_.rank_state(rank).peer_calls.load(std::memory_order_acquire);
  std::vector<std::string> calls;
  for (std::uint64_t sequence = calls_of(rank); calls.size() < most;) {
    const auto single = segment_.has_region(rank)
                            ? segment_.region(rank).peer_records[number % kRecordedPeerCalls].read(number)
                            : std::nullopt;
    // What lay before a record that is lost would be out of order.
    if (!single && number != 0) break;
    if (single && single->digest >= sequence) {
      calls.push_back(
          std::bit_cast<PeerCall>(std::array{single->count, single->details}).describe(segment_.words()));
      --number;
      continue;
    }
    const auto collective = entry(rank, sequence);
    if (!collective) break;
    calls.push_back(fmt::format("{} #{}", collective->signature.describe(segment_.words()), sequence--));
  }
  std::ranges::reverse(calls);
  return calls;
}

std::string FlightRecorder::describe_call(std::span<const int> ranks, std::uint64_t sequence) const {
  for (const int rank : ranks)
    if (const auto made = entry(rank, sequence)) return made->signature.describe(segment_.words());
  return "a collective";
}

bool FlightRecorder::latest_call_has_root() const {
  const auto latest = entry(rank_, calls_of(rank_));
  return latest && meaning_of(info_of(latest->signature.routine()).collective).rooted();
}

bool FlightRecorder::differs(int peer, std::uint64_t sequence) const {
  const auto own = entry(rank_, sequence);
  const auto theirs = entry(peer, sequence);
  return own && theirs && own->digest != theirs->digest;
}

std::optional<Error> FlightRecorder::find_mismatch() const {
  std::uint64_t earliest = UINT64_MAX;
  for (int peer = 0; peer < segment_.ranks(); ++peer) {
    if (peer == rank_) continue;
    for (std::uint64_t sequence = std::min({calls_of(rank_), calls_of(peer), earliest});
         differs(peer, sequence); --sequence)
      earliest = sequence;
  }
  if (earliest == UINT64_MAX) return std::nullopt;
  return describe_mismatch(earliest);
}

Error FlightRecorder::describe_mismatch(std::uint64_t sequence) const {
  struct Variant {
    std::string call;
    std::vector<int> ranks;
  };
  std::vector<Variant> variants;
  for (int rank = 0; rank < segment_.ranks(); ++rank) {
    const auto made = entry(rank, sequence);
    if (!made) continue;
    const std::string call = made->signature.describe(segment_.words());
    auto variant = std::ranges::find(variants, call, &Variant::call);
    if (variant == variants.end()) variant = variants.insert(variant, {call, {}});
    variant->ranks.push_back(rank);
  }

  constexpr std::size_t kShown = 4;
  std::string text = fmt::format("the ranks disagree about call #{}: ", sequence);
  for (std::size_t index = 0; index < std::min(kShown, variants.size()); ++index)
    text += fmt::format("{}{} called {}", index == 0 ? "" : ", but ", name_ranks(variants[index].ranks),
                        variants[index].call);
  if (variants.size() > kShown)
    text += fmt::format(", and there are {} more variants", variants.size() - kShown);
  return {TUTTI_MISMATCH, text};
}

}  // namespace tutti::core
