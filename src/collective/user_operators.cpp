#include "collective/user_operators.hpp"

#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/error.hpp"
#include "check/reference.hpp"
#include "kernels/float_mode.hpp"
#include "kernels/kernels.hpp"

namespace tutti::core {
namespace {

// Handles are unique in the process, so that one used on the wrong communicator is refused.
tutti_op next_handle() {
  constexpr unsigned kFirst = 1U << 16;
  constexpr unsigned kCount = 1U << 30;
  static std::atomic<unsigned> made{0};
  return static_cast<tutti_op>(kFirst + made.fetch_add(1, std::memory_order_relaxed) % kCount);
}

Scalar whole_weight(double scalar, tutti_type type) {
  const int bits = 8 * kTypes[type].size;
  const double lowest = is_signed(type) ? -std::ldexp(1, bits - 1) : 0;
  if (scalar != std::trunc(scalar) || scalar < lowest || scalar >= lowest + std::ldexp(1, bits))
    fail(TUTTI_INVALID_ARGUMENT,
         "the scalar {} is no value of {}; convert the elements to a type that holds it", scalar,
         kTypes[type].label);
  return scalar < 0 ? std::bit_cast<Scalar>(static_cast<std::int64_t>(scalar))
                    : std::bit_cast<Scalar>(static_cast<std::uint64_t>(scalar));
}

Scalar real_weight(double scalar, tutti_type type) {
  const StandardFloatMode mode;
  const Scalar weight = encode(weight_type(type), scalar);
  const double kept = decode(weight_type(type), weight);
  if (std::isfinite(scalar) && std::abs(kept - scalar) > std::abs(scalar) * 0x1p-24)
    fail(TUTTI_INVALID_ARGUMENT,
         "the scalar {} lies outside the range of f32, in which {} is summed; convert the elements to f64",
         scalar, kTypes[type].name);
  return weight;
}

tutti_type checked_base_of(tutti_type type) {
  element_size(type);
  return base_of(type);
}

}  // namespace

Scalar Weight::read_source() const {
  Scalar element;
  std::memcpy(element.bytes.data(), source, element_size(type));
  if (weight_type(type) == type) return element;
  Scalar widened;
  best_kernels().conversions[type].widen(widened.bytes.data(), element.bytes.data(), 1);
  return widened;
}

tutti_op UserOperators::create(const void* scalar, tutti_type type, bool deferred) {
  const Weight weight{{}, scalar, checked_base_of(type)};
  return add(deferred ? weight : Weight{weight.read(), nullptr, weight.type});
}

tutti_op UserOperators::create(double scalar, tutti_type type) {
  const tutti_type base = checked_base_of(type);
  return add({kTypes[base].integer ? whole_weight(scalar, base) : real_weight(scalar, base), nullptr, base});
}

tutti_op UserOperators::add(Weight weight) {
  const std::lock_guard lock(mutex_);
  for (;;)
    if (const tutti_op op = next_handle(); entries_.emplace(op, weight).second) return op;
}

void UserOperators::destroy(tutti_op op) {
  const std::lock_guard lock(mutex_);
  if (entries_.erase(op) == 0)
    fail(TUTTI_INVALID_ARGUMENT, "operator {} was not created on this communicator, or is destroyed already",
         static_cast<int>(op));
}

Weight UserOperators::weight(tutti_op op, tutti_type type) const {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(op);
  if (entry == entries_.end())
    fail(TUTTI_INVALID_ARGUMENT,
         "operator {} is unknown; use a tutti_op constant or one created on this communicator",
         static_cast<int>(op));
  if (entry->second.type != base_of(type))
    fail(TUTTI_INVALID_ARGUMENT, "the operator was created for {} but the call has {}",
         type_name(entry->second.type), type_name(type));
  return entry->second;
}

}  // namespace tutti::core
