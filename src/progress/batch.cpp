#include "progress/batch.hpp"

#include <algorithm>

namespace tutti::core {

void Batch::add(std::shared_ptr<void> owner, std::shared_ptr<Operation> operation) {
  if (owner && owner != latest_owner_) {
    if (latest_owner_) earlier_owners_.push_back(latest_owner_);
    latest_owner_ = std::move(owner);
  }
  crowded_ = operation->crowded() || (crowded_ && !operations_.empty());
  if (operations_.empty() || operation->policy() == WaitPolicy::awake) policy_ = operation->policy();
  operations_.push_back(std::move(operation));
}

template <class Visit>
void Batch::sweep(Visit visit) {
  for (std::shared_ptr<Operation>& operation : operations_) {
    try {
      if (!visit(*operation)) continue;
    } catch (...) {
      if (!error_) error_ = current_error();
    }
    operation.reset();
  }
  std::erase(operations_, nullptr);
}

void Batch::enlist() noexcept {
  for (const auto& operation : operations_) operation->enlist();
}

Progress Batch::progress() {
  bool advanced = false;
  sweep([&](Operation& operation) {
    const Progress progress = operation.progress();
    advanced |= progress != Progress::blocked;
    return progress == Progress::done;
  });
  if (!operations_.empty()) return advanced ? Progress::advanced : Progress::blocked;
  if (error_) throw Error(*error_);
  return Progress::done;
}

bool Batch::is_short() const {
  return std::ranges::all_of(operations_, [](const auto& operation) { return operation->is_short(); });
}

Futex* Batch::futex() {
  Futex* const common = operations_.empty() ? nullptr : operations_.front()->futex();
  for (const auto& operation : operations_)
    if (operation->futex() != common) return nullptr;
  return common;
}

void Batch::watch(std::vector<pollfd>& watched) {
  for (const auto& operation : operations_) operation->watch(watched);
}

void Batch::abandon() {
  for (const auto& operation : operations_) operation->abandon();
}

void Batch::inspect(Seconds stalled) {
  sweep([&](Operation& operation) {
    operation.inspect(stalled);
    return false;
  });
}

}  // namespace tutti::core
