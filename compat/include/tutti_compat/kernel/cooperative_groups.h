/* Blocks, tiles, the active lanes and the grid as groups, with their reductions and scans. */
#pragma once

#if defined(__CUDACC__) || defined(__HIPCC__)
#include <tutti_compat/kernel/language.h>

namespace cooperative_groups {
inline namespace TUTTI_COMPAT_VENDOR {

class thread_block {
 public:
  static void sync() { __syncthreads(); }
  static unsigned thread_rank() { return tutti_compat::rank_in_block(); }
  static unsigned size() { return blockDim.x * blockDim.y * blockDim.z; }
  static unsigned num_threads() { return size(); }
  static dim3 group_index() { return blockIdx; }
  static dim3 thread_index() { return threadIdx; }
  static dim3 group_dim() { return blockDim; }
  static dim3 dim_threads() { return blockDim; }
};

class grid_group {
 public:
  using Count = unsigned long long;

  static void sync() { tutti_compat::sync_grid(); }
  static Count block_rank() { return (Count{blockIdx.z} * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x; }
  static Count num_blocks() { return Count{gridDim.x} * gridDim.y * gridDim.z; }
  static Count thread_rank() { return block_rank() * thread_block::size() + thread_block::thread_rank(); }
  static Count size() { return num_blocks() * thread_block::size(); }
  static Count num_threads() { return size(); }
  static bool is_valid() { return tutti_compat::is_cooperative(); }
  static dim3 group_dim() { return gridDim; }
  static dim3 group_index() { return blockIdx; }
  static dim3 block_index() { return blockIdx; }
  static dim3 dim_blocks() { return gridDim; }
};

/* Some lanes of one warp, numbered in their order. */
class coalesced_group {
 public:
  explicit coalesced_group(tutti_compat::Mask lanes, unsigned rank = 0, unsigned groups = 1)
      : lanes_(lanes), meta_rank_(rank), meta_size_(groups) {}

  void sync() const { __syncwarp(lanes_); }
  unsigned size() const { return static_cast<unsigned>(__builtin_popcountll(lanes_)); }
  unsigned num_threads() const { return size(); }
  unsigned thread_rank() const { return rank_of(tutti_compat::lane()); }
  unsigned meta_group_rank() const { return meta_rank_; }
  unsigned meta_group_size() const { return meta_size_; }

  template <class Item>
  Item shfl(Item value, unsigned rank) const {
    tutti_compat::Lanes rest = lanes_;
    for (rank %= size(); rank != 0; --rank) rest &= rest - 1;
    return __shfl_sync(lanes_, value, __builtin_ctzll(rest));
  }
  template <class Item>
  Item shfl_up(Item value, unsigned distance) const {
    return shfl(value, thread_rank() - (thread_rank() < distance ? 0 : distance));
  }
  template <class Item>
  Item shfl_down(Item value, unsigned distance) const {
    return shfl(value, thread_rank() + (size() - thread_rank() <= distance ? 0 : distance));
  }
  template <class Item>
  Item shfl_xor(Item value, unsigned flipped) const {
    return shfl(value, (thread_rank() ^ flipped) < size() ? thread_rank() ^ flipped : thread_rank());
  }
  int any(int yes) const { return __any_sync(lanes_, yes); }
  int all(int yes) const { return __all_sync(lanes_, yes); }
  tutti_compat::Mask ballot(int yes) const { return by_rank(__ballot_sync(lanes_, yes)); }
  template <class Item>
  tutti_compat::Mask match_any(Item value) const {
    return by_rank(__match_any_sync(lanes_, value));
  }
  template <class Item>
  tutti_compat::Mask match_all(Item value, int& all_match) const {
    return by_rank(__match_all_sync(lanes_, value, &all_match));
  }

  tutti_compat::Mask lanes() const { return lanes_; }

 private:
  unsigned rank_of(unsigned lane) const {
    return static_cast<unsigned>(__builtin_popcountll(lanes_ & ((tutti_compat::Lanes{1} << lane) - 1)));
  }
  tutti_compat::Mask by_rank(tutti_compat::Lanes lanes) const {
    tutti_compat::Mask ranks = 0;
    for (; lanes != 0; lanes &= lanes - 1)
      ranks |= tutti_compat::Mask{1} << rank_of(static_cast<unsigned>(__builtin_ctzll(lanes)));
    return ranks;
  }

  tutti_compat::Mask lanes_;
  unsigned meta_rank_;
  unsigned meta_size_;
};

/* The parent is a block or a larger tile. */
template <class Parent>
coalesced_group tiled_partition(const Parent& parent, unsigned size) {
  if (size == 0 || size > warpSize || (size & (size - 1)) != 0)
    tutti_compat::trap("the size of a tile must be a power of two, and at most that of a warp");
  const tutti_compat::Lanes lanes = (~tutti_compat::Lanes{0} >> (64 - size))
                                    << (tutti_compat::lane() / size * size);
  return coalesced_group(static_cast<tutti_compat::Mask>(lanes), parent.thread_rank() / size,
                         (parent.size() + size - 1) / size);
}

template <unsigned kSize, class Parent = void>
class thread_block_tile : public coalesced_group {
 public:
  static_assert(kSize <= warpSize, "Tutti has no tiles that are larger than a warp");
  thread_block_tile(const coalesced_group& lanes) : coalesced_group(lanes) {}
  static constexpr unsigned size() { return kSize; }
  static constexpr unsigned num_threads() { return kSize; }
};

template <unsigned kSize, class Parent>
thread_block_tile<kSize, Parent> tiled_partition(const Parent& parent) {
  return tiled_partition(parent, kSize);
}

template <class Label>
coalesced_group labeled_partition(const coalesced_group& parent, Label label) {
  return coalesced_group(__match_any_sync(parent.lanes(), label));
}
inline coalesced_group binary_partition(const coalesced_group& parent, bool side) {
  return labeled_partition(parent, side);
}

template <class Group, class Function, class... Arguments>
void invoke_one(const Group& group, Function&& function, Arguments&&... arguments) {
  if (group.thread_rank() == 0) function(static_cast<Arguments&&>(arguments)...);
}

/* A block, or some lanes. */
class thread_group {
 public:
  thread_group(thread_block) : lanes_(0) {}
  thread_group(const coalesced_group& lanes) : lanes_(lanes) {}

  void sync() const { is_block() ? thread_block::sync() : lanes_.sync(); }
  unsigned size() const { return is_block() ? thread_block::size() : lanes_.size(); }
  unsigned num_threads() const { return size(); }
  unsigned thread_rank() const { return is_block() ? thread_block::thread_rank() : lanes_.thread_rank(); }

 private:
  bool is_block() const { return lanes_.lanes() == 0; }

  coalesced_group lanes_;
};

inline thread_block this_thread_block() { return {}; }
inline grid_group this_grid() { return {}; }
inline thread_block_tile<1> this_thread() { return tiled_partition(thread_block(), 1); }
inline coalesced_group coalesced_threads(unsigned line = __builtin_LINE()) {
  return coalesced_group(__activemask(line));
}
template <class Group>
void sync(const Group& group) {
  group.sync();
}

#define TUTTI_COMPAT_OPERATOR(name, result)                                     \
  template <class Item>                                                         \
  struct name {                                                                 \
    Item operator()(Item a, Item b) const { return static_cast<Item>(result); } \
  };
TUTTI_COMPAT_OPERATOR(plus, (a + b))
TUTTI_COMPAT_OPERATOR(less, (b < a ? b : a))
TUTTI_COMPAT_OPERATOR(greater, (a < b ? b : a))
TUTTI_COMPAT_OPERATOR(bit_and, (a & b))
TUTTI_COMPAT_OPERATOR(bit_or, (a | b))
TUTTI_COMPAT_OPERATOR(bit_xor, (a ^ b))
#undef TUTTI_COMPAT_OPERATOR

template <class Item, class Combine = plus<Item>>
Item inclusive_scan(const coalesced_group& group, Item value, Combine combine = {}) {
  for (unsigned distance = 1; distance < group.size(); distance *= 2) {
    const Item below = group.shfl_up(value, distance);
    if (group.thread_rank() >= distance) value = combine(below, value);
  }
  return value;
}

template <class Item, class Combine = plus<Item>>
Item exclusive_scan(const coalesced_group& group, Item value, Combine combine = {}) {
  const Item below = group.shfl_up(inclusive_scan(group, value, combine), 1);
  return group.thread_rank() == 0 ? Item() : below;
}

template <class Item, class Combine>
Item reduce(const coalesced_group& group, Item value, Combine combine) {
  return tutti_compat::reduce_lanes(tutti_compat::of_mask(group.lanes()), value, combine);
}

}  // namespace TUTTI_COMPAT_VENDOR
}  // namespace cooperative_groups
#endif
