// The operations of a large batch. Those that stand in line behind others are set aside, so a round costs
// what can move, not what is queued.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>

#include "base/error.hpp"
#include "base/wait.hpp"
#include "progress/look.hpp"

namespace tutti::core {

// Both keep the first error. An operation that fails is done.
Progress progress_of(Operation& operation, std::optional<Error>& error);
bool survives_inspection(Operation& operation, Seconds stalled, std::optional<Error>& error);

class Agenda {
 public:
  Agenda() { has_ever_looked.store(true, std::memory_order_relaxed); }

  // Leaves `operation` in place if it throws.
  void take(std::shared_ptr<Operation>& operation);
  std::size_t size() const { return due_.size() + aside_.size(); }

  // Returns whether any has moved.
  bool advance(std::optional<Error>& error);
  void inspect(Seconds stalled, std::optional<Error>& error);

  // Whatever ends the wait of another operation ends that of one of these too.
  template <class Visit>
  void visit_due(Visit visit) const {
    for (const auto& [place, entry] : due_) visit(*entry.operation);
  }
  void call_all() { due_.merge(aside_); }

 private:
  struct Entry {
    std::shared_ptr<Operation> operation;
    std::vector<Line> lines;
  };
  // By place, which is the order of the calls.
  using Entries = std::map<std::uint64_t, Entry>;

  void call(std::uint64_t place);
  void call_recalled();
  // Each returns the next that is due.
  Entries::iterator remove(Entries::iterator entry);
  Entries::iterator file(Entries::iterator entry);
  void leave_lines(Entries::iterator entry);
  std::optional<std::uint64_t> first_in(Line line) const;

  // It must outlive the operations.
  RecallList recalls_;
  std::vector<std::uint64_t> recalled_;
  Look look_;
  Entries due_;
  Entries aside_;
  std::set<std::pair<Line, std::uint64_t>> standing_;
  std::uint64_t next_place_ = 0;
  Clock::time_point next_full_inspection_;
};

}  // namespace tutti::core
