// The body of the kernel `run`. Each block runs all commands of its feed on its share of the data.
//
// Only the first block, the leader, touches the host's words and pages. A GPU serves the reads of one line of
// host memory one after another, at more than a microsecond each.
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
        source_(feed_.first),
        finished_(feed_.begin) {}

  TUTTI_ANYWHERE Pause resume() {
    if (is_giving_up_) return give_up();
    const Pause pause = advance();
    polls_ = pause == Pause::waiting ? polls_ + 1 : 0;
    return polls_ % kPollsPerVerdict == kPollsPerVerdict - 1 ? obey_verdict() : pause;
  }

 private:
  // Each look at the verdict crosses the bus, and so would delay the next look at what is waited for.
  static constexpr unsigned kPollsPerVerdict = 32;
  // No block gets beyond the page that another is in.
  static constexpr std::uint64_t kMostLead = kPageBytes;
  static constexpr std::uint32_t kLastStep = kStepsPerLaunch - 1;

  static TUTTI_ANYWHERE const FeedJob& feed_of(const RunJob& job, unsigned block) {
    const FeedJob* feed = job.feeds;
    TUTTI_ROLLED
    while (block >= feed->first_block + feed->blocks) ++feed;
    return *feed;
  }

  TUTTI_ANYWHERE bool is_leader() const { return block_.index == 0; }

  TUTTI_ANYWHERE Pause advance() {
    if (offset_ < Page::bytes_in(extent_)) {
      const auto& command = *reinterpret_cast<const Command*>(reinterpret_cast<std::byte*>(&page_) + offset_);
      if (!perform(command)) return Pause::waiting;
      offset_ += command.bytes;
      return Pause::moved;
    }
    if (Page::is_whole(extent_)) return end_page();
    return (is_leader() ? fetch_from_host() : fetch_from_leader()) ? Pause::fetched : Pause::waiting;
  }

  // A launch that follows one that has given up must not begin, since it would signal work that is not done.
  // Both loads are one instruction, so that they cross the bus together.
  TUTTI_ANYWHERE bool fetch_from_host() {
    const auto is_ready = [&](unsigned thread) {
      const std::uint64_t word = load_acquire(thread == 0 ? &source_->extent : &feed_.status->verdict);
      return thread == 0 ? (page_.extent = word) != extent_
                         : word == static_cast<std::uint64_t>(Verdict::go_on);
    };
    if (!block_.all_of(2, is_ready)) return false;
    const bool is_new = extent_ == 0;
    copy_page(*source_, block_.blocks > 1 ? &feed_.link->page : nullptr);
    if (block_.blocks > 1) block_.once([&] { store_release<Scope::gpu>(&feed_.link->page.extent, extent_); });
    if (is_new) let_others_pass();
    return true;
  }

  TUTTI_ANYWHERE bool fetch_from_leader() {
    const Page& copy = feed_.link->page;
    if (extent_ == 0 && !follow_leader()) return false;
    if (!block_.all_of(
            1, [&](unsigned) { return (page_.extent = load_acquire<Scope::gpu>(&copy.extent)) != extent_; }))
      return false;
    copy_page(copy, nullptr);
    return true;
  }

  TUTTI_ANYWHERE void copy_page(const Page& from, Page* also_to) {
    extent_ = static_cast<std::uint32_t>(page_.extent);
    const unsigned first = (Page::is_whole(extent_) ? offsetof(Page, next) : Page::kHeaderBytes) / 8;
    block_.each_thread([&](unsigned thread) {
      TUTTI_ROLLED
      for (unsigned word = first + thread; word < Page::bytes_in(extent_) / 8; word += block_.threads) {
        const auto value = load<std::uint64_t, 1>(reinterpret_cast<const std::byte*>(&from), word);
        store(value, reinterpret_cast<std::byte*>(&page_), word);
        if (also_to != nullptr) store(value, reinterpret_cast<std::byte*>(also_to), word);
      }
    });
  }

  TUTTI_ANYWHERE Pause end_page() {
    const bool is_last = page_.next == nullptr || finished_ + 1 == feed_.end;
    if (is_last) step_ = kLastStep;
    if (!gather()) return Pause::waiting;
    source_ = page_.next;
    extent_ = 0;
    offset_ = Page::kHeaderBytes;
    tell(&feed_.status->finished, ++finished_);
    return is_last ? Pause::ended : Pause::moved;
  }

  // The other blocks learn it from the leader, which arrives at the last step only to give up.
  TUTTI_ANYWHERE Pause obey_verdict() {
    const auto holds = [&](const std::uint64_t* word, auto value) {
      return block_.all_of(1,
                           [&](unsigned) { return load_acquire(word) == static_cast<std::uint64_t>(value); });
    };
    if (is_leader() ? holds(&feed_.status->verdict, Verdict::go_on)
                    : !holds(feed_.link->arrivals, feed_.first_step + kLastStep))
      return Pause::waiting;
    if (is_leader() && holds(&feed_.status->verdict, Verdict::trap)) return Pause::trapped;
    is_giving_up_ = true;
    step_ = kLastStep;
    if (is_leader()) arrive();
    return Pause::moved;
  }

  TUTTI_ANYWHERE Pause give_up() {
    if (!gather()) return Pause::waiting;
    tell(&feed_.status->finished, feed_.end);
    return Pause::ended;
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
        has_moved_data_ = true;
        return true;
      case Command::Kind::reduce:
        reduce(*static_cast<const ReduceJob*>(job), static_cast<tutti_type>(command.type), block_);
        has_moved_data_ = true;
        return true;
      case Command::Kind::wait: return await(words, (command.bytes - sizeof command) / sizeof(WordValue));
      case Command::Kind::signal:
        if (has_moved_data_ && !gather()) return false;
        tell(words->word, words->value);
        return true;
      default: return meet();
    }
  }

  TUTTI_ANYWHERE bool await(const WordValue* goals, std::size_t count) {
    if (!is_leader()) return follow_leader();
    if (!block_.all_of(count,
                       [&](unsigned index) { return load_acquire(goals[index].word) >= goals[index].value; }))
      return false;
    let_others_pass();
    return true;
  }

  TUTTI_ANYWHERE void tell(std::uint64_t* word, std::uint64_t value) {
    if (is_leader()) block_.once([&] { store_release(word, value); });
    has_moved_data_ = false;
  }

  // meet, gather, follow_leader and let_others_pass each take a step, or return false to be called again.

  // All blocks wait for all.
  TUTTI_ANYWHERE bool meet() {
    if (!has_arrived_) arrive();
    has_arrived_ = !pass(block_.blocks);
    return !has_arrived_;
  }

  // The leader waits for the others.
  TUTTI_ANYWHERE bool gather() {
    if (is_leader()) return pass(block_.blocks);
    arrive();
    ++step_;
    return true;
  }

  TUTTI_ANYWHERE bool follow_leader() { return pass(1); }

  TUTTI_ANYWHERE void let_others_pass() {
    arrive();
    ++step_;
  }

  TUTTI_ANYWHERE void arrive() const {
    if (block_.blocks > 1)
      block_.once(
          [&] { store_release<Scope::gpu>(&feed_.link->arrivals[block_.index], feed_.first_step + step_); });
  }

  // Once the first so many blocks have come to this step. The words are never cleared, and what earlier
  // launches have left there is far behind.
  TUTTI_ANYWHERE bool pass(unsigned blocks) {
    const auto has_come = [&](unsigned other) {
      if (other == block_.index) return true;
      const std::uint64_t step = load_acquire<Scope::gpu>(&feed_.link->arrivals[other]) - feed_.first_step;
      // A follower that has ended has passed every step. The leader says the same only to give up.
      return step - step_ < kMostLead || (other != 0 && step == kLastStep);
    };
    if (!block_.all_of(blocks, has_come)) return false;
    ++step_;
    return true;
  }

  const FeedJob& feed_;
  const Block block_;
  Page& page_;
  const Page* source_;
  std::uint64_t finished_;
  std::uint32_t step_ = 0;
  // Of the page, as far as it is fetched.
  std::uint32_t extent_ = 0;
  std::uint32_t offset_ = Page::kHeaderBytes;
  unsigned polls_ = 0;
  bool has_arrived_ = false;
  // Since the leader has last told the host anything.
  bool has_moved_data_ = false;
  bool is_giving_up_ = false;
};

}  // namespace tutti::core::cuda
