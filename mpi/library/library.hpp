// The MPI library underneath.
#pragma once

#include <optional>
#include <string_view>

#include "mpi/library/abi.hpp"
#include "mpi/preload/routines.hpp"

namespace tutti::mpi {

// Empty for a library that is none of the three.
std::optional<Abi> detect_abi(void* object);

// Empty if it is unset.
std::string_view variable(const char* name);

// A call of ours has failed inside MPI, which has already run the error handler.
struct MpiError {
  int code;
};

inline void require_success(int code) {
  if (code != kSuccess) throw MpiError{code};
}

class Library {
  // Converts to the function of that name, or to null.
  struct Symbol {
    template <class Function>
    operator Function*() const {
      return reinterpret_cast<Function*>(address);
    }
    void* address;
  };

  Symbol find(const char* name) const;

  void* object_;
  Abi abi_;
  RoutineTable own_;

 public:
  using AttributeDeleter = int(Handle comm, int key, void* value, void* state);

  Library(void* object, Abi abi, const RoutineTable& own) : object_(object), abi_(abi), own_(own) {}

  // Zero if this library lacks it.
  Handle resolve(const Predefined& predefined) const;
  // Not positive if this library lacks the datatype.
  Count size_of(const Predefined& datatype) const;
  // For attributes that a duplicate does not inherit.
  int make_attribute_key(AttributeDeleter* erase) const;
  bool is_in_place(const void* buffer) const {
    return reinterpret_cast<std::intptr_t>(buffer) == constants.in_place;
  }
  bool has(Routine routine) const { return own_[index_of(routine)] != nullptr; }
  template <class... Arguments>
  int call(Routine routine, Arguments... arguments) const {
    return reinterpret_cast<int (*)(Arguments...)>(own_[index_of(routine)])(arguments...);
  }
  // Whether it says that it accepts the memory of a GPU.
  bool is_gpu_aware() const;
  // An error code of a class of our own that has this text, as far as it fits.
  int make_error_code(std::string_view text) const;

  const AbiConstants constants = constants_of(abi_);
  const Handle comm_null = resolve({"ompi_mpi_comm_null", 0x04000000, 0x100});
  const Handle comm_world = resolve({"ompi_mpi_comm_world", 0x44000000, 0x101});
  const Handle comm_self = resolve({"ompi_mpi_comm_self", 0x44000001, 0x102});
  const Handle datatype_null = resolve({"ompi_mpi_datatype_null", 0x0c000000, 0x200});
  const Handle byte = resolve({"ompi_mpi_byte", 0x4c00010d, 0x247});
  const Handle int64 = resolve({"ompi_mpi_int64_t", 0x4c00083a, 0x258});
  const Handle max = resolve({"ompi_mpi_op_max", 0x58000001, 0x23});
  const Handle sum = resolve({"ompi_mpi_op_sum", 0x58000003, 0x21});

  int (*const comm_rank)(Handle, int*) = find("PMPI_Comm_rank");
  int (*const comm_size)(Handle, int*) = find("PMPI_Comm_size");
  int (*const comm_remote_size)(Handle, int*) = find("PMPI_Comm_remote_size");
  int (*const comm_test_inter)(Handle, int*) = find("PMPI_Comm_test_inter");
  int (*const comm_free)(Handle*) = find("PMPI_Comm_free");
  int (*const comm_group)(Handle, Handle*) = find("PMPI_Comm_group");
  int (*const group_translate_ranks)(Handle, int, const int*, Handle,
                                     int*) = find("PMPI_Group_translate_ranks");
  int (*const group_free)(Handle*) = find("PMPI_Group_free");
  int (*const comm_get_attr)(Handle, int, void*, int*) = find("PMPI_Comm_get_attr");
  int (*const comm_set_attr)(Handle, int, void*) = find("PMPI_Comm_set_attr");
  int (*const comm_call_errhandler)(Handle, int) = find("PMPI_Comm_call_errhandler");
  int (*const iprobe)(int, int, Handle, int*, std::intptr_t) = find("PMPI_Iprobe");
  int (*const sendrecv)(const void*, int, Handle, int, int, void*, int, Handle, int, int, Handle,
                        std::intptr_t) = find("PMPI_Sendrecv");

  int (*const type_size_x)(Handle, Count*) = find("PMPI_Type_size_x");
  int (*const type_get_extent_x)(Handle, Count*, Count*) = find("PMPI_Type_get_extent_x");
  int (*const type_get_true_extent_x)(Handle, Count*, Count*) = find("PMPI_Type_get_true_extent_x");
  int (*const type_get_envelope)(Handle, int*, int*, int*, int*) = find("PMPI_Type_get_envelope");
  int (*const type_get_contents)(Handle, int, int, int, int*, Count*,
                                 Handle*) = find("PMPI_Type_get_contents");
  int (*const type_contiguous)(int, Handle, Handle*) = find("PMPI_Type_contiguous");
  int (*const type_create_struct)(int, const int*, const Count*, const void*,
                                  Handle*) = find("PMPI_Type_create_struct");
  int (*const type_commit)(Handle*) = find("PMPI_Type_commit");
  int (*const type_free)(Handle*) = find("PMPI_Type_free");
  int (*const pack)(const void*, int, Handle, void*, int, int*, Handle) = find("PMPI_Pack");
  int (*const unpack)(const void*, int, int*, void*, int, Handle, Handle) = find("PMPI_Unpack");
  // These two are null before MPI 4.
  int (*const type_get_envelope_c)(Handle, Count*, Count*, Count*, Count*,
                                   int*) = find("PMPI_Type_get_envelope_c");
  int (*const type_get_contents_c)(Handle, Count, Count, Count, Count, int*, Count*, Count*,
                                   Handle*) = find("PMPI_Type_get_contents_c");
};

// Set before any call is taken, and never freed: programs finalize MPI in exit handlers.
inline constinit const Library* library = nullptr;

template <auto kFree>
struct Owned {
  Owned() = default;
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() {
    if (handle != Handle()) (library->*kFree)(&handle);
  }

  Handle handle;
};

}  // namespace tutti::mpi
