// The MPI functions that are intercepted, and what the preloaded library tells the one that it loads.
#pragma once

#include <array>
#include <cstddef>

// Each has its name without the prefix, and the number of its arguments.
#define TUTTI_MPI_COLLECTIVES_WITH_COUNTS(X) \
  X(Allgather, 7)                            \
  X(Allgatherv, 8)                           \
  X(Allreduce, 6)                            \
  X(Alltoall, 7)                             \
  X(Alltoallv, 9)                            \
  X(Alltoallw, 9)                            \
  X(Bcast, 5)                                \
  X(Exscan, 6)                               \
  X(Gather, 8)                               \
  X(Gatherv, 9)                              \
  X(Reduce, 7)                               \
  X(Reduce_scatter, 6)                       \
  X(Reduce_scatter_block, 6)                 \
  X(Scan, 6)                                 \
  X(Scatter, 8)                              \
  X(Scatterv, 9)

// The first argument is the parent, and the last gets the new communicator.
#define TUTTI_MPI_CONSTRUCTORS(X)   \
  X(Cart_create, 6)                 \
  X(Cart_sub, 3)                    \
  X(Comm_create, 3)                 \
  X(Comm_create_group, 4)           \
  X(Comm_dup, 2)                    \
  X(Comm_dup_with_info, 3)          \
  X(Comm_split, 4)                  \
  X(Comm_split_type, 5)             \
  X(Dist_graph_create, 9)           \
  X(Dist_graph_create_adjacent, 10) \
  X(Graph_create, 6)

#define TUTTI_MPI_TWINS(name, arity) TUTTI_MPI_ROUTINE(name, arity) TUTTI_MPI_ROUTINE(name##_c, arity)

// Expands TUTTI_MPI_ROUTINE for each. A large-count form follows its plain one.
#define TUTTI_MPI_ROUTINES                           \
  TUTTI_MPI_COLLECTIVES_WITH_COUNTS(TUTTI_MPI_TWINS) \
  TUTTI_MPI_ROUTINE(Barrier, 1)                      \
  TUTTI_MPI_CONSTRUCTORS(TUTTI_MPI_ROUTINE)          \
  TUTTI_MPI_ROUTINE(Comm_free, 1)                    \
  TUTTI_MPI_ROUTINE(Comm_disconnect, 1)              \
  TUTTI_MPI_ROUTINE(Init, 2)                         \
  TUTTI_MPI_ROUTINE(Init_thread, 4)                  \
  TUTTI_MPI_ROUTINE(Finalize, 0)

namespace tutti::mpi {

#define TUTTI_MPI_ROUTINE(name, arity) name,
enum class Routine : unsigned char { TUTTI_MPI_ROUTINES };
#undef TUTTI_MPI_ROUTINE

#define TUTTI_MPI_ROUTINE(name, arity) "PMPI_" #name,
inline constexpr std::array kProfilingNames{TUTTI_MPI_ROUTINES};
#undef TUTTI_MPI_ROUTINE

constexpr std::size_t index_of(Routine routine) { return static_cast<std::size_t>(routine); }
constexpr const char* name_of(Routine routine) { return kProfilingNames[index_of(routine)] + 1; }

using RoutineTable = std::array<void*, kProfilingNames.size()>;

// `library` is the program's MPI as dlopen gives it, and `own` has its functions, or null for those that it
// lacks. The entries of `taken` are replaced if Tutti can serve that MPI.
using TakeOver = void(void* library, const RoutineTable& own, RoutineTable& taken);
inline constexpr const char* kTakeOverSymbol = "tutti_mpi_take_over";

}  // namespace tutti::mpi
