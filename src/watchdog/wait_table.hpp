// Posts a rank's wait records on all its communicators, since a wait on one may hold up the ranks of another.
#pragma once

#include "shm/membership.hpp"

namespace tutti::core {

// Any thread may use it.
class WaitTable {
 public:
  // A rank may have several waits but has one wait record. The first keeps it, unless a later one weighs
  // more.
  enum class Weight : std::uint8_t { failure, background, single_peer, collective };

  // `world` is that of the CallContext.
  WaitTable(const Membership& membership, std::uint64_t world);
  WaitTable(const WaitTable&) = delete;
  WaitTable& operator=(const WaitTable&) = delete;
  ~WaitTable();

  void post(const WaitRecord& here, const WaitRecord& elsewhere, Weight weight);
  void withdraw(std::uint64_t id);
  // On the other communicators, where it also blames those who are blamed here.
  void post_failure(const Error& error);
  // For an error that has not failed this communicator.
  void post_local_error(const Error& error);
  // Whether this rank has just had an error on another communicator.
  bool has_recent_failure() const;
  // The rank leaves, so only a failure is still of interest.
  void close();

 private:
  // The number here of a rank of another communicator, if it has one and that can be told.
  std::optional<int> find(const WaitTable& other, int rank) const;
  void write(WaitRecord wait_record, Weight weight);
  void write_failure();
  void note_failure(const Error& error);
  template <class Visit>
  void for_each_of_this_rank(Visit visit);

  const Membership& membership_;
  const std::uint64_t world_;
  // Guarded by process_mutex().
  std::uint64_t holder_ = 0;
  Weight weight_ = Weight::failure;
  std::string failure_;
  Clock::time_point failed_at_;
};

}  // namespace tutti::core
