// The functions that take the place of MPI's. They only forward, and do nothing until the first is called.
#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <cstdio>

#include "mpi/preload/loaded_objects.hpp"
#include "mpi/preload/routines.hpp"

namespace tutti::mpi {
namespace {

// Every argument is an integer or a pointer, and takes one register or stack slot on the 64-bit machines that
// Tutti supports. So one definition serves all binary interfaces, whether their handles are ints or pointers.
using Word = std::uintptr_t;

constexpr int kNoMpi = 1;

constinit RoutineTable own_functions{};
constinit RoutineTable taken_functions{};
constinit std::atomic<bool> is_loaded{false};

// The rest of Tutti stays out of the global scope, where its libraries could take the place of the program's.
void load_tutti(void* library) {
  void* const collectives = open_beside_this_library("libtutti_mpi_collectives.so");
  void* const take_over = collectives != nullptr ? dlsym(collectives, kTakeOverSymbol) : nullptr;
  if (take_over != nullptr)
    return reinterpret_cast<TakeOver*>(take_over)(library, own_functions, taken_functions);
  // To go on would hang the ranks that have loaded it.
  static_cast<void>(std::fprintf(stderr, "tutti: cannot take over MPI's collectives: %s\n", dlerror()));
  taken_functions = {};
}

[[gnu::cold]] bool load() {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&mutex);
  if (void* const library = is_loaded.load(std::memory_order_relaxed) ? nullptr : find_mpi_library()) {
    for (std::size_t index = 0; const char* const name : kProfilingNames) {
      void* const profiling = dlsym(library, name);
      own_functions[index++] = profiling != nullptr ? profiling : dlsym(library, name + 1);
    }
    taken_functions = own_functions;
    load_tutti(library);
    is_loaded.store(true, std::memory_order_release);
  }
  pthread_mutex_unlock(&mutex);
  return is_loaded.load(std::memory_order_acquire);
}

template <class... Words>
[[gnu::always_inline]] inline int forward(const RoutineTable& table, Routine routine, Words... words) {
  void* const function =
      is_loaded.load(std::memory_order_acquire) || load() ? table[index_of(routine)] : nullptr;
  return function != nullptr ? reinterpret_cast<int (*)(Words...)>(function)(words...) : kNoMpi;
}

// Bindings for Fortran call the profiling names, and a collective must be caught in all languages or in none.
// Those names keep their meaning for all other callers, such as MPI-IO and benchmarks.
const RoutineTable& table_for(const void* caller) {
  return is_in_fortran_bindings(caller) ? taken_functions : own_functions;
}

}  // namespace

#define TUTTI_EACH_0(F)
#define TUTTI_EACH_1(F) F(a)
#define TUTTI_EACH_2(F) TUTTI_EACH_1(F), F(b)
#define TUTTI_EACH_3(F) TUTTI_EACH_2(F), F(c)
#define TUTTI_EACH_4(F) TUTTI_EACH_3(F), F(d)
#define TUTTI_EACH_5(F) TUTTI_EACH_4(F), F(e)
#define TUTTI_EACH_6(F) TUTTI_EACH_5(F), F(f)
#define TUTTI_EACH_7(F) TUTTI_EACH_6(F), F(g)
#define TUTTI_EACH_8(F) TUTTI_EACH_7(F), F(h)
#define TUTTI_EACH_9(F) TUTTI_EACH_8(F), F(i)
#define TUTTI_EACH_10(F) TUTTI_EACH_9(F), F(j)
#define TUTTI_PARAMETER(name) Word name
#define TUTTI_ARGUMENT(name) name
#define TUTTI_AFTER_COMMA(...) __VA_OPT__(, ) __VA_ARGS__

#define TUTTI_EXPORT(symbol, table, name, arity)                                                \
  extern "C" [[gnu::visibility("default")]] int symbol(TUTTI_EACH_##arity(TUTTI_PARAMETER)) {   \
    return forward(table, Routine::name TUTTI_AFTER_COMMA(TUTTI_EACH_##arity(TUTTI_ARGUMENT))); \
  }
#define TUTTI_MPI_ROUTINE(name, arity)                   \
  TUTTI_EXPORT(MPI_##name, taken_functions, name, arity) \
  TUTTI_EXPORT(PMPI_##name, table_for(__builtin_return_address(0)), name, arity)
TUTTI_MPI_ROUTINES

}  // namespace tutti::mpi
