// Any datatype as a sequence of bytes. Ranks may describe the same bytes by different datatypes.
#pragma once

#include <algorithm>
#include <optional>

#include "mpi/library/library.hpp"
#include "mpi/library/predefined.hpp"

namespace tutti::mpi {

class Datatype {
 public:
  // It has no bytes.
  Datatype() = default;
  // Empty for the null handle.
  static std::optional<Datatype> of(Handle handle) {
    if (const BasicType* const basic = predefined().find_type(handle)) [[likely]]
      return Datatype(handle, basic->size, basic->size, true);
    return ask_about(handle);
  }

  std::size_t size() const { return size_; }
  Count extent() const { return extent_; }
  bool is_basic() const { return is_basic_; }
  // True only if so many elements lie at their address as they would be packed. It says no where packing
  // costs less than finding out.
  bool is_dense(std::size_t count, Handle comm) const { return is_basic_ || examine(count, comm); }

  // Errors go to the handler of `comm`.
  void pack(const std::byte* elements, std::size_t count, std::byte* packed, Handle comm) const {
    if (is_basic_) return static_cast<void>(std::copy_n(elements, count * size_, packed));
    pack_with_mpi(elements, count, packed, comm);
  }
  void unpack(const std::byte* packed, std::size_t count, std::byte* elements, Handle comm) const {
    if (is_basic_) return static_cast<void>(std::copy_n(packed, count * size_, elements));
    unpack_with_mpi(packed, count, elements, comm);
  }

 private:
  Datatype(Handle handle, std::size_t size, Count extent, bool is_basic)
      : handle_(handle), size_(size), extent_(extent), is_basic_(is_basic) {}

  static std::optional<Datatype> ask_about(Handle handle);
  bool examine(std::size_t count, Handle comm) const;
  bool keeps_order(Handle comm) const;
  void pack_with_mpi(const std::byte* elements, std::size_t count, std::byte* packed, Handle comm) const;
  void unpack_with_mpi(const std::byte* packed, std::size_t count, std::byte* elements, Handle comm) const;
  template <class Convert>
  void in_pieces(const std::byte* elements, std::size_t count, Convert convert) const;

  Handle handle_;
  std::size_t size_ = 0;
  Count extent_ = 0;
  bool is_basic_ = true;
};

// Null unless it is a duplicate of such a datatype, which other ranks may be using in its place.
const BasicType* original_of(Handle type);

// The base may be MPI_BOTTOM, which is null, and the offset an address.
inline std::byte* offset_by(const void* base, Count offset) {
  return reinterpret_cast<std::byte*>(  // NOLINT(performance-no-int-to-ptr)
      reinterpret_cast<std::uintptr_t>(base) + static_cast<std::uintptr_t>(offset));
}

}  // namespace tutti::mpi
