#include "plan/schedule.hpp"

#include <algorithm>
#include <bit>

#include "base/numbers.hpp"

namespace tutti::core {
namespace {

std::uint64_t hash_of_rank(int rank) { return mix(mix(1, rank), 1); }

// Every operator gives the same bits with its two operands swapped.
std::uint64_t hash_of_sum(std::span<const std::uint64_t> operands) {
  if (operands.size() == 1) return operands.front();
  const std::size_t split = std::bit_floor(operands.size() - 1);
  const std::uint64_t left = hash_of_sum(operands.first(split));
  const std::uint64_t right = hash_of_sum(operands.subspan(split));
  return mix(mix(0, std::min(left, right)), std::max(left, right));
}

}  // namespace

void require_few_steps(Collective collective, int ranks, std::size_t steps) {
  if (steps > kMostTransfers)
    fail(TUTTI_UNSUPPORTED,
         "this plan for {} on {} ranks has over {} million steps, which is the limit; take fewer ranks or "
         "slices",
         meaning_of(collective).name, ranks, kMostTransfers / 1'000'000);
}

// Each block of the larger buffers is taken, and moved at least twice on its way to an output.
void require_checkable(Collective collective, int ranks, int chunks) {
  const Meaning& meaning = meaning_of(collective);
  const std::size_t blocks = meaning.sliceable() || meaning.rooted() ? 1 : ranks;
  require_few_steps(collective, ranks, 3 * blocks * chunks * ranks);
}

Value Schedule::take(Place input) {
  transfers_.push_back({.to = input, .origin = input});
  return transfers_.size() - 1;
}

Value Schedule::add(int phase, int rank, std::span<const Value> from, bool reduces) {
  require_few_steps(collective_, ranks_, sources_.size() + from.size());
  int summands = 0;
  for (const Value source : from) summands += transfers_[source].summands;
  transfers_.push_back({.to = {Space::scratch, rank, 0},
                        .origin = transfers_[from.front()].origin,
                        .reduces = reduces,
                        .phase = static_cast<std::int16_t>(phase),
                        .summands = static_cast<std::uint16_t>(std::min(summands, UINT16_MAX)),
                        .source_count = static_cast<std::uint16_t>(from.size()),
                        .first_source = static_cast<std::uint32_t>(sources_.size())});
  sources_.insert(sources_.end(), from.begin(), from.end());
  phases_ = std::max(phases_, phase + 1);
  return transfers_.size() - 1;
}

bool Schedule::keeps_order(const Cluster& cluster) const {
  if (!meaning().reduces) return true;
  std::vector<std::uint64_t> operands;
  std::vector<std::uint64_t> host_sums;
  for (const std::vector<int>& host : cluster.hosts()) {
    operands.resize(host.size());
    std::ranges::transform(host, operands.begin(), hash_of_rank);
    host_sums.push_back(hash_of_sum(operands));
  }
  const std::uint64_t wanted = hash_of_sum(host_sums);

  std::vector<std::uint64_t> hashes;
  for (const Transfer& transfer : transfers_) {
    operands.clear();
    for (const Value source : sources(transfer)) operands.push_back(hashes[source]);
    hashes.push_back(operands.empty() ? hash_of_rank(transfer.to.rank) : hash_of_sum(operands));
    if (transfer.to.space == Space::out && hashes.back() != wanted) return false;
  }
  return true;
}

}  // namespace tutti::core
