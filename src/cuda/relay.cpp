#include "cuda/relay.hpp"

#include <bit>

namespace tutti::core::cuda {
namespace {

// PCIe moves this much in a sixth of a millisecond, which hides a handover.
constexpr std::size_t kLongestSide = 4 * kMiB;

}  // namespace

std::size_t Relay::side_bytes(const Topology& topology) {
  return std::bit_ceil(std::max(std::min(2 * share_of_staging(topology.staging_bytes), kLongestSide),
                                topology.ranks() * kShortSlotBytes));
}

void Relay::start(Choice choice, std::uint64_t digest) {
  const Outline& outline = choice.plan->outline;
  const Meaning& meaning = meaning_of(outline.collective);
  Geometry& geometry = choice.geometry;
  const int in_blocks = meaning.in.blocks(ranks_, outline.slices);
  const int out_blocks = meaning.out.blocks(ranks_, outline.slices);
  const std::size_t room = round_down(side_bytes_ / std::max(in_blocks, out_blocks), kCacheLine);
  // A round must fit a stage, and all ranks shorten it alike.
  if (geometry.round_bytes > room) {
    geometry.piece_bytes = round_down(room / outline.pieces, kCacheLine);
    geometry.round_bytes = geometry.piece_bytes * outline.pieces;
    if (geometry.piece_bytes == 0)
      fail(TUTTI_UNSUPPORTED, "the plan has too many slices and pieces for GPUs that share no memory");
  }
  // Stages come in order.
  geometry.backwards = false;
  stage_bytes_ = round_down(room, std::max<std::size_t>(geometry.round_bytes, 1));
  stages_ = std::max<std::size_t>(divide_up(geometry.block_bytes, stage_bytes_), 1);
  if (outline.slices > 1) buffers_.in.stride = buffers_.out.stride = geometry.block_bytes;
  lay_out(in_, buffers_.in, in_blocks, 0);
  lay_out(out_, buffers_.out, out_blocks, side_bytes_);
  pinned_ = {{.base = ring_, .table = in_.table.data()},
             {.base = ring_, .table = out_.table.data()},
             buffers_.arithmetic};
  for (std::size_t stage = 0; stage < std::min(stages_, kSlots); ++stage) send(stage);
  executor_.start(choice, pinned_, digest);
}

void Relay::lay_out(Side& side, const Layout& buffer, int blocks, std::size_t place) const {
  for (int block = 0; block < blocks; ++block) {
    side.blocks.push_back({buffer.offset(block), buffer.bytes(block)});
    side.places.push_back(place);
    place += round_up(std::min(buffer.bytes(block), stage_bytes_), kCacheLine);
  }
  side.table = side.blocks;
}

// The executor adds its position in the block, so each offset lies that far before its place. Sizes wrap.
void Relay::show(std::size_t stage) {
  for (Side* side : {&in_, &out_})
    for (std::size_t block = 0; block < side->table.size(); ++block)
      side->table[block].offset = slot(stage) + side->places[block] - stage * stage_bytes_;
  is_shown_ = true;
}

void Relay::copy(std::size_t stage, bool is_input) {
  const Side& side = is_input ? in_ : out_;
  const std::size_t first = stage * stage_bytes_;
  for (std::size_t block = 0; block < side.blocks.size(); ++block) {
    const auto [offset, bytes] = side.blocks[block];
    if (first >= bytes) continue;
    std::byte* const device = (is_input ? buffers_.in : buffers_.out).base + offset + first;
    std::byte* const host = ring_ + slot(stage) + side.places[block];
    feed_.copy(is_input ? host : device, is_input ? device : host, std::min(stage_bytes_, bytes - first));
  }
}

// By its mark, the stream has also fetched the stage that had the slot before.
void Relay::send(std::size_t stage) {
  if (stage < stages_) copy(stage, true);
  marks_[stage % kSlots] = feed_.mark();
  // The last page goes once the call has left the feed, and so also ends the kernel.
  if (!has_written_all()) feed_.flush();
}

void Relay::end_stage() {
  copy(fetched_++, false);
  is_shown_ = false;
  send(fetched_ + 1);
}

// The executor returns after every round, and a stage is a whole number of rounds.
Progress Relay::advance() {
  if (has_written_all()) return feed_.has_run(std::ranges::max(marks_)) ? Progress::done : Progress::blocked;
  if (!is_shown_) {
    if (!feed_.has_run(marks_[fetched_ % kSlots])) return Progress::blocked;
    show(fetched_);
    return Progress::advanced;
  }
  const Progress progress = executor_.progress();
  if (progress != Progress::done && executor_.cursor().position / stage_bytes_ == fetched_) return progress;
  end_stage();
  return Progress::advanced;
}

}  // namespace tutti::core::cuda
