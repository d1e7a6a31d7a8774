/* Shuffles, votes and reductions among the lanes of a warp. */
#pragma once

#include <tutti_compat/kernel/runtime.h>

#include <type_traits>

namespace tutti_compat {
inline namespace TUTTI_COMPAT_VENDOR {

#ifdef __HIPCC__
using Mask = unsigned long long;
#else
using Mask = unsigned;
#endif

inline unsigned rank_in_block() {
  return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}
inline unsigned lane() { return rank_in_block() % warpSize; }
inline Meeting of_mask(Mask mask) { return {mask, 0}; }
inline Meeting at_line(unsigned line) { return {0, line}; }

template <class Item>
uint64_t bits_of(const Item& value, size_t offset = 0) {
  uint64_t bits = 0;
  __builtin_memcpy(&bits, reinterpret_cast<const char*>(&value) + offset,
                   sizeof value - offset < sizeof bits ? sizeof value - offset : sizeof bits);
  return bits;
}

template <class Item>
Item from_lane(Meeting meeting, Item value, unsigned source) {
  for (size_t offset = 0; offset < sizeof value; offset += sizeof(uint64_t)) {
    const uint64_t bits = exchange(meeting, bits_of(value, offset), source).value;
    __builtin_memcpy(reinterpret_cast<char*>(&value) + offset, &bits,
                     sizeof value - offset < sizeof bits ? sizeof value - offset : sizeof bits);
  }
  return value;
}

/* `width` cuts the warp into segments. A lane whose source is out of reach reads itself. */
inline unsigned lane_at(int index, unsigned width) {
  return lane() / width * width + static_cast<unsigned>(index) % width;
}
inline unsigned lane_below(unsigned distance, unsigned width) {
  return lane() % width < distance ? lane() : lane() - distance;
}
inline unsigned lane_above(unsigned distance, unsigned width) {
  return width - lane() % width <= distance ? lane() : lane() + distance;
}
inline unsigned lane_across(int flipped, unsigned width) {
  const unsigned other = lane() ^ static_cast<unsigned>(flipped);
  return other / width > lane() / width ? lane() : other;
}

inline Exchange vote(Meeting meeting, bool yes) { return exchange(meeting, yes, 0); }

/* Calls `visit` with the number and the value of each lane that is present, in order. */
template <class Item, class Visit>
void visit_lanes(Meeting meeting, Item value, Visit visit) {
  const Lanes present = vote(meeting, true).present;
  for (Lanes rest = present; rest != 0; rest &= rest - 1) {
    const unsigned source = static_cast<unsigned>(__builtin_ctzll(rest));
    visit(source, from_lane(Meeting{present, 0}, value, source));
  }
}

template <class Item, class Combine>
Item reduce_lanes(Meeting meeting, Item value, Combine combine) {
  Item result = value;
  bool is_first = true;
  visit_lanes(meeting, value, [&](unsigned, Item other) {
    result = is_first ? other : static_cast<Item>(combine(result, other));
    is_first = false;
  });
  return result;
}

template <class Item>
Mask lanes_matching(Meeting meeting, Item value) {
  Mask equal = 0;
  visit_lanes(meeting, bits_of(value), [&](unsigned source, uint64_t other) {
    if (other == bits_of(value)) equal |= Mask{1} << source;
  });
  return equal;
}

}  // namespace TUTTI_COMPAT_VENDOR
}  // namespace tutti_compat

#define TUTTI_COMPAT_SHUFFLE(name, Operand, source)                                              \
  template <class Item>                                                                          \
  static inline Item name##_sync(tutti_compat::Mask mask, Item value, Operand operand,           \
                                 int width = warpSize) {                                         \
    return tutti_compat::from_lane(tutti_compat::of_mask(mask), value,                           \
                                   tutti_compat::source(operand, static_cast<unsigned>(width))); \
  }                                                                                              \
  template <class Item>                                                                          \
  static inline Item name(Item value, Operand operand, int width = warpSize,                     \
                          unsigned line = __builtin_LINE()) {                                    \
    return tutti_compat::from_lane(tutti_compat::at_line(line), value,                           \
                                   tutti_compat::source(operand, static_cast<unsigned>(width))); \
  }
TUTTI_COMPAT_SHUFFLE(__shfl, int, lane_at)
TUTTI_COMPAT_SHUFFLE(__shfl_up, unsigned, lane_below)
TUTTI_COMPAT_SHUFFLE(__shfl_down, unsigned, lane_above)
TUTTI_COMPAT_SHUFFLE(__shfl_xor, int, lane_across)
#undef TUTTI_COMPAT_SHUFFLE

#define TUTTI_COMPAT_VOTE(Result, name, answer)                                                     \
  static inline Result name##_sync(tutti_compat::Mask mask, int yes) {                              \
    const tutti_compat::Exchange votes = tutti_compat::vote(tutti_compat::of_mask(mask), yes != 0); \
    return static_cast<Result>(answer);                                                             \
  }                                                                                                 \
  static inline Result name(int yes, unsigned line = __builtin_LINE()) {                            \
    const tutti_compat::Exchange votes = tutti_compat::vote(tutti_compat::at_line(line), yes != 0); \
    return static_cast<Result>(answer);                                                             \
  }
TUTTI_COMPAT_VOTE(tutti_compat::Mask, __ballot, votes.nonzero)
TUTTI_COMPAT_VOTE(int, __any, votes.nonzero != 0)
TUTTI_COMPAT_VOTE(int, __all, votes.nonzero == votes.present)
TUTTI_COMPAT_VOTE(int, __uni, votes.nonzero == 0 || votes.nonzero == votes.present)
#undef TUTTI_COMPAT_VOTE

#define TUTTI_COMPAT_REDUCE(name, result)                                     \
  template <class Item>                                                       \
  static inline Item name(tutti_compat::Mask mask, Item value) {              \
    return tutti_compat::reduce_lanes(tutti_compat::of_mask(mask), value,     \
                                      [](Item a, Item b) { return result; }); \
  }
TUTTI_COMPAT_REDUCE(__reduce_add_sync, (a + b))
TUTTI_COMPAT_REDUCE(__reduce_min_sync, (b < a ? b : a))
TUTTI_COMPAT_REDUCE(__reduce_max_sync, (a < b ? b : a))
TUTTI_COMPAT_REDUCE(__reduce_and_sync, (a & b))
TUTTI_COMPAT_REDUCE(__reduce_or_sync, (a | b))
TUTTI_COMPAT_REDUCE(__reduce_xor_sync, (a ^ b))
#undef TUTTI_COMPAT_REDUCE

static inline void __syncwarp(tutti_compat::Mask mask = ~tutti_compat::Mask{0}) { __ballot_sync(mask, 0); }
static inline tutti_compat::Mask __activemask(unsigned line = __builtin_LINE()) { return __ballot(1, line); }

template <class Item>
static inline tutti_compat::Mask __match_any_sync(tutti_compat::Mask mask, Item value) {
  return tutti_compat::lanes_matching(tutti_compat::of_mask(mask), value);
}

template <class Item>
static inline tutti_compat::Mask __match_all_sync(tutti_compat::Mask mask, Item value, int* all_match) {
  const tutti_compat::Mask equal = __match_any_sync(mask, value);
  *all_match = equal == __ballot_sync(mask, 1);
  return *all_match != 0 ? mask : 0;
}

#ifdef __HIPCC__
static inline unsigned __lane_id() { return tutti_compat::lane(); }
#endif
