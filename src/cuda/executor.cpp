#include "cuda/executor.hpp"

namespace tutti::core::cuda {
namespace {

constexpr int kEntered = 1;

static_assert(kMostDeviceRanks <= kMostSources);
static_assert(offsetof(DeviceFlags, lines) == 0 && offsetof(DeviceFlags::Line, stamp) == 0);

static_assert(depth_of(Pool::exchange) >= 2);

// A peer needs a release only after its next round. If it hears from this rank there, that post's launch will
// do for both.
bool is_awaited_at_once(const Step& step, const Cursor& cursor) {
  return step.action == Action::post ||
         (step.action == Action::release &&
          (cursor.is_last_round() || !cursor.plan->outline.everyone_hears_everyone));
}

}  // namespace

StreamExecutor::StreamExecutor(Gpu& gpu, const Communicator& comm)
    : rank_(comm.rank),
      staging_bytes_(comm.topology.on_devices().staging_bytes),
      flags_(comm.membership.segment().header().devices),
      awaited_(comm.topology.ranks()) {
  const auto segment = std::make_shared<const Segment>(comm.membership.segment());
  pinned_flags_ = pin(gpu, std::as_writable_bytes(std::span(&flags_, 1)), segment);
  if (comm.topology.ranks() == 1) return;
  PeerMemory::ImporterMasks masks;
  for (int rank = 0; rank < comm.topology.ranks(); ++rank)
    masks.emplace_back(segment, &flags_.lines[rank].importers);
  // The exchange pool, and then the deep one.
  staging_ = std::make_shared<PeerMemory>(gpu, comm, 2 * share_of_staging(staging_bytes_), std::move(masks));
}

void StreamExecutor::use(Feed& feed, StreamWait& stream_wait) {
  feed_ = &feed;
  stream_wait_ = &stream_wait;
  feed.keep(pinned_flags_);
  feed.keep(staging_);
  stream_wait.use_flags(flags_);
}

bool StreamExecutor::follow(Feed& feed, StreamWait& stream_wait) {
  use(feed, stream_wait);
  return round_ == 0 || wait(rank_, stamp(round_ + 1, 0));
}

void StreamExecutor::start(Feed& feed, StreamWait& stream_wait, std::span<const Scalar> weights,
                           std::byte* spares) {
  use(feed, stream_wait);
  weights_ = weights;
  spares_ = spares;
  signal(stamp(round_ + 1, kEntered));
}

// Once a step returns, the host tells the peers of it. A kernel that runs already will get to it, but a
// launch has to be made first.
bool StreamExecutor::perform(const Step& step, const Cursor& cursor) {
  has_written_step_ = has_written_step_ || write(step, cursor);
  const bool must_launch = feed_->mode() != Feed::Mode::at_once && is_awaited_at_once(step, cursor);
  waits_for_stream_ = !has_written_step_ || !(must_launch ? feed_->flush() : feed_->flush_if_long());
  if (waits_for_stream_) return false;
  has_written_step_ = false;
  return true;
}

bool StreamExecutor::write(const Step& step, const Cursor& cursor) {
  switch (step.action) {
    case Action::acquire: return begin_round(cursor, step.number);
    case Action::wait: return wait(step.peer, stamp(round_, kEntered + step.number));
    case Action::copy: copy(step, cursor); break;
    case Action::reduce: reduce(step, cursor); break;
    case Action::post: signal(stamp(round_, kEntered + step.number)); break;
    case Action::release: signal(stamp(round_ + 1, 0)); break;
    default: fail(TUTTI_INTERNAL_ERROR, "a plan for one host has a step for the network");
  }
  return true;
}

// Every plan begins with its one `acquire`.
bool StreamExecutor::begin_round(const Cursor& cursor, int lag) {
  const std::uint64_t round = round_ + 1;
  for (int peer = 0; round > static_cast<std::uint64_t>(lag) && peer < std::ssize(awaited_); ++peer)
    if (peer != rank_ && !wait(peer, stamp(round - lag + 1, 0))) return false;
  round_ = round;
  const Pool pool = cursor.plan->outline.pool;
  lap_ = (round_ & depth_of(pool)) != 0 ? 1 : 0;
  slot_ = (pool == Pool::deep ? share_of_staging(staging_bytes_) : 0) +
          round_ % depth_of(pool) * slot_bytes(pool, staging_bytes_);
  return true;
}

bool StreamExecutor::wait(int peer, std::uint64_t value) {
  if (awaited_[peer] >= value) return true;
  if (flags_.stamp_of(peer) < value) {
    if (peer != rank_) stream_wait_->note_need(peer, value);
    if (feed_->mode() == Feed::Mode::in_parts_without_waits) return false;
    feed_->write([&](CommandWriter& writer) { writer.wait({word_of(peer), value}); });
  }
  awaited_[peer] = value;
  return true;
}

void StreamExecutor::signal(std::uint64_t value) const {
  feed_->write([&](CommandWriter& writer) { writer.signal({word_of(rank_), value}); });
}

std::byte* StreamExecutor::address(Place place, const Cursor& cursor) const {
  if (place.is_buffer()) return cursor.address(place);
  return (place.space == Space::spare ? spares_ : staging_->part_of(place.rank) + slot_) +
         place.block * cursor.geometry.cell_bytes;
}

void StreamExecutor::copy(const Step& step, const Cursor& cursor) const {
  const std::size_t bytes = cursor.stored_length(step);
  if (bytes == 0) return;
  const std::byte* const from = address(cursor.plan->sources(step, lap_).front(), cursor);
  for (const Place destination : cursor.plan->destinations(step, lap_))
    feed_->copy(address(destination, cursor), from, bytes);
}

void StreamExecutor::reduce(const Step& step, const Cursor& cursor) const {
  const std::size_t bytes = cursor.length(step);
  if (bytes == 0) return;
  const Plan& plan = *cursor.plan;
  const auto destinations = plan.destinations(step, lap_);
  ReduceJob job{};
  job.out = address(destinations.front(), cursor);
  job.second_out = destinations.size() > 1 ? address(destinations.back(), cursor) : nullptr;
  job.count = bytes / element_size(cursor.binding->arithmetic.type);
  job.source_count = step.sources;
  job.divisor = plan.outline.ranks;
  job.op = cursor.binding->arithmetic.op;
  job.finishes = !step.partial;
  DeviceAddress all_bits = address_of(job.out) | address_of(job.second_out);
  for (int index = 0; index < step.sources; ++index) {
    job.sources[index].data = address(plan.sources(step, lap_)[index], cursor);
    all_bits |= address_of(job.sources[index].data);
    if (const std::uint16_t summand = plan.summands_of(step)[index]; summand == kPartialSum)
      job.partial_sources |= std::uint64_t{1} << index;
    else
      job.sources[index].weight = weights_[summand];
  }
  job.aligned = all_bits % kVectorBytes == 0;
  feed_->write([&](CommandWriter& writer) { writer.reduce(job, cursor.binding->arithmetic.type); });
}

}  // namespace tutti::core::cuda
