#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/error.hpp"
#include "base/wait.hpp"
#include "progress/agenda.hpp"

namespace tutti::core {

// Operations that advance together, so that none can block another. If some fail, the others still
// finish, and the first error is the batch's.
class Batch final : public Operation {
 public:
  // `owner` keeps alive what the operation refers to. It lasts as long as the batch, since whoever drives
  // that may still hold the futex of an operation that has ended.
  void add(std::shared_ptr<void> owner, std::shared_ptr<Operation> operation);
  // After this, one add() without an owner cannot fail.
  void make_room() {
    if (operations_.size() == operations_.capacity()) operations_.reserve(2 * operations_.size() + 1);
  }
  std::size_t size() const { return operations_.size() + on_agenda_; }
  bool empty() const { return operations_.empty() && on_agenda_ == 0; }
  // Only before it is enlisted.
  void truncate(std::size_t count) { operations_.resize(count); }

  void enlist() noexcept override;
  Progress progress() override;
  bool is_short() const override;
  Futex* futex() override;
  void watch(std::vector<pollfd>& watched) override;
  WaitPolicy policy() const override { return policy_; }
  bool crowded() const override { return crowded_; }
  bool holds_up_others() override {
    return size() != 1 || operations_.empty() || operations_.front()->holds_up_others();
  }
  void inspect(Seconds stalled) override;
  void abandon() override;

 private:
  // Returns whether any has moved.
  bool sweep();
  void fill_agenda();
  // All that may go on next.
  template <class Visit>
  void visit_due(Visit visit) const;

  // Most batches have one owner, which then costs no allocation.
  std::shared_ptr<void> latest_owner_;
  std::vector<std::shared_ptr<void>> earlier_owners_;
  // Where there are many that last, they move on to the agenda.
  std::vector<std::shared_ptr<Operation>> operations_;
  std::unique_ptr<Agenda> agenda_;
  // Its size, which every call on a stream asks for.
  std::size_t on_agenda_ = 0;
  int long_sweeps_ = 0;
  std::optional<Error> error_;
  bool crowded_ = false;
  WaitPolicy policy_ = WaitPolicy::automatic;
};

}  // namespace tutti::core
