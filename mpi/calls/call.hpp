// The frame of an intercepted collective: whose it is, where it goes if it is not taken, and how it fails.
#pragma once

#include <tuple>

#include "mpi/comm/attachment.hpp"
#include "mpi/comm/polling.hpp"

namespace tutti::mpi {

// Once MPI_Finalize has closed Tutti's communicators, all calls go to MPI.
inline constinit std::atomic<bool> is_finalized{false};

// Gives the exception being handled to the error handler of `comm`, and returns its code. Only what the
// program's handler throws passes through.
int raise_current_error(Routine routine, Handle comm, Backing* backing);

class Call {
 public:
  Call(Routine routine, Handle comm, Attachment& attachment)
      : routine_(routine), comm_(comm), attachment_(attachment), polling_(comm, attachment.rank()) {}

  Routine routine() const { return routine_; }
  Handle comm() const { return comm_; }
  Attachment& attachment() const { return attachment_; }
  int rank() const { return attachment_.rank(); }
  int size() const { return attachment_.size(); }
  bool has_rank(int rank) const { return rank >= 0 && rank < size(); }

  // Whether the communicator has a backing, on all its ranks. It is asked once, with equal `bytes` on all.
  // A call whose lengths only some ranks know therefore passes 0, and earns a backing as a short call does.
  bool is_backed(std::size_t bytes) const {
    if (attachment_.backing() == nullptr) [[unlikely]] {
      attachment_.earn_backing(comm_, bytes);
      if (attachment_.backing() == nullptr) return false;
    }
    ++backing().stamp;
    return true;
  }
  Backing& backing() const { return *attachment_.backing(); }
  tutti_comm* tutti() const { return backing().comm.get(); }

 private:
  Routine routine_;
  Handle comm_;
  Attachment& attachment_;
  Polling polling_;
};

// A collective's body has the arguments of MPI's function, but for the communicator. All ranks must reach the
// same outcome, so it may decide only by what MPI requires to be equal on all, or by an invalid argument.
template <Routine kRoutine, auto kBody>
struct Entry;

template <Routine kRoutine, class... Arguments, Outcome (*kBody)(const Call&, Arguments...)>
struct Entry<kRoutine, kBody> {
  [[gnu::flatten]] static int run(Arguments... arguments, Handle comm) {
    if (comm != library->comm_null && !is_finalized.load(std::memory_order_relaxed)) [[likely]] {
      Attachment* attachment = nullptr;
      try {
        attachment = Attachment::find(comm);
        if (attachment == nullptr) attachment = &Attachment::attach(comm);
        const Outcome outcome = attachment->outcome() == Outcome::taken
                                    ? kBody(Call(kRoutine, comm, *attachment), arguments...)
                                    : attachment->outcome();
        summary.count(kRoutine, outcome);
        if (is_done(outcome)) return kSuccess;
      } catch (...) {
        return raise_current_error(kRoutine, comm, attachment != nullptr ? attachment->backing() : nullptr);
      }
    }
    return library->call(kRoutine, arguments..., comm);
  }
};

template <class Function>
void put(RoutineTable& table, Routine routine, Function* function) {
  table[index_of(routine)] = reinterpret_cast<void*>(function);
}

template <Routine kRoutine, auto kBody>
void put_collective(RoutineTable& table) {
  put(table, kRoutine, Entry<kRoutine, kBody>::run);
}

// For a body that is a template on the type of its counts.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define TUTTI_MPI_PUT_TWINS(table, name, body)     \
  put_collective<Routine::name, body<int>>(table); \
  put_collective<Routine::name##_c, body<Count>>(table)
// NOLINTEND(bugprone-macro-parentheses)

void put_moves(RoutineTable& table);
void put_uneven_moves(RoutineTable& table);
void put_reductions(RoutineTable& table);
void put_lifetime_calls(RoutineTable& table);
// Replaces the large-count forms that the MPI library lacks.
void put_narrowing_calls(RoutineTable& table);

}  // namespace tutti::mpi
