#pragma once

#include <bit>
#include <memory>
#include <optional>
#include <vector>

#include "base/error.hpp"
#include "base/wait.hpp"

namespace tutti::core {

// Operations that advance together, so that none can block another. If some fail, the others still
// finish, and the first error is the batch's.
class Batch final : public Operation {
 public:
  // `owner` keeps alive what the operation refers to.
  void add(std::shared_ptr<void> owner, std::unique_ptr<Operation> operation);
  // After this, one add() cannot fail.
  void make_room() { entries_.reserve(std::bit_ceil(entries_.size() + 1)); }
  std::size_t size() const { return entries_.size(); }
  void truncate(std::size_t count) { entries_.resize(count); }

  void enlist() noexcept override;
  Progress progress() override;
  Bell* bell() override;
  void watch(std::vector<pollfd>& watched) override;
  WaitPolicy policy() const override { return policy_; }
  bool crowded() const override { return crowded_; }
  void inspect(Seconds stalled) override;
  void abandon() override;

 private:
  struct Entry {
    std::shared_ptr<void> owner;
    std::unique_ptr<Operation> operation;
  };

  // Drops the operations for which `visit` returns true or throws.
  template <class Visit>
  void sweep(Visit visit);

  std::vector<Entry> entries_;
  std::optional<Error> error_;
  bool crowded_ = false;
  WaitPolicy policy_ = WaitPolicy::automatic;
};

}  // namespace tutti::core
