#include "cuda/command_writer.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/types.hpp"

namespace tutti::core::cuda {
namespace {

// Beyond this, a barrier costs less than the comparisons.
constexpr std::size_t kMostAccesses = 256;

}  // namespace

void CommandWriter::copy(const Span& span) {
  if (span.bytes == 0 || span.to == span.from) return;
  note(span.to, span.bytes, true);
  note(span.from, span.bytes, false);
  order_accesses();
  add(Command::Kind::copy, &span, sizeof span);
}

void CommandWriter::reduce(const ReduceJob& job, tutti_type type) {
  const auto bytes = [&](bool is_partial) {
    return job.count * element_size(type) * (is_partial ? widening_of(type, job.op) : 1);
  };
  for (const std::byte* const out : {job.out, job.second_out}) note(out, bytes(!job.finishes), true);
  for (int source = 0; source < job.source_count; ++source)
    note(job.sources[source].data, bytes((job.partial_sources >> source & 1) != 0), false);
  order_accesses();
  add(Command::Kind::reduce, &job, offsetof(ReduceJob, sources) + job.source_count * sizeof(Source), type);
}

// The threads of a block look at the words of one command all at once.
void CommandWriter::wait(WordValue goal) {
  // The block that lets the others pass has waited for all of them at the signal.
  accesses_.erase(accesses_.begin(),
                  accesses_.begin() + static_cast<std::ptrdiff_t>(std::exchange(signalled_, 0)));
  if (open_wait_ != nullptr && pages_.back().extent + sizeof goal <= kPageBytes) {
    open_wait_->bytes += sizeof goal;
    return append(&goal, sizeof goal);
  }
  add(Command::Kind::wait, &goal, sizeof goal);
}

void CommandWriter::signal(WordValue value) {
  signalled_ = accesses_.size();
  add(Command::Kind::signal, &value, sizeof value);
}

void CommandWriter::end_page() {
  if (!has_open_page_) open_page();
  has_open_page_ = false;
  open_wait_ = nullptr;
}

void CommandWriter::pop_front() {
  if (pages_.size() == 1 && has_open_page_) end_page();
  pages_.pop_front();
}

void CommandWriter::open_page() {
  pages_.emplace_back().extent = Page::kHeaderBytes;
  has_open_page_ = true;
}

void CommandWriter::append(const void* bytes, std::size_t count) {
  Page& page = pages_.back();
  std::memcpy(&page.commands[page.extent - Page::kHeaderBytes], bytes, count);
  page.extent += count;
}

void CommandWriter::add(Command::Kind kind, const void* job, std::size_t bytes, tutti_type type) {
  const Command command{kind, static_cast<std::uint16_t>(type),
                        static_cast<std::uint32_t>(sizeof command + bytes)};
  if (!has_open_page_ || pages_.back().extent + command.bytes > kPageBytes) open_page();
  Page& page = pages_.back();
  open_wait_ = kind == Command::Kind::wait
                   ? reinterpret_cast<Command*>(&page.commands[page.extent - Page::kHeaderBytes])
                   : nullptr;
  append(&command, sizeof command);
  if (bytes != 0) append(job, bytes);
}

void CommandWriter::note(const void* memory, std::size_t bytes, bool writes) {
  const auto begin = reinterpret_cast<std::uintptr_t>(memory);
  if (blocks_ > 1 && memory != nullptr) fresh_.push_back({begin, begin + bytes, writes});
}

void CommandWriter::order_accesses() {
  const auto clashes = [this](const Access& later) {
    return std::ranges::any_of(accesses_, [&](const Access& earlier) {
      return (earlier.writes || later.writes) && earlier.begin < later.end && later.begin < earlier.end;
    });
  };
  if (accesses_.size() > kMostAccesses || std::ranges::any_of(fresh_, clashes)) barrier();
  accesses_.insert(accesses_.end(), fresh_.begin(), fresh_.end());
  fresh_.clear();
}

void CommandWriter::barrier() {
  accesses_.clear();
  signalled_ = 0;
  add(Command::Kind::barrier, nullptr, 0);
}

}  // namespace tutti::core::cuda
