// Writes a line for each call of one rank, with the time that it spent waiting for each peer.
#pragma once

#include <memory>

#include "base/log.hpp"
#include "base/wait.hpp"
#include "shm/membership.hpp"

namespace tutti::core {

// Any thread may use it.
class Trace {
 public:
  // Null if the folder has no name.
  static std::unique_ptr<Trace> open(const std::string& folder, const Membership& membership,
                                     std::uint64_t world, Log log);

  Trace(Descriptor file, const Membership& membership, Log log)
      : file_(std::move(file)), membership_(membership), log_(log) {}

  void run(Operation& call);
  std::unique_ptr<Operation> wrap(std::unique_ptr<Operation> call);

 private:
  class Timed;

  // Nothing is buffered, so a rank that is killed loses only its last call.
  void write(const std::string& line);

  Descriptor file_;
  const Membership& membership_;
  Log log_;
  std::atomic<bool> is_broken_{false};
};

}  // namespace tutti::core
