#include "runtime/batch.hpp"

namespace tutti::core {

void Batch::add(std::shared_ptr<void> owner, std::unique_ptr<Operation> operation) {
  crowded_ = operation->crowded() || (crowded_ && !entries_.empty());
  if (entries_.empty() || operation->policy() == WaitPolicy::awake) policy_ = operation->policy();
  entries_.push_back({std::move(owner), std::move(operation)});
}

template <class Visit>
void Batch::sweep(Visit visit) {
  for (Entry& entry : entries_) {
    try {
      if (!visit(*entry.operation)) continue;
    } catch (...) {
      if (!error_) error_ = current_error();
    }
    entry.operation.reset();
  }
  std::erase_if(entries_, [](const Entry& entry) { return !entry.operation; });
}

void Batch::enlist() noexcept {
  for (const Entry& entry : entries_) entry.operation->enlist();
}

Progress Batch::progress() {
  bool advanced = false;
  sweep([&](Operation& operation) {
    const Progress progress = operation.progress();
    advanced |= progress != Progress::blocked;
    return progress == Progress::done;
  });
  if (!entries_.empty()) return advanced ? Progress::advanced : Progress::blocked;
  if (error_) throw Error(*error_);
  return Progress::done;
}

Bell* Batch::bell() {
  Bell* const common = entries_.empty() ? nullptr : entries_.front().operation->bell();
  for (const Entry& entry : entries_)
    if (entry.operation->bell() != common) return nullptr;
  return common;
}

void Batch::watch(std::vector<pollfd>& watched) {
  for (const Entry& entry : entries_) entry.operation->watch(watched);
}

void Batch::abandon() {
  for (const Entry& entry : entries_) entry.operation->abandon();
}

void Batch::inspect(Seconds stalled) {
  sweep([&](Operation& operation) {
    operation.inspect(stalled);
    return false;
  });
}

}  // namespace tutti::core
