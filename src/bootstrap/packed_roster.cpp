#include "bootstrap/packed_roster.hpp"

#include <zlib.h>

#include "base/error.hpp"

namespace tutti::core {

std::vector<std::byte> pack_roster(std::span<const PeerInfo> roster) {
  uLongf bytes = compressBound(roster.size_bytes());
  std::vector<std::byte> packed(bytes);
  if (compress(reinterpret_cast<Bytef*>(packed.data()), &bytes, reinterpret_cast<const Bytef*>(roster.data()),
               roster.size_bytes()) != Z_OK)
    throw std::bad_alloc();
  packed.resize(bytes);
  return packed;
}

std::vector<PeerInfo> unpack_roster(std::span<const std::byte> packed, int ranks) {
  std::vector<PeerInfo> roster(ranks);
  uLongf bytes = std::span(roster).size_bytes();
  const int result = uncompress(reinterpret_cast<Bytef*>(roster.data()), &bytes,
                                reinterpret_cast<const Bytef*>(packed.data()), packed.size());
  if (result == Z_MEM_ERROR) throw std::bad_alloc();
  if (result != Z_OK) fail(TUTTI_INTERNAL_ERROR, "the meeting sent a list of ranks that makes no sense");
  roster.resize(bytes / sizeof(PeerInfo));
  return roster;
}

}  // namespace tutti::core
