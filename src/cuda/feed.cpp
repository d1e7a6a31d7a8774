#include "cuda/feed.hpp"

#include <cstring>
#include <variant>

#include "cuda/per_process.hpp"

namespace tutti::core::cuda {

static_assert(sizeof(FeedStatus) <= sizeof(Page));

namespace {

// A program that has not asked for the error by then is probably waiting for the stream, and never will.
constexpr Seconds kLongestUnknownHold{5};

auto lock_feeds() { return lock_table<Feed*, std::monostate>(); }

}  // namespace

class Feed::Cancellation final : public Operation {
 public:
  explicit Cancellation(Feed* feed) : feed_(feed) {
    if (!feed_->queue_.holds_on_failure) pass(Verdict::give_up);
  }

  Progress progress() override {
    if (feed_->presence_->load(std::memory_order_acquire) != Presence::present) pass(Verdict::give_up);
    const bool is_known = feed_->failure_ && feed_->failure_->is_delivered();
    if (held_.elapsed() > (is_known ? feed_->timeout_ : std::min(feed_->timeout_, kLongestUnknownHold)))
      pass(Verdict::trap);
    return feed_->has_ended() ? Progress::done : Progress::blocked;
  }
  Futex* futex() override { return nullptr; }
  bool crowded() const override { return true; }
  void inspect(Seconds /*stalled*/) override { feed_->gpu().watch_for_faults(); }

 private:
  void pass(Verdict verdict) {
    if (!std::exchange(has_passed_, true))
      std::atomic_ref(feed_->status_->verdict)
          .store(static_cast<std::uint64_t>(verdict), std::memory_order_release);
  }

  std::unique_ptr<Feed> feed_;
  Stopwatch held_;
  bool has_passed_ = false;
};

std::shared_ptr<Feed> Feed::open(const Queue& queue, const CallContext& comm, Mode mode, unsigned blocks,
                                 int writers, std::vector<Page*>& pages) {
  auto* const feed =
      new Feed(queue, comm, mode, blocks, writers, std::span(pages).last(CommandPages::kLeastPerFeed));
  pages.resize(pages.size() - CommandPages::kLeastPerFeed);
  return {feed, drop};
}

Feed::Feed(const Queue& queue, const CallContext& comm, Mode mode, unsigned blocks, int writers,
           std::span<Page* const> pages)
    : queue_(queue),
      mode_(mode),
      blocks_(blocks),
      presence_(std::make_shared<Segment>(comm.membership.segment()),
                &comm.membership.member(comm.rank).presence),
      timeout_(comm.watchdog.timeout()),
      status_page_(pages[0]),
      status_(new (status_page_) FeedStatus{}),
      writer_(blocks),
      writers_(writers),
      next_(pages[1]),
      earlier_{{0, pages[2]}} {
  next_->extent = 0;
  lock_feeds().second.try_emplace(this);
  link_ = gpu().pages().take_link();
}

Feed::~Feed() {  // NOLINT(bugprone-exception-escape): the table exists by now.
  lock_feeds().second.erase(this);
  CommandPages& pool = gpu().pages();
  pool.give_back(link_);
  pool.give_back(status_page_);
  if (next_ != nullptr) pool.give_back(next_);
  for (const auto& [number, page] : earlier_) pool.give_back(page);
}

void Feed::drop(Feed* feed) noexcept try {
  if (feed->has_ended())
    delete feed;
  else
    feed->gpu().cleanup_queue().enqueue(task_for(std::make_unique<Cancellation>(feed)));
} catch (...) {
  // There is no memory left to end the kernel with.
}

bool Feed::has_ended() const {
  return has_run(next_ == nullptr ? std::min(published_, launched_) : launched_);
}

std::uint64_t Feed::pages_run() const {
  return std::atomic_ref(status_->finished).load(std::memory_order_acquire);
}

FeedJob Feed::job(const Page* first, std::uint64_t begin, std::uint64_t end) const {
  return {first, status_, link_, gpu().pages().fresh_steps(), begin, end, 0, blocks_};
}

void Feed::launch(std::span<const std::shared_ptr<Feed>> feeds) {
  RunJob run{};
  unsigned blocks = 0;
  for (FeedJob* job = run.feeds; const auto& feed : feeds) {
    *job = feed->job(feed->next_, 0, UINT64_MAX);
    (job++)->first_block = std::exchange(blocks, blocks + feed->blocks_);
  }
  const Queue& queue = feeds.front()->queue_;
  queue.launch(queue.gpu->interpreter(), &run, blocks);
  for (const auto& feed : feeds) {
    const std::lock_guard lock(feed->mutex_);
    feed->launched_ = UINT64_MAX;
  }
}

bool Feed::is_any_running() {
  const auto [lock, feeds] = lock_feeds();
  return std::ranges::any_of(feeds, [](const auto& entry) {
    // Its holder may be in a launch, which can wait.
    const std::unique_lock reading(entry.first->mutex_, std::try_to_lock);
    return !reading || !entry.first->has_ended();
  });
}

void Feed::keep(std::shared_ptr<const void> resource) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::find(resources_, resource) == resources_.end()) resources_.push_back(std::move(resource));
}

void Feed::note_failure(const Error& error) {
  const std::lock_guard lock(mutex_);
  failure_ = error;
}

void Feed::copy(void* to, const void* from, std::size_t bytes) {
  write([&](CommandWriter& writer) {
    writer.copy({static_cast<std::byte*>(to), static_cast<const std::byte*>(from), bytes});
  });
}

std::uint64_t Feed::mark() {
  const std::lock_guard lock(mutex_);
  writer_.end_page();
  return published_ + writer_.pages();
}

std::uint64_t Feed::leave() {
  const std::lock_guard lock(mutex_);
  // Only a page can tell a running kernel that it is the last.
  const bool needs_last_page = --writers_ == 0 && mode_ == Mode::at_once && writer_.pages() == 0;
  if (needs_last_page || writer_.has_open_page()) writer_.end_page();
  return published_ + writer_.pages();
}

bool Feed::flush() { return publish(0); }
bool Feed::flush_if_long() { return publish(1); }

Page* Feed::free_page() {
  if (!earlier_.empty() && has_run(earlier_.front().first)) {
    Page* const page = earlier_.front().second;
    earlier_.pop_front();
    return page;
  }
  const std::vector<Page*> taken = gpu().pages().take(1, CommandPages::kReserved);
  return taken.empty() ? nullptr : taken.front();
}

void Feed::show_draft(std::uint64_t flags) {
  const Page& draft = writer_.front();
  const std::size_t bytes = draft.extent - Page::kHeaderBytes;
  if (bytes == shown_bytes_ && flags == 0) return;
  std::memcpy(next_->commands + shown_bytes_, draft.commands + shown_bytes_, bytes - shown_bytes_);
  shown_bytes_ = bytes;
  std::atomic_ref(next_->extent).store(draft.extent | flags, std::memory_order_release);
}

bool Feed::publish(std::size_t drafts_to_keep) {
  const std::lock_guard lock(mutex_);
  const Page* const first = next_;
  // Each page costs the kernel microseconds, so one that is running is shown the open page as it grows.
  const bool grows = drafts_to_keep == 0 && mode_ == Mode::at_once && writer_.has_open_page();
  if (grows) drafts_to_keep = 1;
  for (; writer_.pages() > drafts_to_keep; writer_.pop_front()) {
    const bool is_last = writers_ == 0 && writer_.pages() == 1;
    Page* const after = is_last ? nullptr : free_page();
    if (!is_last && after == nullptr) break;
    if (after != nullptr) after->extent = 0;
    earlier_.emplace_back(++published_, next_);
    next_->next = after;
    show_draft(Page::kWhole);
    next_ = after;
    shown_bytes_ = 0;
  }
  if (grows && writer_.pages() == 1) {
    writer_.end_command();
    show_draft(0);
  }
  if (launched_ < published_) {
    const RunJob run{{job(first, launched_, published_)}};
    queue_.launch(gpu().interpreter(), &run, blocks_);
    launched_ = published_;
  }
  return writer_.pages() <= drafts_to_keep;
}

}  // namespace tutti::core::cuda
