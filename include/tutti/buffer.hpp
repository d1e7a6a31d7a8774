#ifndef TUTTI_BUFFER_HPP
#define TUTTI_BUFFER_HPP

#include <tutti/tutti.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>
#include <tutti/error.hpp>
#include <type_traits>

namespace tutti {

/// @defgroup buffers_cpp Buffers and element types
/// A call takes its count and type from its buffers.
/// @{

/// The bits of an IEEE half-precision number.
enum class Float16 : std::uint16_t {};
/// The bits of a bfloat16 number.
enum class BFloat16 : std::uint16_t {};
/// The bits of a #TUTTI_F8_E4M3 number.
enum class Float8E4M3 : std::uint8_t {};
/// The bits of a #TUTTI_F8_E5M2 number.
enum class Float8E5M2 : std::uint8_t {};

/// The base class for a specialisation of TypeOf.
template <tutti_type kType>
using TypeIs = std::integral_constant<tutti_type, kType>;

/// Maps a C++ type to its #tutti_type. It is defined for `float`, `double`, `std::byte`, the four narrow
/// formats and the integers of up to 64 bits except `bool`. To use a class of your own, specialise it and
/// derive the specialisation from `TypeIs`.
template <class T>
struct TypeOf {};
/// @cond
template <class T>
requires(std::is_integral_v<T> && !std::is_same_v<T, bool> && sizeof(T) <= 8) struct TypeOf<T>
    : TypeIs<static_cast<tutti_type>(2 * std::countr_zero(sizeof(T)) +
                                     (std::is_signed_v<T> ? TUTTI_I8 : TUTTI_U8))> {
};
template <>
struct TypeOf<std::byte> : TypeIs<TUTTI_U8> {};
template <>
struct TypeOf<float> : TypeIs<TUTTI_F32> {};
template <>
struct TypeOf<double> : TypeIs<TUTTI_F64> {};
template <>
struct TypeOf<Float16> : TypeIs<TUTTI_F16> {};
template <>
struct TypeOf<BFloat16> : TypeIs<TUTTI_BF16> {};
template <>
struct TypeOf<Float8E4M3> : TypeIs<TUTTI_F8_E4M3> {};
template <>
struct TypeOf<Float8E5M2> : TypeIs<TUTTI_F8_E5M2> {};

/// @endcond

/// A type that can be the element of a buffer, because TypeOf is defined for it.
template <class T>
concept Element = requires {
  TypeOf<T>::value;
};

/// A view of typed elements, which does not own them. A call takes it as `Input` or `Output`.
template <class Void>
struct BasicBuffer {
  /// Makes `{}`, which stands for a buffer that this rank does not need. It has no type.
  BasicBuffer() = default;
  /// Views `elements` elements of the given type, starting at `first`.
  BasicBuffer(Void* first, std::size_t elements, tutti_type element_type)
      : data(first), count(elements), type(element_type) {}

  /// Views a contiguous range. A temporary container is not accepted, because a call may run later.
  template <std::ranges::contiguous_range Range>
  requires(Element<std::ranges::range_value_t<Range>>&& std::is_convertible_v<
           decltype(std::ranges::data(std::declval<Range&>())), Void*>&& std::ranges::borrowed_range<Range>)
      BasicBuffer(Range&& range)  // NOLINT(bugprone-forwarding-reference-overload): a buffer is no range.
      : BasicBuffer(std::ranges::data(range), std::ranges::size(range),
                    TypeOf<std::ranges::range_value_t<Range>>::value) {}

  /// Converts an `Output` to an `Input`.
  template <class Mutable>
  requires std::is_convertible_v<Mutable*, Void*> BasicBuffer(const BasicBuffer<Mutable>& other)
      : BasicBuffer(other.data, other.count, other.type) {}

  /// The first element.
  Void* data = nullptr;
  /// The number of elements.
  std::size_t count = 0;
  /// The type of the elements.
  tutti_type type = TUTTI_TYPE_MAX_ENUM;
};

/// A buffer that a call reads.
using Input = BasicBuffer<const void>;
/// A buffer that a call writes.
using Output = BasicBuffer<void>;

/// An array in shareable memory, which can be registered as a window. It is a contiguous range, and can be
/// moved but not copied. See tutti_mem_alloc().
template <Element T>
class SharedArray {
 public:
  /// Allocates `count` elements, all zero.
  explicit SharedArray(std::size_t count)
      : memory_(detail::create(tutti_mem_alloc, count > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T))),
        count_(count) {}

  /// Returns the address of the first element.
  T* data() const { return static_cast<T*>(memory_.get()); }
  /// Returns the number of elements, which is 0 after a move.
  std::size_t size() const { return memory_ ? count_ : 0; }
  /// Returns an iterator to the first element.
  T* begin() const { return data(); }
  /// Returns an iterator past the last element.
  T* end() const { return data() + size(); }
  /// Returns an element, without checking the index.
  T& operator[](std::size_t index) const { return data()[index]; }

 private:
  detail::Handle<void, tutti_mem_free> memory_;
  std::size_t count_;
};

/// @}

}  // namespace tutti

#endif
