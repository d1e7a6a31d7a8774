// What a rank owes when it lets go of a communicator or exits: what it has sent must arrive, and no error may
// go unreported. Such an error also reaches `tutti run`, since a program that exits cannot be told.
#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "base/error.hpp"

namespace tutti::core {

struct Communicator;

// The last member of its communicator.
class Departure {
 public:
  explicit Departure(Communicator& comm);
  Departure(const Departure&) = delete;
  Departure& operator=(const Departure&) = delete;
  ~Departure();

  // For a handle that is destroyed. Enqueued calls may still share the communicator. Returns
  // the error that the program is to get.
  static std::optional<Error> release(std::shared_ptr<Communicator> comm);

 private:
  static void at_exit();

  // Tells the peers that this rank issues no more calls, and looks for one that they disagree about.
  void audit();
  std::optional<Error> unreported_error() const;
  std::optional<Error> report();

  Communicator& comm_;
  std::atomic<bool> has_issued_all_{false};
  std::atomic<bool> has_found_fault_{false};
  bool has_left_ = false;
};

}  // namespace tutti::core
