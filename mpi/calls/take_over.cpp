// The one function that this library exports, for the preloaded one.
#include <new>

#include "mpi/calls/call.hpp"

using namespace tutti::mpi;

extern "C" [[gnu::visibility("default")]] TakeOver tutti_mpi_take_over;

void tutti_mpi_take_over(void* object, const RoutineTable& own, RoutineTable& taken) try {
  const std::optional<Abi> abi = detect_abi(object);
  if (!abi) {
    tutti_warn("all collectives are left to this MPI, which is neither Open MPI nor of the MPICH family");
    return;
  }
  Handle::follow(*abi);
  library = new Library(object, *abi, own);
  put_moves(taken);
  put_uneven_moves(taken);
  put_reductions(taken);
  put_lifetime_calls(taken);
  put_narrowing_calls(taken);
} catch (const std::bad_alloc&) {
  taken = {};
}
