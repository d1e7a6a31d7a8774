#include "progress/agenda.hpp"

#include <algorithm>
#include <utility>

namespace tutti::core {
namespace {

// However many are set aside, inspecting them takes no more than one part in so many of the time.
constexpr int kTimePerInspection = 16;

}  // namespace

Progress progress_of(Operation& operation, std::optional<Error>& error) try {
  return operation.progress();
} catch (...) {
  if (!error) error = current_error();
  return Progress::done;
}

bool survives_inspection(Operation& operation, Seconds stalled, std::optional<Error>& error) try {
  operation.inspect(stalled);
  return true;
} catch (...) {
  if (!error) error = current_error();
  return false;
}

void Agenda::take(std::shared_ptr<Operation>& operation) {
  if (size() == 0) next_full_inspection_ = Clock::now() + std::chrono::ceil<Clock::duration>(kLongestNap);
  due_.try_emplace(due_.end(), next_place_++)->second.operation.swap(operation);
}

void Agenda::call(std::uint64_t place) { due_.insert(aside_.extract(place)); }

void Agenda::call_recalled() {
  if (recalls_.is_empty()) return;
  if (!recalls_.move_to(recalled_)) call_all();
  for (const std::uint64_t place : recalled_) call(place);
}

std::optional<std::uint64_t> Agenda::first_in(Line line) const {
  const auto first = standing_.lower_bound({line, 0});
  return first != standing_.end() && first->first == line ? std::optional(first->second) : std::nullopt;
}

void Agenda::leave_lines(Entries::iterator entry) {
  for (const Line line : entry->second.lines) {
    standing_.erase({line, entry->first});
    if (const auto first = first_in(line)) call(*first);
  }
  entry->second.lines.clear();
}

Agenda::Entries::iterator Agenda::remove(Entries::iterator entry) {
  leave_lines(entry);
  return due_.erase(entry);
}

Agenda::Entries::iterator Agenda::file(Entries::iterator entry) {
  std::vector<Line>& lines = entry->second.lines;
  if (lines != look_.lines) {
    leave_lines(entry);
    try {
      lines = look_.lines;
      for (const Line line : lines) standing_.emplace(line, entry->first);
    } catch (const std::bad_alloc&) {
      // It is right, if slow, to keep asking.
      leave_lines(entry);
    }
  }
  const auto next = std::next(entry);
  const auto leads = [&](Line line) { return first_in(line) == entry->first; };
  if (!look_.is_restless && !lines.empty() && std::ranges::none_of(lines, leads))
    aside_.insert(due_.extract(entry));
  return next;
}

bool Agenda::advance(std::optional<Error>& error) {
  struct Nesting {
    ~Nesting() { present_look = outer; }
    Look* const outer;
  } const nesting{std::exchange(present_look, &look_)};
  if (nesting.outer != nullptr) recalls_.pass_on_to(nesting.outer->recall);

  call_recalled();
  bool has_moved = false;
  // The next in a line comes later, and so has its turn in the same round.
  for (auto entry = due_.begin(); entry != due_.end();) {
    look_.recall = {&recalls_, entry->first};
    look_.lines.clear();
    look_.is_restless = false;
    const Progress progress = progress_of(*entry->second.operation, error);
    has_moved |= progress != Progress::blocked;
    if (progress == Progress::done) {
      entry = remove(entry);
      continue;
    }
    const std::uint64_t place = entry->first;
    entry = file(entry);
    if (nesting.outer == nullptr || !due_.contains(place)) continue;
    nesting.outer->is_restless |= look_.is_restless || look_.lines.empty();
    for (const Line line : look_.lines) nesting.outer->stand_in(line);
  }
  if (recalls_.is_empty()) return has_moved;
  if (nesting.outer != nullptr) nesting.outer->is_restless = true;
  return true;
}

void Agenda::inspect(Seconds stalled, std::optional<Error>& error) {
  const auto start = Clock::now();
  const bool is_full = start >= next_full_inspection_;
  // They stay due for one round, since an inspection may end a wait.
  if (is_full) call_all();
  for (auto entry = due_.begin(); entry != due_.end();)
    entry = survives_inspection(*entry->second.operation, stalled, error) ? std::next(entry) : remove(entry);
  if (is_full)
    next_full_inspection_ = start + std::max(std::chrono::ceil<Clock::duration>(kLongestNap),
                                             kTimePerInspection * (Clock::now() - start));
}

}  // namespace tutti::core
