#include "mpi/calls/ordered_reduction.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "mpi/calls/scratch.hpp"

namespace tutti::mpi {
namespace {

// Up to here a rank fetches the whole of all operands, which takes one step instead of two.
constexpr std::size_t kLongestGathered = 32768;
// What a rank sends in one round. It stays in the cache.
constexpr std::size_t kRoundBytes = 262144;
constexpr std::size_t kShortestSlice = 4096;

// Its name keeps a peer's call from matching if that has another result, type or operator.
tutti_type wire_type_for(const Arithmetic& arithmetic, Result result) {
  constexpr std::size_t kChoices = 16;
  static constinit std::array<std::atomic<tutti_type>, 2 * kChoices * kChoices> known{};
  const std::size_t index =
      ((result == Result::prefix ? kChoices : 0) + arithmetic.op.op) * kChoices + arithmetic.type.number;
  tutti_type type = known[index].load(std::memory_order_relaxed);
  if (type != tutti_type{}) return type;
  check(tutti_type_named(&type, fmt::format("scan {}", index).c_str(), TUTTI_U8));
  known[index].store(type, std::memory_order_relaxed);
  return type;
}

class OrderedReduction {
 public:
  OrderedReduction(const Call& call, const Arithmetic& arithmetic, Result result, int root)
      : call_(call), arithmetic_(arithmetic), result_(result), root_(root), ranks_(call.size()) {
    if (is_backed()) wire_type_ = wire_type_for(arithmetic, result);
  }

  void run(const std::byte* in, std::byte* out, std::size_t elements) {
    if (ranks_ == 2 && is_backed()) return scan_pair(in, out, elements);
    if (elements <= 1 || arithmetic_.bytes(elements) * ranks_ <= kLongestGathered)
      return run_whole(in, out, elements);
    const std::size_t slice = std::max(kRoundBytes / ranks_, kShortestSlice) / arithmetic_.type.size;
    const std::size_t longest = arithmetic_.bytes(std::min(slice, (elements + ranks_ - 1) / ranks_));
    // An exclusive prefix is sent from one block before the operands, and the last round may need padding.
    std::byte* const memory = scratch_.allocate((2 * ranks_ + 1) * longest);
    operands_ = memory + longest;
    std::byte* const padded = operands_ + ranks_ * longest;
    std::memset(memory, 0, longest);
    for (std::size_t first = 0; first < elements; first += slice * ranks_) {
      const std::size_t length = std::min(elements - first, slice * ranks_);
      const std::size_t offset = arithmetic_.bytes(first);
      const std::size_t bytes = arithmetic_.bytes(length);
      resize_blocks((length + ranks_ - 1) / ranks_);
      if (length % ranks_ == 0) {
        run_sliced(in + offset, out != nullptr ? out + offset : padded);
        continue;
      }
      std::memcpy(padded, in + offset, bytes);
      std::memset(padded + bytes, 0, ranks_ * bytes_ - bytes);
      run_sliced(padded, padded);
      if (out != nullptr) std::memcpy(out + offset, padded, bytes);
    }
  }

 private:
  bool is_backed() const { return call_.attachment().backing() != nullptr; }
  bool is_scan() const { return result_ >= Result::prefix; }
  std::byte* block(int rank) const { return operands_ + rank * static_cast<std::ptrdiff_t>(bytes_); }
  void resize_blocks(std::size_t elements) {
    bytes_ = arithmetic_.bytes(elements);
    numbers_ = arithmetic_.numbers(elements);
  }

  // The first of two ranks needs nothing, and so waits for nothing.
  void scan_pair(const std::byte* in, std::byte* out, std::size_t elements) {
    resize_blocks(elements);
    const bool is_first = call_.rank() == 0;
    const bool combines = !is_first && result_ == Result::prefix;
    // Numbers are combined where they lie only if they are aligned, and the input outlasts the broadcast.
    const auto addresses = reinterpret_cast<std::uintptr_t>(in) | reinterpret_cast<std::uintptr_t>(out);
    const bool needs_copy = combines && (in == out || (addresses & (arithmetic_.type.size - 1)) != 0);
    if (needs_copy) {
      operands_ = scratch_.allocate(2 * bytes_);
      std::copy_n(in, bytes_, block(1));
    }
    std::byte* const target = needs_copy ? block(0) : out != nullptr ? out : const_cast<std::byte*>(in);
    check(tutti_broadcast(call_.tutti(), is_first ? in : target, target, bytes_, wire_type_, 0));
    if (combines)
      check(tutti_reduce_local(needs_copy ? block(1) : in, target, numbers_, arithmetic_.type.number,
                               arithmetic_.op.op));
    if (needs_copy) std::copy_n(target, bytes_, out);
  }

  void run_whole(const std::byte* in, std::byte* out, std::size_t elements) {
    resize_blocks(elements);
    operands_ = scratch_.allocate(ranks_ * bytes_);
    gather(in, operands_);
    if (out == nullptr || elements == 0) return;
    const int last = call_.rank() - (result_ == Result::exclusive_prefix ? 1 : 0);
    std::memcpy(out, is_scan() ? accumulate_up_to(last) : combine_all(), bytes_);
  }

  void run_sliced(const std::byte* in, std::byte* out) const {
    all_to_all(in, operands_);
    if (!is_scan()) return gather(combine_all(), out);
    const int shift = result_ == Result::exclusive_prefix ? 1 : 0;
    accumulate_up_to(ranks_ - 1 - shift);
    all_to_all(block(-shift), out);
  }

  void gather(const std::byte* in, std::byte* out) const {
    const auto count = static_cast<int>(bytes_);
    if (is_backed())
      check(tutti_all_gather(call_.tutti(), in, out, bytes_, wire_type_));
    else if (result_ == Result::on_root)
      require_success(library->call(Routine::Gather, in, count, library->byte, out, count, library->byte,
                                    root_, call_.comm()));
    else
      require_success(library->call(Routine::Allgather, in, count, library->byte, out, count, library->byte,
                                    call_.comm()));
  }

  void all_to_all(const std::byte* in, std::byte* out) const {
    const auto count = static_cast<int>(bytes_);
    if (is_backed())
      check(tutti_all_to_all(call_.tutti(), in, out, bytes_, wire_type_));
    else
      require_success(library->call(Routine::Alltoall, in, count, library->byte, out, count, library->byte,
                                    call_.comm()));
  }

  void combine(int from, int into) const {
    check(tutti_reduce_local(block(from), block(into), numbers_, arithmetic_.type.number, arithmetic_.op.op));
  }

  const std::byte* accumulate_up_to(int last) const {
    for (int rank = 1; rank <= last; ++rank) combine(rank - 1, rank);
    return block(last);
  }

  // Tutti's order. Neighbours are combined and then neighbouring pairs, which splits n at the largest power
  // of two below it.
  template <class RankOf>
  void combine_tree(std::size_t count, RankOf rank_of) const {
    for (std::size_t distance = 1; distance < count; distance *= 2)
      for (std::size_t left = 0; left + distance < count; left += 2 * distance)
        combine(rank_of(left + distance), rank_of(left));
  }

  const std::byte* combine_all() const {
    const std::vector<std::vector<int>>& hosts = call_.attachment().hosts();
    for (const std::vector<int>& host : hosts)
      combine_tree(host.size(), [&](std::size_t at) { return host[at]; });
    combine_tree(hosts.size(), [&](std::size_t at) { return hosts[at].front(); });
    return block(0);
  }

  const Call& call_;
  const Arithmetic& arithmetic_;
  Result result_;
  int root_;
  int ranks_;
  tutti_type wire_type_ = TUTTI_U8;
  Scratch scratch_;
  // One block from each rank, each of so many bytes and numbers.
  std::byte* operands_ = nullptr;
  std::size_t bytes_ = 0;
  std::size_t numbers_ = 0;
};

}  // namespace

[[gnu::noinline]] void reduce_in_order(const Call& call, const Arithmetic& arithmetic, const void* in,
                                       void* out, std::size_t elements, Result result, int root) {
  OrderedReduction(call, arithmetic, result, root)
      .run(static_cast<const std::byte*>(in), static_cast<std::byte*>(out), elements);
}

}  // namespace tutti::mpi
