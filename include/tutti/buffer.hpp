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

// The bits of the formats that C++20 lacks. Specialise TypeOf to use a class of your own instead.
enum class Float16 : std::uint16_t {};
enum class BFloat16 : std::uint16_t {};
enum class Float8E4M3 : std::uint8_t {};
enum class Float8E5M2 : std::uint8_t {};

template <tutti_type kType>
using TypeIs = std::integral_constant<tutti_type, kType>;

template <class T>
struct TypeOf {};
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

template <class T>
concept Element = requires {
  TypeOf<T>::value;
};

// A view of typed elements, made from any contiguous range that is no temporary container, since a call may
// run later. `{}` stands for a buffer that the rank lacks, and has no type.
template <class Void>
struct BasicBuffer {
  BasicBuffer() = default;
  BasicBuffer(Void* first, std::size_t elements, tutti_type element_type)
      : data(first), count(elements), type(element_type) {}

  template <std::ranges::contiguous_range Range>
  requires(Element<std::ranges::range_value_t<Range>>&& std::is_convertible_v<
           decltype(std::ranges::data(std::declval<Range&>())), Void*>&& std::ranges::borrowed_range<Range>)
      BasicBuffer(Range&& range)  // NOLINT(bugprone-forwarding-reference-overload): a buffer is no range.
      : BasicBuffer(std::ranges::data(range), std::ranges::size(range),
                    TypeOf<std::ranges::range_value_t<Range>>::value) {}

  template <class Mutable>
  requires std::is_convertible_v<Mutable*, Void*> BasicBuffer(const BasicBuffer<Mutable>& other)
      : BasicBuffer(other.data, other.count, other.type) {}

  Void* data = nullptr;
  std::size_t count = 0;
  tutti_type type = TUTTI_TYPE_MAX_ENUM;
};

using Input = BasicBuffer<const void>;
using Output = BasicBuffer<void>;

// Zeroed memory that can be registered as a window.
template <Element T>
class SharedArray {
 public:
  explicit SharedArray(std::size_t count)
      : memory_(detail::create(tutti_mem_alloc, count > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T))),
        count_(count) {}

  T* data() const { return static_cast<T*>(memory_.get()); }
  std::size_t size() const { return memory_ ? count_ : 0; }
  T* begin() const { return data(); }
  T* end() const { return data() + size(); }
  T& operator[](std::size_t index) const { return data()[index]; }

 private:
  detail::Handle<void, tutti_mem_free> memory_;
  std::size_t count_;
};

}  // namespace tutti

#endif
