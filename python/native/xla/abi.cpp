// What MPItrampoline looks up as it loads, but for the functions that XLA calls. It ends the process if a
// name is missing.
#include "abi.hpp"

#include <atomic>

#include "outcome.hpp"

namespace tutti::python::xla {
namespace {

std::atomic<bool> was_loaded{false};

}  // namespace

bool is_loaded() { return was_loaded; }

TUTTI_XLA_EXPORT const int mpiabi_version_major = 2;
TUTTI_XLA_EXPORT const int mpiabi_version_minor = 9;
TUTTI_XLA_EXPORT const int mpiabi_version_patch = 0;
TUTTI_XLA_EXPORT const int mpiwrapper_version_major = TUTTI_VERSION_MAJOR;
TUTTI_XLA_EXPORT const int mpiwrapper_version_minor = TUTTI_VERSION_MINOR;
TUTTI_XLA_EXPORT const int mpiwrapper_version_patch = TUTTI_VERSION_PATCH;

TUTTI_XLA_EXPORT void mpiwrapper_export_fortran_constants_() { was_loaded = true; }

TUTTI_XLA_EXPORT const int MPIABI_SUCCESS = kSuccess;
TUTTI_XLA_EXPORT const void* const MPIABI_COMM_WORLD = nullptr;

TUTTI_XLA_EXPORT const Operator MPIABI_SUM = Operator::sum;
TUTTI_XLA_EXPORT const Operator MPIABI_PROD = Operator::product;
TUTTI_XLA_EXPORT const Operator MPIABI_MIN = Operator::min;
TUTTI_XLA_EXPORT const Operator MPIABI_MAX = Operator::max;

TUTTI_XLA_EXPORT const Datatype MPIABI_BYTE = Datatype::u8;
TUTTI_XLA_EXPORT const Datatype MPIABI_INT8_T = Datatype::i8;
TUTTI_XLA_EXPORT const Datatype MPIABI_UINT8_T = Datatype::u8;
TUTTI_XLA_EXPORT const Datatype MPIABI_INT16_T = Datatype::i16;
TUTTI_XLA_EXPORT const Datatype MPIABI_UINT16_T = Datatype::u16;
TUTTI_XLA_EXPORT const Datatype MPIABI_INT32_T = Datatype::i32;
TUTTI_XLA_EXPORT const Datatype MPIABI_UINT32_T = Datatype::u32;
TUTTI_XLA_EXPORT const Datatype MPIABI_INT64_T = Datatype::i64;
TUTTI_XLA_EXPORT const Datatype MPIABI_UINT64_T = Datatype::u64;
TUTTI_XLA_EXPORT const Datatype MPIABI_FLOAT = Datatype::f32;
TUTTI_XLA_EXPORT const Datatype MPIABI_DOUBLE = Datatype::f64;
TUTTI_XLA_EXPORT const Datatype MPIABI_C_COMPLEX = Datatype::c64;
TUTTI_XLA_EXPORT const Datatype MPIABI_C_DOUBLE_COMPLEX = Datatype::c128;

namespace {

int refuse_function(const char* name) {
  return outcome_of([&] {
    throw Error(TUTTI_UNSUPPORTED, std::string("this version of jaxlib calls MPI_") + name +
                                       ", which tutticcl.jax does not have");
  });
}

}  // namespace

// A constant is read as an int or as a handle.
#define TUTTI_UNUSED_CONSTANT(name) TUTTI_XLA_EXPORT const std::intptr_t MPIABI_##name = -1;
#define TUTTI_UNUSED_FUNCTION(name) \
  TUTTI_XLA_EXPORT int MPIABI_##name() { return refuse_function(#name); }
#include "xla_unused_names.inc"

TUTTI_XLA_EXPORT int MPIXABI_Query_cuda_support() { return 0; }
TUTTI_XLA_EXPORT int MPIXABI_Query_hip_support() { return 0; }
TUTTI_XLA_EXPORT int MPIXABI_Query_ze_support() { return 0; }

}  // namespace tutti::python::xla
