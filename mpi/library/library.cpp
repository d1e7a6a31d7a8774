#include "mpi/library/library.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>
#include <string>

namespace tutti::mpi {
namespace {

bool is_positive(const char* name) {
  return std::strtol(std::string(variable(name)).c_str(), nullptr, 10) > 0;
}

}  // namespace

std::string_view variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::optional<Abi> detect_abi(void* object) {
  int major = 0;
  int minor = 0;
  if (void* const function = dlsym(object, "PMPI_Abi_get_version"))
    reinterpret_cast<int (*)(int*, int*)>(function)(&major, &minor);
  if (major != 0 && major != -1) return major == 1 ? std::optional(Abi::standard) : std::nullopt;
  if (dlsym(object, "ompi_mpi_comm_self") != nullptr) return Abi::open_mpi;

  // Room for the longest that any library writes.
  std::string version(std::size_t{1} << 16, '\0');
  int length = 0;
  if (void* const function = dlsym(object, "PMPI_Get_library_version"))
    reinterpret_cast<int (*)(char*, int*)>(function)(version.data(), &length);
  const bool is_of_family =
      std::ranges::any_of(std::array{"MPICH", "MVAPICH", "Intel(R) MPI"},
                          [&](const char* name) { return version.find(name) != version.npos; });
  return is_of_family ? std::optional(Abi::mpich) : std::nullopt;
}

Library::Symbol Library::find(const char* name) const { return {dlsym(object_, name)}; }

Handle Library::resolve(const Predefined& predefined) const {
  if (abi_ != Abi::open_mpi) return Handle(abi_ == Abi::mpich ? predefined.mpich : predefined.standard);
  // An executable holds its own copies of the variables that it names.
  void* const global = dlsym(RTLD_DEFAULT, predefined.open_mpi);
  return Handle(
      reinterpret_cast<std::uintptr_t>(global != nullptr ? global : find(predefined.open_mpi).address));
}

Count Library::size_of(const Predefined& datatype) const {
  // MPICH's handles hold it, and to ask about one that it was built without would be a fatal error.
  if (abi_ == Abi::mpich) return datatype.mpich >> 8 & 0xff;
  const Handle handle = resolve(datatype);
  Count size = 0;
  return handle != Handle() && type_size_x(handle, &size) == kSuccess ? size : 0;
}

int Library::make_attribute_key(AttributeDeleter* erase) const {
  using Copier = int(Handle, int, void*, void*, void*, int*);
  int (*const create_keyval)(Copier*, AttributeDeleter*, int*, void*) = find("PMPI_Comm_create_keyval");
  const auto skip = [](Handle, int, void*, void*, void*, int* is_copied) {
    *is_copied = 0;
    return kSuccess;
  };
  int key = 0;
  require_success(create_keyval(skip, erase, &key, nullptr));
  return key;
}

bool Library::is_gpu_aware() const {
  constexpr std::array kQueries{"MPIX_Query_cuda_support", "MPIX_Query_hip_support",
                                "MPIX_Query_rocm_support", "MPIX_Query_ze_support"};
  const auto says_yes = [&](const char* name) {
    int (*const query)() = find(name);
    return query != nullptr && query() == 1;
  };
  return std::ranges::any_of(kQueries, says_yes) ||
         std::ranges::any_of(std::array{"I_MPI_OFFLOAD", "MPICH_GPU_SUPPORT_ENABLED", "MV2_USE_CUDA"},
                             is_positive);
}

int Library::make_error_code(std::string_view text) const {
  int (*const add_error_class)(int*) = find("PMPI_Add_error_class");
  int (*const add_error_code)(int, int*) = find("PMPI_Add_error_code");
  int (*const add_error_string)(int, const char*) = find("PMPI_Add_error_string");
  // MPICH 4 loses the text of a code that is added to a predefined class.
  static int error_class = 0;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  int code = 0;
  // The fatal handler ends the job with the code as its status, of which only one byte survives.
  for (int attempt = 0; attempt < 2 && code % 256 == 0; ++attempt) {
    if ((error_class == 0 || attempt != 0) &&
        (add_error_class(&error_class) != kSuccess ||
         add_error_string(error_class, "a collective has failed in Tutti") != kSuccess))
      return constants.err_other;
    if (add_error_code(error_class, &code) != kSuccess) return constants.err_other;
  }
  add_error_string(code, std::string(text.substr(0, constants.max_error_string - 2)).c_str());
  return code;
}

}  // namespace tutti::mpi
