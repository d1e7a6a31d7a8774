#include "watchdog/wait_table.hpp"

#include <set>

#include "base/text.hpp"

namespace tutti::core {
namespace {

// Guarded by process_mutex().
std::set<Noticeboard*>& noticeboards() { return immortal<std::set<Noticeboard*>>(); }

}  // namespace

Noticeboard::Noticeboard(const Membership& membership, std::uint64_t world)
    : membership_(membership), world_(world) {
  const std::lock_guard lock(process_mutex());
  noticeboards().insert(this);
}

Noticeboard::~Noticeboard() {
  const std::lock_guard lock(process_mutex());
  noticeboards().erase(this);
}

// Where ranks are threads, nothing says which ranks of unrelated communicators are one.
std::optional<int> Noticeboard::find(const Noticeboard& other, int rank) const {
  const auto only_match = [&](const Roster& roster) -> std::optional<int> {
    std::optional<int> match;
    for (int candidate = 0; candidate < roster.ranks(); ++candidate) {
      if (world_ == other.world_ ? roster.world_rank(candidate) != other.membership_.world_rank(rank)
                                 : roster.card(candidate).process != other.membership_.card(rank).process)
        continue;
      if (match) return std::nullopt;
      match = candidate;
    }
    return match;
  };
  const std::optional<int> match = only_match(membership_);
  return match && only_match(other.membership_) ? match : std::nullopt;
}

template <class Visit>
void Noticeboard::for_each_of_this_rank(Visit visit) {
  const std::lock_guard lock(process_mutex());
  for (Noticeboard* board : noticeboards())
    if (!board->membership_.inherited() &&
        board->find(*this, membership_.rank()) == board->membership_.rank())
      visit(*board);
}

void Noticeboard::pin(WaitNote note, Weight weight) {
  Board& board = membership_.segment().board(membership_.rank());
  const std::uint64_t id = note.hops.front().id;
  if (id != 0 && id != holder_ && weight <= weight_ && !board.note.has_lapsed(note)) return;
  holder_ = id;
  weight_ = weight;
  note.calls = board.calls.load(std::memory_order_acquire);
  board.note.post(note);
}

void Noticeboard::post(const WaitNote& here, const WaitNote& elsewhere, Weight weight) {
  for_each_of_this_rank([&](Noticeboard& board) { board.pin(&board == this ? here : elsewhere, weight); });
}

void Noticeboard::withdraw(std::uint64_t id) {
  for_each_of_this_rank([&](Noticeboard& board) {
    if (board.holder_ == id) board.pin_failure();
  });
}

// Or else an empty note.
void Noticeboard::pin_failure() {
  WaitNote note;
  if (!failure_.empty() && Clock::now() - failed_at_ < kLifeOfAFailure) {
    note.kind = WaitNote::Kind::failed;
    set_text(note.ending, failure_);
  }
  pin(note, Weight::failure);
}

void Noticeboard::note_failure(const Error& error) {
  // What follows on the heels of a failure is its result.
  if (failure_.empty() || Clock::now() - failed_at_ >= kLifeOfAFailure)
    failure_ = first_cause_in(error.what());
  failed_at_ = Clock::now();
  pin_failure();
}

void Noticeboard::post_failure(const Error& error) {
  for_each_of_this_rank([&](Noticeboard& board) {
    if (&board == this) return;
    board.note_failure(error);
    for (int rank = 0; rank < membership_.ranks(); ++rank)
      if (const auto same = membership_.is_blamed(rank) ? board.find(*this, rank) : std::nullopt)
        board.membership_.blame_while_absent(*same);
  });
}

void Noticeboard::post_setback(const Error& error) {
  post_failure(error);
  const std::lock_guard lock(process_mutex());
  note_failure(error);
}

bool Noticeboard::has_recent_failure() const {
  const std::lock_guard lock(process_mutex());
  return !failure_.empty() && Clock::now() - failed_at_ < kLifeOfAFailure;
}

void Noticeboard::close() {
  const std::lock_guard lock(process_mutex());
  if (holder_ != 0) pin_failure();
}

}  // namespace tutti::core
