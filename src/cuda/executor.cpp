#include "cuda/executor.hpp"

#include "cuda/kernels/jobs.hpp"

namespace tutti::core::cuda {
namespace {

constexpr int kEntered = 1;

static_assert(kMostDeviceRanks <= kMostSources);
static_assert(offsetof(DeviceFlags, lines) == 0 && offsetof(DeviceFlags::Line, progress) == 0);

}  // namespace

StreamExecutor::StreamExecutor(Gpu& gpu, const Communicator& comm)
    : gpu_(gpu),
      rank_(comm.rank),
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

void StreamExecutor::start(Submission& submission, const Cursor& cursor, std::span<const Scalar> weights) {
  const Outline& outline = cursor.plan->outline;
  submission_ = &submission;
  submission.keep(pinned_flags_);
  submission.keep(staging_);
  submission.depend_on(flags_, stamp(round_ + cursor.geometry.rounds() + 1, 0));
  weights_ = weights;
  if (meaning_of(outline.collective).reduces)
    kernel_ = gpu_.kernel("reduce", cursor.binding->arithmetic.type);
  spares_ = submission.borrow_on_device(cursor.plan->spares * cursor.geometry.cell_bytes);
  write(stamp(round_ + 1, kEntered));
}

void StreamExecutor::perform(const Step& step, const Cursor& cursor) {
  switch (step.action) {
    case Action::acquire: return begin_round(cursor, step.number);
    case Action::copy: return copy(step, cursor);
    case Action::reduce: return reduce(step, cursor);
    case Action::post: return write(stamp(round_, kEntered + step.number));
    case Action::wait: return wait(step.peer, stamp(round_, kEntered + step.number));
    case Action::release: return write(stamp(round_ + 1, 0));
    default: fail(TUTTI_INTERNAL_ERROR, "a plan for one host has a step for the network");
  }
}

// Every plan begins with its one `acquire`.
void StreamExecutor::begin_round(const Cursor& cursor, int lag) {
  ++round_;
  const Pool pool = cursor.plan->outline.pool;
  lap_ = (round_ & depth_of(pool)) != 0 ? 1 : 0;
  slot_ = (pool == Pool::deep ? share_of_staging(staging_bytes_) : 0) +
          round_ % depth_of(pool) * slot_bytes(pool, staging_bytes_);
  if (round_ <= static_cast<std::uint64_t>(lag)) return;
  for (int peer = 0; peer < std::ssize(awaited_); ++peer)
    if (peer != rank_) wait(peer, stamp(round_ - lag + 1, 0));
}

void StreamExecutor::wait(int peer, std::uint64_t value) {
  if (awaited_[peer] >= value) return;
  awaited_[peer] = value;
  if (submission_->progress_of(peer) >= value) return;
  submission_->note_need({peer, value});
  submission_->queue().wait(word_of(peer), value);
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
    submission_->queue().copy(address(destination, cursor), from, bytes);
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
    job.sources[index] = address(plan.sources(step, lap_)[index], cursor);
    all_bits |= address_of(job.sources[index]);
    if (const std::uint16_t summand = plan.summands_of(step)[index]; summand == kPartialSum)
      job.partial_sources |= std::uint64_t{1} << index;
    else
      job.weights[index] = weights_[summand];
  }
  job.aligned = all_bits % kVectorBytes == 0;
  submission_->queue().launch(
      kernel_, &job, divide_up(job.aligned ? divide_up(bytes, kVectorBytes) : job.count, kThreadsPerBlock));
}

}  // namespace tutti::core::cuda
