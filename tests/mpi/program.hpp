// The frame of the MPI programs that the tests build with each MPI's own compiler. They know nothing of
// Tutti.
#pragma once

#include <dlfcn.h>
#include <mpi.h>

#include <cstdio>
#include <string>
#include <vector>

#if !defined(LARGE_COUNTS)
#define CALL(name) MPI_##name
#elif MPI_VERSION >= 4
#define CALL(name) MPI_##name##_c
#else
// As mpi4py does, this looks for the large-count forms at run time.
#define CALL(name) [](auto... arguments) { return call_by_name("MPI_" #name "_c", widened(arguments)...); }
template <class T>
std::conditional_t<std::is_integral_v<T>, MPI_Count, T> widened(T argument) {
  return argument;
}
template <class... Arguments>
int call_by_name(const char* name, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(RTLD_DEFAULT, name))(arguments...);
}
#endif

inline void expect(bool holds, const std::string& what, int line = __builtin_LINE()) {
  if (holds) return;
  static_cast<void>(std::fprintf(stderr, "FAILED at line %d: %s\n", line, what.c_str()));
  MPI_Abort(MPI_COMM_WORLD, 3);
}

inline int rank_in(MPI_Comm comm) {
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

inline int size_of(MPI_Comm comm) {
  int size = 0;
  MPI_Comm_size(comm, &size);
  return size;
}

inline MPI_Comm duplicate(MPI_Comm comm) {
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_dup(comm, &copy);
  return copy;
}

inline MPI_Comm split(MPI_Comm comm, int color, int key) {
  MPI_Comm part = MPI_COMM_NULL;
  MPI_Comm_split(comm, color, key, &part);
  return part;
}

// After these, which are never freed, a new communicator starts without Tutti.
inline void make_many_communicators() {
  for (int made = 0; made < 12; ++made) duplicate(MPI_COMM_WORLD);
}
