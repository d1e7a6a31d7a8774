#include "kernel/worker.hpp"

#include <algorithm>
#include <utility>

namespace tutti::compat::kernel {
namespace {

namespace language = tutti_compat;
using boost::context::fiber;
using language::warpSize;

// A block that polls for longer may be waiting for one that has not started.
constexpr std::chrono::milliseconds kLongPoll{5};
constexpr std::uint64_t kPausesBetweenYields = 64;
// A lane that pauses more often than this between barriers may be waiting for another of its warp.
constexpr unsigned kPausesInStep = 256;

thread_local Worker* current_worker = nullptr;

struct StackSource {
  boost::context::stack_context allocate() const { return stacks->take(); }
  void deallocate(const boost::context::stack_context& stack) const { stacks->give_back(stack); }

  Stacks* stacks;
};

std::string text_of(uint3 index) { return fmt::format("({}, {}, {})", index.x, index.y, index.z); }

}  // namespace

Worker* Worker::current() { return current_worker; }

Worker::Worker(Grid& grid) : grid_(grid), launch_(grid.launch()) {
  current_worker = this;
  language::gridDim = launch_.grid;
  language::blockDim = launch_.block;
}

Worker::~Worker() { current_worker = nullptr; }

void Worker::run() {
  while (has_blocks_ && !grid_.has_failed()) {
    has_fibres_ = false;
    start([this] { loop_over_blocks(); });
    if (has_fibres_) finish_block();
  }
}

template <class Body>
void Worker::start(Body body) {
  switch_to(fiber(std::allocator_arg, StackSource{&stacks_}, [this, body](fiber&& scheduler) {
    scheduler_.context = std::move(scheduler);
    try {
      body();
    } catch (...) {
      grid_.fail_with(
          {Fault::trapped, fmt::format("{} has thrown: {}", launch_.name, current_failure().what())});
    }
    if (has_fibres_) note_exit();
    return std::move(scheduler_.context);
  }));
}

void Worker::switch_to(fiber&& fibre) {
  fiber suspended = std::move(fibre).resume();
  if (suspended) std::construct_at(&threads_[running_].fibre.context, std::move(suspended));
}

void Worker::suspend() { scheduler_.context = std::move(scheduler_.context).resume(); }

void Worker::loop_over_blocks() {
  while (has_blocks_) {
    const auto block = grid_.take_block();
    // Blocks that cooperate each need a worker of their own.
    has_blocks_ = block && !launch_.is_cooperative;
    if (!block) return;
    language::blockIdx = position_of(*block, launch_.grid);
    language::end_of_row = launch_.block.x;
    for (unsigned z = 0; z < launch_.block.z; ++z) {
      for (unsigned y = 0; y < launch_.block.y; ++y) {
        language::threadIdx = {0, y, z};
        launch_.run(launch_.arguments.data());
        if (has_fibres_) return;
      }
    }
  }
}

void Worker::leave_plain_loop() {
  if (has_fibres_) return;
  const auto count = static_cast<unsigned>(volume(launch_.block));
  if (threads_.empty()) {
    warps_.resize((count + warpSize - 1) / warpSize);
    threads_ = std::vector<Thread>(count);
    for (unsigned thread = 0; thread < count; ++thread)
      threads_[thread].index = position_of(thread, launch_.block);
  }
  has_fibres_ = true;
  language::end_of_row = 0;
  const uint3 own = language::threadIdx;
  running_ = (own.z * launch_.block.y + own.y) * launch_.block.x + own.x;
  started_ = running_ + 1;
  live_ = count - running_;
  pauses_ = 0;
  wants_help_at_.reset();
  const auto lanes_before = [](unsigned thread, unsigned warp) {
    const int lanes = std::clamp(static_cast<int>(thread - warp * warpSize), 0, warpSize);
    return lanes == 64 ? ~Lanes{0} : (Lanes{1} << lanes) - 1;
  };
  for (unsigned warp = 0; warp < warps_.size(); ++warp)
    warps_[warp].reset(lanes_before(count, warp) & ~lanes_before(running_, warp));
}

void Worker::finish_block() {
  while (live_ != 0 && !grid_.has_failed()) {
    const bool is_new = started_ < threads_.size();
    if (!is_new && ready_.empty()) throw Failure(Fault::trapped, describe_deadlock());
    running_ = is_new ? started_++ : ready_.front();
    language::threadIdx = threads_[running_].index;
    if (is_new) {
      start([this] { launch_.run(launch_.arguments.data()); });
    } else {
      ready_.pop_front();
      switch_to(std::move(threads_[running_].fibre.context));
    }
  }
}

std::string Worker::describe_deadlock() const {
  std::string text = fmt::format("{} cannot go on in block {}", launch_.name, text_of(language::blockIdx));
  for (std::size_t warp = 0; warp < warps_.size(); ++warp)
    if (const auto wait = warps_[warp].describe_wait())
      return fmt::format("{}: in warp {}, {}", text, warp, *wait);
  return text;
}

void Worker::release(unsigned warp, Lanes lanes) {
  for_each_lane(lanes, [&](unsigned lane) { ready_.push_back(warp * warpSize + lane); });
}

// Threads that have exited count as arrived.
void Worker::note_exit() {
  threads_[running_].pauses = 0;
  --live_;
  release(own_warp().exit(own_lane()));
  release_barrier_if_full();
}

void Worker::release_barrier_if_full() {
  if (votes_.voters != live_ || live_ == 0) return;
  if (std::exchange(awaits_grid_, false)) grid_.sync();
  last_votes_ = std::exchange(votes_, {});
  for (unsigned thread = 0; thread < threads_.size(); ++thread) {
    if (!std::exchange(threads_[thread].is_at_barrier, false)) continue;
    warps_[thread / warpSize].resume(thread % warpSize);
    ready_.push_back(thread);
  }
}

language::BlockVote Worker::sync_block(bool vote) {
  leave_plain_loop();
  threads_[running_].is_at_barrier = true;
  threads_[running_].pauses = 0;
  ++votes_.voters;
  votes_.yes += vote ? 1 : 0;
  release(own_warp().step_aside(own_lane()));
  release_barrier_if_full();
  suspend();
  return last_votes_;
}

void Worker::sync_grid() {
  if (!launch_.is_cooperative)
    fail_thread(Fault::trapped, "it waits for its grid, which needs a cooperative launch");
  awaits_grid_ = true;
  sync_block(false);
}

language::Exchange Worker::exchange(language::Meeting meeting, std::uint64_t value, unsigned source) {
  leave_plain_loop();
  if (source != Warp::kNoSource) threads_[running_].pauses = 0;
  release(own_warp().arrive(own_lane(), meeting, value, source));
  suspend();
  return own_warp().result_of(own_lane());
}

void Worker::pause() {
  leave_plain_loop();
  if (++pauses_ % (kPausesBetweenYields + live_) == 0) give_way_to_others();
  if (++threads_[running_].pauses % kPausesInStep == 0) release(own_warp().step_aside(own_lane()));
  ready_.push_back(running_);
  suspend();
  own_warp().resume(own_lane());
}

void Worker::give_way_to_others() {
  std::this_thread::yield();
  const auto now = std::chrono::steady_clock::now();
  if (!wants_help_at_) wants_help_at_ = now + kLongPoll;
  if (now < *wants_help_at_ || launch_.is_cooperative) return;
  wants_help_at_ = std::chrono::steady_clock::time_point::max();
  grid_.add_worker();
}

void Worker::fail_thread(Fault fault, const std::string& reason) {
  grid_.fail_with({fault, fmt::format("{} has failed in block {}, thread {}: {}", launch_.name,
                                      text_of(language::blockIdx), text_of(language::threadIdx), reason)});
  leave_plain_loop();
  for (;;) suspend();
}

}  // namespace tutti::compat::kernel
