#include "progress/batch.hpp"

#include <algorithm>

namespace tutti::core {
namespace {

constexpr std::size_t kFewOperations = 32;
// They cost as much as putting the operations on an agenda, and are often all that it takes.
constexpr int kMostLongSweeps = 4;

}  // namespace

void Batch::add(std::shared_ptr<void> owner, std::shared_ptr<Operation> operation) {
  if (owner && owner != latest_owner_) {
    if (latest_owner_) earlier_owners_.push_back(latest_owner_);
    latest_owner_ = std::move(owner);
  }
  crowded_ = operation->crowded() || (crowded_ && !empty());
  if (empty() || operation->policy() == WaitPolicy::awake) policy_ = operation->policy();
  operations_.push_back(std::move(operation));
}

void Batch::enlist() noexcept {
  for (const auto& operation : operations_) operation->enlist();
}

bool Batch::sweep() {
  Look* const look = find_look();
  bool has_moved = false;
  for (std::shared_ptr<Operation>& operation : operations_) {
    const std::size_t lines = look != nullptr ? look->lines.size() : 0;
    const Progress progress = progress_of(*operation, error_);
    has_moved |= progress != Progress::blocked;
    if (progress == Progress::done)
      operation.reset();
    else if (look != nullptr && look->lines.size() == lines)
      look->is_restless = true;
  }
  std::erase(operations_, nullptr);
  long_sweeps_ = operations_.size() > kFewOperations ? long_sweeps_ + 1 : 0;
  return has_moved;
}

void Batch::fill_agenda() {
  try {
    if (!agenda_) agenda_ = std::make_unique<Agenda>();
    for (std::shared_ptr<Operation>& operation : operations_) agenda_->take(operation);
  } catch (const std::bad_alloc&) {
    // The rest are swept.
    long_sweeps_ = 0;
  }
  std::erase(operations_, nullptr);
}

Progress Batch::progress() {
  bool has_moved = false;
  if (long_sweeps_ >= kMostLongSweeps || on_agenda_ != 0) [[unlikely]] {
    fill_agenda();
    has_moved = agenda_ && agenda_->advance(error_);
    on_agenda_ = agenda_ ? agenda_->size() : 0;
  }
  has_moved |= sweep();
  if (!empty()) return has_moved ? Progress::advanced : Progress::blocked;
  if (error_) throw Error(*error_);
  return Progress::done;
}

bool Batch::is_short() const {
  return std::ranges::all_of(operations_, [](const auto& operation) { return operation->is_short(); });
}

template <class Visit>
void Batch::visit_due(Visit visit) const {
  if (agenda_) agenda_->visit_due(visit);
  for (const auto& operation : operations_) visit(*operation);
}

Futex* Batch::futex() {
  std::optional<Futex*> common;
  visit_due([&](Operation& operation) {
    Futex* const own = operation.futex();
    common = common.value_or(own) == own ? own : nullptr;
  });
  return common.value_or(nullptr);
}

void Batch::watch(std::vector<pollfd>& watched) {
  visit_due([&](Operation& operation) { operation.watch(watched); });
}

void Batch::abandon() {
  if (agenda_) agenda_->call_all();
  visit_due([](Operation& operation) { operation.abandon(); });
}

void Batch::inspect(Seconds stalled) {
  if (on_agenda_ != 0) {
    agenda_->inspect(stalled, error_);
    on_agenda_ = agenda_->size();
  }
  for (std::shared_ptr<Operation>& operation : operations_)
    if (!survives_inspection(*operation, stalled, error_)) operation.reset();
  std::erase(operations_, nullptr);
}

}  // namespace tutti::core
