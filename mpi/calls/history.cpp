#include "mpi/calls/history.hpp"

namespace tutti::mpi {
namespace {

// Tutti sends this much in the first cache line of a flag, and that much in both.
constexpr std::size_t kFirstLine = 48;
constexpr std::size_t kBothLines = 112;
// Each size has a plan of its own to bind, so there are few.
constexpr std::size_t kEnvelopeStep = 64;
// Beyond these, padding and copying cost more than comparing lengths.
constexpr std::size_t kLongestEnveloped = 8192;
constexpr std::size_t kLongestForAllRanks = 32768;

constexpr Count kLongestPeriod = 256;

}  // namespace

std::size_t envelope_for(std::size_t longest, int ranks) {
  if (longest > kLongestEnveloped) return 0;
  const std::size_t needed = sizeof(EnvelopeHeader) + longest;
  const std::size_t size = needed <= kFirstLine ? kFirstLine
                           : needed <= kBothLines
                               ? kBothLines
                               : (needed + kEnvelopeStep - 1) / kEnvelopeStep * kEnvelopeStep;
  return size * ranks <= kLongestForAllRanks ? size : 0;
}

[[gnu::noinline]] void agree_on_history(const Call& call, Backing::History& history) {
  std::array most{history.longest, history.packed_calls};
  check(tutti_all_reduce(call.tutti(), most.data(), most.data(), most.size(), TUTTI_I64, TUTTI_MAX));
  const auto [longest, packed_calls] = most;
  // Envelopes pack even a dense datatype, so they give way to Tutti's own call first.
  const bool packs = 2 * packed_calls > history.calls;
  history = {.period = std::min(2 * history.period, kLongestPeriod),
             .envelope = packs ? 0 : envelope_for(longest, call.size()),
             .is_left_to_mpi = packs && history.envelope == 0};
  call.backing().make_room_for_envelopes(history.envelope);
}

}  // namespace tutti::mpi
