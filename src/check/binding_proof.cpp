#include "check/binding_proof.hpp"

#include <utility>

#include "check/step_rules.hpp"

namespace tutti::core {
namespace {

// Each block's last piece falls short of this by an amount of its own.
constexpr std::size_t kMadeUpPiece = std::size_t{4} * kMaxBlocks;
// Partial sums of it are twice as long.
constexpr Arithmetic kMadeUpArithmetic{TUTTI_BF16, Operator::sum};
constexpr std::size_t kMadeUpCell = 2 * kMadeUpPiece;
constexpr std::size_t kMadeUpRegion = (kMaxBlocks + 1) * kMadeUpCell;

constexpr std::size_t shortfall_of(Space space, int block) {
  return 1 + 2 * static_cast<std::size_t>(block) + (space == Space::in ? 0 : 1);
}

constexpr bool performs(const BoundStep& step) {
  const Action action = step.action;
  const bool has_one_target = step.destinations == 1 && step.bytes > 0;
  switch (step.way) {
    case Way::acquire: return action == Action::acquire;
    case Way::copy: return action == Action::copy;
    case Way::reduce: return action == Action::reduce;
    case Way::post: return action == Action::post;
    case Way::wait: return action == Action::wait;
    case Way::release: return action == Action::release;
    case Way::network: return action >= Action::send && action <= Action::await_recv;
    case Way::short_copy: return action == Action::copy && has_one_target;
    case Way::short_sum: return action == Action::reduce && has_one_target && step.whole && step.sources == 2;
    case Way::skip: return (action == Action::copy || action == Action::reduce) && step.bytes == 0;
  }
  return false;
}

}  // namespace

// The call has two rounds, and stands in the second.
BindingProof::BindingProof(const Outline& outline, const Cluster& cluster, Length length)
    : outline_(outline),
      cluster_(cluster),
      length_(length),
      geometry_{.block_bytes = 2 * kMadeUpPiece * outline.pieces,
                .piece_bytes = kMadeUpPiece,
                .round_bytes = kMadeUpPiece * outline.pieces,
                .cell_bytes = kMadeUpCell} {
  for (const Space space : {Space::in, Space::out})
    for (int block = 0; block < std::max(outline.ranks, outline.slices); ++block)
      blocks_[static_cast<std::size_t>(space)].push_back(
          {block * geometry_.block_bytes, geometry_.round_bytes + bytes_in_round(space, block)});
  binding_ = {{.table = blocks_.front().data()}, {.table = blocks_.back().data()}, kMadeUpArithmetic};
}

std::size_t BindingProof::bytes_in_round(Space space, int block) const {
  const std::size_t shortfall = shortfall_of(space, block);
  return length_ == Length::short_call ? 2 * (1 + shortfall % 8) : geometry_.round_bytes - shortfall;
}

BoundPlan BindingProof::bind(const Plan& plan, int rank, int lap) const {
  BoundPlan bound;
  bound.bind({&plan, &binding_, geometry_, geometry_.round_bytes}, lap, {rank, cluster_, kMadeUpRegion});
  return bound;
}

std::optional<Place> BindingProof::place_of(BoundOperand operand, int rank) const {
  const auto number = [](std::size_t value) { return static_cast<int>(value); };
  if (operand.base == kSlotBase || operand.base == kSpareBase) {
    const std::size_t region = operand.offset / kMadeUpRegion;
    const std::size_t cell = operand.offset % kMadeUpRegion / kMadeUpCell;
    const bool is_spare = operand.base == kSpareBase;
    if (operand.offset % kMadeUpCell != 0 || cell >= kMaxBlocks ||
        region >= (is_spare ? 1 : cluster_.host_mates(rank).size()))
      return std::nullopt;
    return Place(is_spare ? Space::spare : Space::cell, is_spare ? rank : cluster_.host_mates(rank)[region],
                 number(cell));
  }
  const std::size_t in_block = operand.offset % geometry_.block_bytes;
  std::size_t block = operand.offset / geometry_.block_bytes;
  if (in_block < geometry_.round_bytes || in_block % kMadeUpPiece != 0 || block >= kMaxBlocks)
    return std::nullopt;
  const Space space = operand.base % 2 == kInputBase ? Space::in : Space::out;
  int owner = rank;
  if (operand.base > kSpareBase) {
    owner = number((operand.base - peer_base(0, space)) / 2);
    if (owner == rank || owner >= outline_.ranks) return std::nullopt;
    if (space == Space::in && meaning_of(outline_.collective).in.shape == Shape::per_rank) block += rank;
  }
  return Place(space, owner, number(block), number((in_block - geometry_.round_bytes) / kMadeUpPiece));
}

std::size_t BindingProof::length_of(const Step& step) const {
  if (step.destinations + step.sources == 0) return 0;
  const std::size_t all = bytes_in_round(step.extent.space, step.extent.block);
  const std::size_t before = step.extent.piece * kMadeUpPiece;
  const std::size_t bytes = all <= before ? 0 : std::min(all - before, kMadeUpPiece);
  return step.partial && step.action != Action::reduce ? 2 * bytes : bytes;
}

std::optional<Refutation> BindingProof::refute(const Plan& plan, int rank, int lap,
                                               std::span<const BoundStep> bound) const {
  if (bound.size() != plan.steps.size())
    return Refutation{Property::bounds, fmt::format("binding changes the number of rank {}'s steps", rank)};
  for (std::size_t index = 0; index < bound.size(); ++index) {
    const Step& step = plan.steps[index];
    bool is_kept =
        static_cast<const Step&>(bound[index]) == step && bound[index].bytes == length_of(step) &&
        performs(bound[index]) &&
        bound[index].flag_distance ==
            (cluster_.local_rank(step.peer) - cluster_.local_rank(rank)) * std::ptrdiff_t{kMadeUpRegion};
    for (std::size_t at = 0; is_kept && at < std::size_t{step.destinations} + step.sources; ++at)
      is_kept = place_of(bound[index].operands[at], rank) == plan.operands[lap][step.first_operand + at];
    if (!is_kept)
      return Refutation{Property::bounds, "binding changes this step", {name_step(plan, rank, index, lap)}};
  }
  return std::nullopt;
}

}  // namespace tutti::core
