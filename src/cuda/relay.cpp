#include "cuda/relay.hpp"

namespace tutti::core::cuda {
namespace {

// Of all blocks of a buffer together. PCIe moves this much in a third of a millisecond, which hides a
// handover.
constexpr std::size_t kStage = 8 * kMiB;

}  // namespace

void Relay::start(const Choice& choice, std::uint64_t digest) {
  const Outline& outline = choice.plan->outline;
  const Meaning& meaning = meaning_of(outline.collective);
  const Geometry& geometry = choice.geometry;
  const int in_blocks = meaning.in.blocks(ranks_, outline.slices);
  const int out_blocks = meaning.out.blocks(ranks_, outline.slices);
  const std::size_t round_bytes = std::max<std::size_t>(geometry.round_bytes, 1);
  stage_bytes_ = std::max(round_bytes, round_down(kStage / std::max(in_blocks, out_blocks), round_bytes));
  stages_ = std::max<std::size_t>(divide_up(geometry.block_bytes, stage_bytes_), 1);
  if (outline.slices > 1) buffers_.in.stride = buffers_.out.stride = geometry.block_bytes;
  lay_out(in_, buffers_.in, in_blocks);
  lay_out(out_, buffers_.out, out_blocks);
  ring_ = submission_.borrow_pinned(std::min(stages_, kSlots) * slot_bytes_);
  pinned_ = {{.base = ring_, .table = in_.table.data()},
             {.base = ring_, .table = out_.table.data()},
             buffers_.arithmetic};
  show(0);
  // Stages come in order.
  Choice forwards = choice;
  forwards.geometry.backwards = false;
  executor_.start(forwards, pinned_, digest);
}

void Relay::lay_out(Side& side, const Layout& buffer, int blocks) {
  for (int block = 0; block < blocks; ++block) {
    side.blocks.push_back({buffer.offset(block), buffer.bytes(block)});
    side.places.push_back(slot_bytes_);
    slot_bytes_ += round_up(std::min(buffer.bytes(block), stage_bytes_), kCacheLine);
  }
  side.table = side.blocks;
}

// The executor adds its position in the block, so each offset lies that far before its place. Sizes wrap.
void Relay::show(std::size_t stage) {
  shown_ = stage;
  for (Side* side : {&in_, &out_})
    for (std::size_t block = 0; block < side->table.size(); ++block)
      side->table[block].offset = (slot(stage) - ring_) + side->places[block] - stage * stage_bytes_;
  // The stream delivers a stage only after it has fetched the one that had the slot before.
  submission_.want(stage + 1);
}

// The executor returns after every round, and a stage is a whole number of rounds.
Progress Relay::advance() {
  if (const std::size_t stage = executor_.cursor().position / stage_bytes_; stage != shown_) {
    submission_.answer(stage);
    show(stage);
  }
  return submission_.needs_delivery() ? Progress::advanced : executor_.progress();
}

template <class Copy>
void Relay::for_each_part(const Side& side, std::byte* buffer, std::size_t stage, Copy copy) const {
  const std::size_t first = stage * stage_bytes_;
  for (std::size_t block = 0; block < side.blocks.size(); ++block)
    if (const auto [offset, bytes] = side.blocks[block]; first < bytes)
      copy(buffer + offset + first, slot(stage) + side.places[block], std::min(stage_bytes_, bytes - first));
}

Progress Relay::queue_copies(bool waits_on_host) {
  const Queue& queue = submission_.queue();
  for (const std::size_t before = fetched_; fetched_ < stages_; ++fetched_) {
    for (; sent_ < std::min(stages_, fetched_ + kSlots); submission_.deliver(++sent_))
      for_each_part(in_, buffers_.in.base, sent_, [&](std::byte* device, std::byte* host, std::size_t bytes) {
        queue.copy(host, device, bytes);
      });
    if (!submission_.is_answered(fetched_ + 1)) {
      if (waits_on_host) return fetched_ == before ? Progress::blocked : Progress::advanced;
      submission_.await_answer(fetched_ + 1);
    }
    for_each_part(
        out_, buffers_.out.base, fetched_,
        [&](std::byte* device, std::byte* host, std::size_t bytes) { queue.copy(device, host, bytes); });
  }
  return Progress::done;
}

}  // namespace tutti::core::cuda
