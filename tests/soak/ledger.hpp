// The folder through which the judge and a job of any language speak. The judge raises flags there, which are
// files. The job writes lines of "RANK EVENT TEXT" to a named pipe:
//
//   started PID
//   joined          all its communicators stand
//   away            it obeys the flag of that name
//   wrong WHAT      a result differs from the reference
//   error MESSAGE
//   shrunk RANKS    who is left, by the old numbers
//   checked COUNT   how many results it has compared
//
// The launcher speaks as rank -1. It reports "started", "ended STATUS" for each rank, and at last "ended" for
// itself, once it has no child left.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace tutti::test {

inline constexpr int kLauncher = -1;

class Ledger {
 public:
  struct Entry {
    int rank;
    std::string event;
    std::string text;
  };

  Ledger();
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;
  ~Ledger();

  const std::string& folder() const { return folder_; }
  void raise(const std::string& flag) const;
  void lower(const std::string& flag) const;

  // Reads entries until the condition holds. Returns whether it has come true in time.
  bool wait_until(const std::function<bool()>& condition, std::chrono::duration<double> longest);
  const std::vector<Entry>& entries() const { return entries_; }
  std::optional<std::string> find(int rank, const std::string& event) const;

 private:
  void read_entries();

  std::string folder_;
  int pipe_;
  std::string unread_;
  std::vector<Entry> entries_;
};

}  // namespace tutti::test
