#include "mpi/preload/loaded_objects.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <span>

namespace tutti::mpi {
namespace {

// The path of the first loaded object that `matches`, or null.
template <class Matches>
const char* find_object(Matches matches) {
  struct Search {
    Matches matches;
    const char* path = nullptr;
  } search{matches};
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t, void* argument) {
        auto& state = *static_cast<Search*>(argument);
        if (state.matches(*object)) state.path = object->dlpi_name;
        return state.path != nullptr ? 1 : 0;
      },
      &search);
  return search.path;
}

// dlopen must not run inside the iteration, whose lock it would take in the other order.
void* open_object_that_defines(const char* symbol) {
  for (int wanted = 0;; ++wanted) {
    const char* const path =
        find_object([left = wanted](const dl_phdr_info&) mutable { return left-- == 0; });
    if (path == nullptr) return nullptr;
    void* const object = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (object == nullptr) continue;
    Dl_info definition{};
    const bool is_found = dladdr(dlsym(object, symbol), &definition) != 0;
    dlclose(object);
    if (is_found) return dlopen(definition.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  }
}

bool holds(const dl_phdr_info& object, std::uintptr_t address) {
  return std::ranges::any_of(std::span(object.dlpi_phdr, object.dlpi_phnum), [&](const auto& segment) {
    return segment.p_type == PT_LOAD && address - object.dlpi_addr - segment.p_vaddr < segment.p_memsz;
  });
}

// Open MPI has libmpi_mpifh and libmpi_usempif08, and the MPICH family libmpifort or libmpichfort.
bool names_fortran_bindings(const char* path) {
  const char* const name = path != nullptr ? std::strrchr(path, '/') : nullptr;
  return name != nullptr && std::strncmp(name, "/libmpi", std::strlen("/libmpi")) == 0 &&
         std::ranges::any_of(std::array{"fort", "mpifh", "usempi"},
                             [&](const char* part) { return std::strstr(name, part) != nullptr; });
}

}  // namespace

void* find_mpi_library() {
  // The stubs that serial builds use in MPI's place have no profiling interface.
  void* const library = open_object_that_defines("PMPI_Comm_rank");
  return library != nullptr ? library : open_object_that_defines("MPI_Comm_rank");
}

// $ORIGIN would stand for the folder of whoever wraps dlopen, as sanitizers do.
void* open_beside_this_library(const char* name) {
  Dl_info symbol{};
  void* self = nullptr;
  std::array<char, PATH_MAX> folder{};
  std::array<char, 2 * PATH_MAX> path{};
  if (dladdr1(reinterpret_cast<void*>(find_mpi_library), &symbol, &self, RTLD_DL_LINKMAP) != 0)
    dlinfo(self, RTLD_DI_ORIGIN, folder.data());
  static_cast<void>(std::snprintf(path.data(), path.size(), "%s/%s", folder.data(), name));
  return dlopen(path.data(), RTLD_NOW | RTLD_LOCAL);
}

bool is_in_fortran_bindings(const void* address) {
  // Each entry is an address, with the answer for it in a further bit.
  static constinit std::array<std::atomic<std::uintptr_t>, 251> answers{};
  const auto code = reinterpret_cast<std::uintptr_t>(address);
  std::atomic<std::uintptr_t>& slot = answers[code % answers.size()];
  std::uintptr_t answer = slot.load(std::memory_order_relaxed);
  if (answer >> 1 != code) {
    const char* const path = find_object([&](const dl_phdr_info& object) { return holds(object, code); });
    answer = code << 1 | (names_fortran_bindings(path) ? 1 : 0);
    slot.store(answer, std::memory_order_relaxed);
  }
  return (answer & 1) != 0;
}

}  // namespace tutti::mpi
