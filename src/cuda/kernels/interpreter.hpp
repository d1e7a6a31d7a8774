// The body of the kernel `run`. Each block reads all commands of its feed, and moves its share of the data.
#pragma once

#include "cuda/kernels/commands.hpp"
#include "cuda/kernels/copy.hpp"
#include "cuda/kernels/reduce.hpp"

namespace tutti::core::cuda {

// All threads of a block have one, in the same state. It returns wherever it would have to wait, so that a
// processor can run many blocks on one thread.
class Interpreter {
 public:
  enum class Pause : std::uint8_t { waiting, moved, fetched, ended, trapped };

  // `page` lies in the block's shared memory.
  TUTTI_ANYWHERE Interpreter(const RunJob& job, const Block& block, Page& page)
      : feed_(feed_of(job, block.index)),
        block_{block.index - feed_.first_block, feed_.blocks, block.threads, nullptr},
        page_(page),
        next_(feed_.first),
        finished_(feed_.begin) {}

  TUTTI_ANYWHERE Pause resume() {
    if (offset_ == 0) return fetch() ? Pause::fetched : wait();
    if (offset_ == page_.bytes) return end_page();
    const auto& command = *reinterpret_cast<const Command*>(reinterpret_cast<std::byte*>(&page_) + offset_);
    if (!perform(command)) return wait();
    offset_ += command.bytes;
    return Pause::moved;
  }

 private:
  // Each look at the verdict crosses the bus, and so would delay the next look at what is waited for.
  static constexpr unsigned kPollsPerVerdict = 32;

  static TUTTI_ANYWHERE const FeedJob& feed_of(const RunJob& job, unsigned block) {
    const FeedJob* feed = job.feeds;
    TUTTI_ROLLED
    while (block >= feed->first_block + feed->blocks) ++feed;
    return *feed;
  }

  TUTTI_ANYWHERE bool has_verdict(Verdict verdict) const {
    return load_acquire(&feed_.status->verdict) == static_cast<std::uint64_t>(verdict);
  }

  // A launch that follows one that has given up must not begin, since it would signal work that is not done.
  TUTTI_ANYWHERE bool fetch() {
    const auto is_ready = [&](unsigned thread) {
      return thread == 0 ? (page_.bytes = load_acquire(&next_->bytes)) != 0 : has_verdict(Verdict::go_on);
    };
    if (!block_.all_of(2, is_ready)) return false;
    block_.each_thread([&](unsigned thread) {
      TUTTI_ROLLED
      for (std::size_t word = 1 + thread; word * sizeof word < page_.bytes; word += block_.threads)
        store(load<std::uint64_t, 1>(reinterpret_cast<const std::byte*>(next_), word),
              reinterpret_cast<std::byte*>(&page_), word);
    });
    next_ = page_.next;
    offset_ = Page::kHeaderBytes;
    return true;
  }

  TUTTI_ANYWHERE Pause end_page() {
    offset_ = 0;
    report(++finished_);
    return next_ == nullptr || finished_ == feed_.end ? Pause::ended : Pause::moved;
  }

  TUTTI_ANYWHERE Pause wait() {
    if (++polls_ % kPollsPerVerdict != 0 ||
        block_.all_of(1, [&](unsigned) { return has_verdict(Verdict::go_on); }))
      return Pause::waiting;
    if (block_.all_of(1, [&](unsigned) { return has_verdict(Verdict::trap); })) return Pause::trapped;
    report(feed_.end);
    return Pause::ended;
  }

  TUTTI_ANYWHERE void report(std::uint64_t pages) const {
    block_.once([&] { store_release(&feed_.status->finished[block_.index], pages); });
  }

  // Returns whether it is done.
  TUTTI_ANYWHERE bool perform(const Command& command) {
    const void* const job = &command + 1;
    const auto* const words = static_cast<const WordValue*>(job);
    switch (command.kind) {
      case Command::Kind::copy:
        block_.each_thread([&](unsigned thread) {
          copy_share(*static_cast<const Span*>(job), block_.worker(thread), block_.workers());
        });
        return true;
      case Command::Kind::reduce:
        reduce(*static_cast<const ReduceJob*>(job), static_cast<tutti_type>(command.type), block_);
        return true;
      case Command::Kind::wait:
        return block_.all_of((command.bytes - sizeof command) / sizeof(WordValue), [&](unsigned index) {
          return load_acquire(words[index].word) >= words[index].value;
        });
      case Command::Kind::signal:
        if (block_.index == 0) block_.once([&] { store_release(words->word, words->value); });
        return true;
      default: return meet(words->value);
    }
  }

  // The words are never cleared. Each feed counts from a start of its own, and no block is two barriers
  // ahead.
  TUTTI_ANYWHERE bool meet(std::uint64_t barrier) {
    if (!has_arrived_) block_.once([&] { store_release(&feed_.arrivals[block_.index], barrier); });
    has_arrived_ = !block_.all_of(
        block_.blocks, [&](unsigned other) { return load_acquire(&feed_.arrivals[other]) - barrier <= 1; });
    return !has_arrived_;
  }

  const FeedJob& feed_;
  const Block block_;
  Page& page_;
  const Page* next_;
  std::uint64_t finished_;
  // In the page, or 0 between pages.
  std::uint32_t offset_ = 0;
  unsigned polls_ = 0;
  bool has_arrived_ = false;
};

}  // namespace tutti::core::cuda
