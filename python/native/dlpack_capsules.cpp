// Reads what an array's __dlpack__ returns. The capsule stays the owner, and frees the export when it ends.
#include <nanobind/ndarray.h>

#include <cstdint>

#include "bindings.hpp"

namespace tutti::python {
namespace {

// What a capsule holds from version 1 of DLPack. Before that, the tensor came first.
struct VersionedTensor {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  void* owner;
  void (*deleter)(VersionedTensor*);
  std::uint64_t flags;
  nb::dlpack::dltensor tensor;
};

constexpr std::uint64_t kReadOnlyFlag = 1;
constexpr std::uint64_t kCopiedFlag = 2;

// The address, whether it may be written, the type, the shape, and the strides in elements or None.
nb::tuple description_of(const nb::dlpack::dltensor& tensor, bool is_writable) {
  const auto by_axis = [&](const std::int64_t* values) {
    return nb::cast(std::vector(values, values + tensor.ndim));
  };
  return nb::make_tuple(reinterpret_cast<std::uintptr_t>(tensor.data) + tensor.byte_offset, is_writable,
                        nb::make_tuple(tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes),
                        by_axis(tensor.shape),
                        tensor.strides == nullptr ? nb::none() : by_axis(tensor.strides));
}

nb::tuple describe_capsule(const nb::capsule& capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor") != 0)
    return description_of(*static_cast<const nb::dlpack::dltensor*>(capsule.data("dltensor")), true);
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") == 0)
    throw Error(TUTTI_INVALID_ARGUMENT, "the array's __dlpack__ has returned no unused capsule of DLPack");
  const auto& versioned = *static_cast<const VersionedTensor*>(capsule.data("dltensor_versioned"));
  if (versioned.major_version != 1)
    throw Error(TUTTI_UNSUPPORTED, "the array is exported in a version of DLPack that is later than 1");
  return description_of(versioned.tensor, (versioned.flags & (kReadOnlyFlag | kCopiedFlag)) == 0);
}

}  // namespace

void bind_dlpack_capsules(nb::module_& module) { module.def("describe_capsule", describe_capsule); }

}  // namespace tutti::python
