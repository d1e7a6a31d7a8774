#include "watchdog/wait_table.hpp"

#include <set>

#include "base/text.hpp"

namespace tutti::core {
namespace {

// Guarded by process_mutex().
std::set<WaitTable*>& wait_tables() { return immortal<std::set<WaitTable*>>(); }

}  // namespace

WaitTable::WaitTable(const Membership& membership, std::uint64_t world)
    : membership_(membership), world_(world) {
  const std::lock_guard lock(process_mutex());
  wait_tables().insert(this);
}

WaitTable::~WaitTable() {
  const std::lock_guard lock(process_mutex());
  wait_tables().erase(this);
}

// Where ranks are threads, nothing says which ranks of unrelated communicators are one.
std::optional<int> WaitTable::find(const WaitTable& other, int rank) const {
  const auto only_match = [&](const Roster& roster) -> std::optional<int> {
    std::optional<int> match;
    for (int candidate = 0; candidate < roster.ranks(); ++candidate) {
      if (world_ == other.world_
              ? roster.world_rank(candidate) != other.membership_.world_rank(rank)
              : roster.peer_info(candidate).process != other.membership_.peer_info(rank).process)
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
void WaitTable::for_each_of_this_rank(Visit visit) {
  const std::lock_guard lock(process_mutex());
  for (WaitTable* table : wait_tables())
    if (!table->membership_.inherited() &&
        table->find(*this, membership_.rank()) == table->membership_.rank())
      visit(*table);
}

void WaitTable::write(WaitRecord wait_record, Weight weight) {
  RankState& rank_state = membership_.segment().rank_state(membership_.rank());
  WaitRecordSlot& slot = membership_.segment().wait_record(membership_.rank());
  const std::uint64_t id = wait_record.hops.front().id;
  if (id != 0 && id != holder_ && weight <= weight_ && !slot.has_lapsed(wait_record)) return;
  holder_ = id;
  weight_ = weight;
  wait_record.calls = rank_state.calls.load(std::memory_order_acquire);
  slot.post(wait_record);
}

void WaitTable::post(const WaitRecord& here, const WaitRecord& elsewhere, Weight weight) {
  for_each_of_this_rank([&](WaitTable& table) { table.write(&table == this ? here : elsewhere, weight); });
}

void WaitTable::withdraw(std::uint64_t id) {
  for_each_of_this_rank([&](WaitTable& table) {
    if (table.holder_ == id) table.write_failure();
  });
}

// Or else an empty wait record.
void WaitTable::write_failure() {
  WaitRecord wait_record;
  if (!failure_.empty() && Clock::now() - failed_at_ < kLifeOfAFailure) {
    wait_record.kind = WaitRecord::Kind::failed;
    set_text(wait_record.ending, failure_);
  }
  write(wait_record, Weight::failure);
}

void WaitTable::note_failure(const Error& error) {
  // What follows on the heels of a failure is its result.
  if (failure_.empty() || Clock::now() - failed_at_ >= kLifeOfAFailure)
    failure_ = first_cause_in(error.what());
  failed_at_ = Clock::now();
  write_failure();
}

void WaitTable::post_failure(const Error& error) {
  for_each_of_this_rank([&](WaitTable& table) {
    if (&table == this) return;
    table.note_failure(error);
    for (int rank = 0; rank < membership_.ranks(); ++rank)
      if (const auto same = membership_.is_blamed(rank) ? table.find(*this, rank) : std::nullopt)
        table.membership_.blame_while_absent(*same);
  });
}

void WaitTable::post_local_error(const Error& error) {
  post_failure(error);
  const std::lock_guard lock(process_mutex());
  note_failure(error);
}

bool WaitTable::has_recent_failure() const {
  const std::lock_guard lock(process_mutex());
  return !failure_.empty() && Clock::now() - failed_at_ < kLifeOfAFailure;
}

void WaitTable::close() {
  const std::lock_guard lock(process_mutex());
  if (holder_ != 0) write_failure();
}

}  // namespace tutti::core
