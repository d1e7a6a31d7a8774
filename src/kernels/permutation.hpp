// A dense array whose axes lie in memory in any order, and its copies to and from row-major order.
#pragma once

#include <tutti/tutti.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace tutti::core {

class Permutation {
 public:
  // Refuses axes that leave gaps or overlap. `element` is in bytes.
  Permutation(const tutti_axis* axes, int count, std::size_t element);

  std::size_t elements() const { return elements_; }
  bool is_row_major() const { return count_ == 0; }
  // Equal for arrays that keep each element in the same place, whatever their shapes.
  std::uint64_t hash() const;

  void pack(std::byte* packed, const std::byte* array) const { copy(packed, array, true); }
  void unpack(std::byte* array, const std::byte* packed) const { copy(array, packed, false); }

 private:
  // The strides are in bytes.
  struct Axis {
    std::size_t length;
    std::size_t stride;
    std::size_t packed_stride;
  };
  // An axis of length 1 is dropped, and no buffer has room for more of any other.
  static constexpr std::size_t kMostAxes = 48;

  std::span<const Axis> axes() const { return {axes_.data(), count_}; }
  void require_dense() const;
  void copy(std::byte* to, const std::byte* from, bool packs) const;

  std::size_t elements_ = 1;
  // The bytes that lie together in both orders.
  std::size_t unit_;
  std::size_t count_ = 0;
  // The last in row-major order comes first. Neighbours that could be one axis are.
  std::array<Axis, kMostAxes> axes_;
};

}  // namespace tutti::core
