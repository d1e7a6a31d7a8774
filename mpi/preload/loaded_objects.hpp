// Questions about the shared objects of this process.
#pragma once

namespace tutti::mpi {

// As dlopen gives it, or null. It may have been loaded late and privately, as by mpi4py.
void* find_mpi_library();

// It is opened privately. After a failure, dlerror has the reason.
void* open_beside_this_library(const char* name);

// Whether the code at this address belongs to an MPI library's bindings for Fortran.
bool is_in_fortran_bindings(const void* address);

}  // namespace tutti::mpi
