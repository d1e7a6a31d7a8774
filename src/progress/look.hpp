// What an operation that cannot go on tells a large batch, so that the batch need not keep asking it.
#pragma once

#include <atomic>
#include <compare>
#include <cstdint>
#include <mutex>
#include <vector>

namespace tutti::core {

// Of the operations that stand in one line, only the earliest needs looking at. The others cannot go on
// before it has left the line, or else they are recalled.
struct Line {
  auto operator<=>(const Line&) const = default;

  const void* owner;
  std::int64_t number = 0;
};

class RecallList;

// Asks for another look at one operation. Any thread may use it while the operation lives.
struct Recall {
  void operator()() const noexcept;

  RecallList* list = nullptr;
  std::uint64_t place = 0;
};

class RecallList {
 public:
  void add(std::uint64_t place) noexcept;
  bool is_empty() const { return !has_any_.load(std::memory_order_relaxed); }
  // Returns false if there was no memory to note them all.
  bool move_to(std::vector<std::uint64_t>& places);
  // For a batch within a batch.
  void pass_on_to(Recall outer);

 private:
  std::mutex mutex_;
  std::vector<std::uint64_t> places_;
  Recall outer_;
  bool is_complete_ = true;
  std::atomic<bool> has_any_{false};
};

// One call of progress().
struct Look {
  // The operation can do nothing else meanwhile.
  void stand_in(Line line) noexcept;

  Recall recall;
  std::vector<Line> lines;
  // Some part of the operation stands in no line.
  bool is_restless = false;
};

// Null unless a large batch is asking. As a thread's variable, it passes through whatever wraps a call.
inline constinit thread_local Look* present_look = nullptr;
// A shared library reads a thread's variable through a function, which most programs can be spared.
inline constinit std::atomic<bool> has_ever_looked = false;

inline Look* find_look() { return has_ever_looked.load(std::memory_order_relaxed) ? present_look : nullptr; }

// For the present look, if there is one.
void stand_in(Line line) noexcept;
// The operation has more to wait for than the lines that its parts stand in.
inline void keep_looking() {
  if (Look* const look = find_look()) look->is_restless = true;
}

}  // namespace tutti::core
