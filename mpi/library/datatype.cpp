#include "mpi/library/datatype.hpp"

#include <algorithm>
#include <climits>
#include <utility>
#include <vector>

namespace tutti::mpi {
namespace {

constexpr std::size_t kShortestExamined = 2048;
// A probe packs one element up to four times.
constexpr std::size_t kElementsPerProbe = 16;
// MPI_Pack counts bytes in an int.
constexpr std::size_t kLongestPacked = INT_MAX;

// The plain forms fail on a datatype that was made with large counts.
int combiner_of(Handle type) {
  int combiner = 0;
  int unused = 0;
  Count large = 0;
  require_success(library->type_get_envelope_c != nullptr
                      ? library->type_get_envelope_c(type, &large, &large, &large, &large, &combiner)
                      : library->type_get_envelope(type, &unused, &unused, &unused, &combiner));
  return combiner;
}

bool is_predefined(int combiner) {
  const int first = library->constants.combiner_f90_real;
  return combiner == library->constants.combiner_named || (combiner >= first && combiner <= first + 2);
}

// Of a duplicate or a contiguous datatype.
Handle element_of(Handle type) {
  Handle element;
  int count = 0;
  Count large = 0;
  require_success(library->type_get_contents_c != nullptr
                      ? library->type_get_contents_c(type, 1, 1, 1, 1, &count, &large, &large, &element)
                      : library->type_get_contents(type, 1, 1, 1, &count, &large, &element));
  return element;
}

// For an element that is too long for MPI_Pack, a message to oneself does the same.
class LongElementCopier {
 public:
  explicit LongElementCopier(std::size_t bytes) {
    constexpr std::size_t kChunk = std::size_t{1} << 30;
    require_success(library->type_contiguous(kChunk, library->byte, &chunk_.handle));
    const std::array lengths{static_cast<int>(bytes / kChunk), static_cast<int>(bytes % kChunk)};
    const std::array<Count, 2> places{0, static_cast<Count>(bytes / kChunk * kChunk)};
    std::array<Handle, 2> types{};
    chunk_.handle.store(types.data(), 0);
    library->byte.store(types.data(), 1);
    require_success(
        library->type_create_struct(2, lengths.data(), places.data(), types.data(), &bytes_.handle));
    require_success(library->type_commit(&bytes_.handle));
    require_success(library->call(Routine::Comm_dup, library->comm_self, &self_.handle));
  }

  Handle bytes() const { return bytes_.handle; }
  int copy(const std::byte* from, Handle from_type, std::byte* to, Handle to_type) const {
    return library->sendrecv(from, 1, from_type, 0, 0, to, 1, to_type, 0, 0, self_.handle,
                             library->constants.status_ignore);
  }

 private:
  Owned<&Library::type_free> chunk_;
  Owned<&Library::type_free> bytes_;
  Owned<&Library::comm_free> self_;
};

}  // namespace

const BasicType* original_of(Handle type) {
  if (type == library->datatype_null || type == Handle() ||
      combiner_of(type) != library->constants.combiner_dup)
    return nullptr;
  const Handle inner = element_of(type);
  if (is_predefined(combiner_of(inner))) return predefined().find_type(inner);
  Owned<&Library::type_free> owned;
  owned.handle = inner;
  return original_of(inner);
}

std::optional<Datatype> Datatype::ask_about(Handle handle) {
  if (handle == library->datatype_null || handle == Handle()) return std::nullopt;
  Count size = 0;
  Count lower_bound = 0;
  Count extent = 0;
  require_success(library->type_size_x(handle, &size));
  require_success(library->type_get_extent_x(handle, &lower_bound, &extent));
  return Datatype(handle, size, extent, false);
}

bool Datatype::examine(std::size_t count, Handle comm) const {
  if (count * size_ < kShortestExamined || std::cmp_not_equal(size_, extent_)) return false;
  Count first = 0;
  Count span = 0;
  require_success(library->type_get_true_extent_x(handle_, &first, &span));
  if (first != 0 || span != extent_) return false;

  const AbiConstants& constants = library->constants;
  const int combiner = combiner_of(handle_);
  if (is_predefined(combiner)) return true;
  if (combiner != constants.combiner_dup && combiner != constants.combiner_contiguous)
    return count >= kElementsPerProbe && keeps_order(comm);
  const Handle inner = element_of(handle_);
  Owned<&Library::type_free> owned;
  if (!is_predefined(combiner_of(inner))) owned.handle = inner;
  const Datatype element = *of(inner);
  // Only a committed datatype can be probed, and the one that this was made from need not be.
  if (owned.handle != Handle()) require_success(library->type_commit(&owned.handle));
  return element.is_dense(count * size_ / element.size_, comm);
}

// Equal size and extent do not show it, since a datatype may permute its bytes. Each pass packs an element
// whose bytes hold one digit of their positions.
bool Datatype::keeps_order(Handle comm) const {
  std::vector<std::byte> element(size_);
  std::vector<std::byte> packed(size_);
  for (int shift = 0; (size_ - 1) >> shift != 0; shift += CHAR_BIT) {
    for (std::size_t at = 0; at < size_; ++at) element[at] = static_cast<std::byte>(at >> shift);
    pack(element.data(), 1, packed.data(), comm);
    if (packed != element) return false;
  }
  return true;
}

// `convert` gets the arguments of MPI's buffer for each piece, and the place and length of its packed bytes.
template <class Convert>
void Datatype::in_pieces(const std::byte* elements, std::size_t count, Convert convert) const {
  if (size_ == 0) return;
  const std::size_t step = std::max<std::size_t>(1, kLongestPacked / size_);
  for (std::size_t first = 0; first < count; first += step) {
    const int length = static_cast<int>(std::min(step, count - first));
    if (std::byte* const base = offset_by(elements, static_cast<Count>(first) * extent_)) {
      require_success(convert(base, length, handle_, first * size_, length * size_));
      continue;
    }
    // MPICH 4.0 does not pack at MPI_BOTTOM, so the same addresses are counted from another.
    constexpr Count kOrigin = 4096;
    constexpr Count kBack = -kOrigin;
    Owned<&Library::type_free> shifted;
    require_success(library->type_create_struct(1, &length, &kBack, &handle_, &shifted.handle));
    require_success(library->type_commit(&shifted.handle));
    require_success(convert(offset_by(nullptr, kOrigin), 1, shifted.handle, first * size_, length * size_));
  }
}

void Datatype::pack_with_mpi(const std::byte* elements, std::size_t count, std::byte* packed,
                             Handle comm) const {
  in_pieces(elements, count,
            [&](const std::byte* from, int length, Handle type, std::size_t place, std::size_t bytes) {
              int position = 0;
              if (bytes <= kLongestPacked)
                return library->pack(from, length, type, packed + place, static_cast<int>(bytes), &position,
                                     comm);
              const LongElementCopier copier(bytes);
              return copier.copy(from, type, packed + place, copier.bytes());
            });
}

void Datatype::unpack_with_mpi(const std::byte* packed, std::size_t count, std::byte* elements,
                               Handle comm) const {
  in_pieces(
      elements, count, [&](std::byte* to, int length, Handle type, std::size_t place, std::size_t bytes) {
        int position = 0;
        if (bytes <= kLongestPacked)
          return library->unpack(packed + place, static_cast<int>(bytes), &position, to, length, type, comm);
        const LongElementCopier copier(bytes);
        return copier.copy(packed + place, copier.bytes(), to, type);
      });
}

}  // namespace tutti::mpi
