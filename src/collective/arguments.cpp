#include "collective/arguments.hpp"

#include <utility>

namespace tutti::core {
namespace {

// Addresses as numbers, since they belong to different objects.
struct Range {
  Range(const Layout& layout, Extent extent)
      : begin(reinterpret_cast<std::uintptr_t>(layout.base) + extent.offset), end(begin + extent.bytes) {}
  explicit Range(const Layout& layout) : Range(layout, Extent{0, layout.reach}) {}
  Range(const Layout& layout, int block) : Range(layout, Extent{layout.offset(block), layout.bytes(block)}) {}

  bool operator==(const Range&) const = default;
  bool overlaps(const Range& other) const { return std::max(begin, other.begin) < std::min(end, other.end); }

  std::uintptr_t begin;
  std::uintptr_t end;
};

[[noreturn]] void refuse_overlap(const Meaning& meaning) {
  const char* rule = meaning.in.shape == meaning.out.shape ? "the same pointer twice"
                     : meaning.in.shape == Shape::whole    ? "this rank's block of `out` as `in`"
                                                           : "this rank's block of `in` as `out`";
  throw Error(TUTTI_CAUSE_OVERLAP,
              fmt::format("`in` and `out` overlap; separate them, or pass {} to work in place", rule));
}

// `count_of(block)` is in elements.
template <class CountOf>
Layout uneven_layout(std::span<Extent> table, CountOf count_of, const std::size_t* offsets,
                     std::size_t element) {
  Layout layout{.table = table.data()};
  for (std::size_t block = 0; block < table.size(); ++block) {
    const std::size_t bytes = bytes_of(count_of(block), element);
    // The offset of an empty block means nothing.
    const std::size_t offset = bytes == 0           ? 0
                               : offsets != nullptr ? bytes_of(offsets[block], element)
                                                    : layout.reach;
    table[block] = {offset, bytes};
    layout.reach = std::max(layout.reach, bytes_of(offset + bytes, 1));
  }
  return layout;
}

// The blocks of a buffer that are not empty, each with its number, in the order of their addresses.
using Blocks = std::pmr::vector<std::pair<Range, int>>;

Blocks sorted_blocks(const Layout& layout, int count, std::pmr::memory_resource* arena) {
  Blocks blocks(arena);
  blocks.reserve(count);
  for (int block = 0; block < count; ++block)
    if (layout.bytes(block) != 0) blocks.emplace_back(Range(layout, block), block);
  std::ranges::sort(blocks, {}, [](const auto& entry) { return entry.first.begin; });
  return blocks;
}

void require_disjoint_blocks(const Layout& out, int ranks, std::pmr::memory_resource* arena) {
  const Blocks blocks = sorted_blocks(out, ranks, arena);
  const auto clash = std::ranges::adjacent_find(
      blocks, [](const auto& a, const auto& b) { return a.first.overlaps(b.first); });
  if (clash != blocks.end())
    fail(TUTTI_INVALID_ARGUMENT, "output blocks {} and {} overlap; correct the offsets",
         std::min(clash[0].second, clash[1].second), std::max(clash[0].second, clash[1].second));
}

}  // namespace

void CheckedCall::refuse_buffer(const void* data, std::size_t bytes, const char* name,
                                std::size_t alignment) {
  if (data == nullptr) fail(TUTTI_INVALID_ARGUMENT, "`{}` is NULL but must hold {} bytes", name, bytes);
  fail(TUTTI_INVALID_ARGUMENT, "`{}` is not aligned to its {}-byte elements", name, alignment);
}

Operator CheckedCall::check_rare_operator(tutti_op given, tutti_type type, const UserOperators& operators) {
  if (is_constant(given)) return operator_of(given, type);
  weight = operators.weight(given, type);
  variant = kUnique;
  return Operator::premul_sum;
}

void CheckedCall::check_overlap(const Meaning& meaning, int rank, int ranks) {
  if (!extents_.empty()) {
    check_uneven_overlap(meaning, rank, ranks);
  } else {
    const Alias alias = meaning.alias(rank);
    const auto block = [](const Layout& layout, int index) {
      return Range(layout, {index * layout.stride, layout.stride});
    };
    if (block(binding.in, alias.in) != block(binding.out, alias.out)) refuse_overlap(meaning);
    in_place = true;
    variant |= kInPlaceVariant;
  }
  binding.overwrites_input = in_place && meaning.in.blocks(ranks) >= meaning.out.blocks(ranks);
}

void CheckedCall::lay_out_uneven(const Arguments& arguments, Operator op, int rank, int ranks) {
  const RoutineInfo& info = info_of(arguments.routine);
  const Meaning& meaning = meaning_of(info.collective);
  const UnevenCounts& uneven = *arguments.uneven;
  const std::size_t element = element_size(arguments.type);
  const auto size = static_cast<std::size_t>(ranks);

  std::span<const std::size_t> shared;
  const bool has_matrix = arguments.routine == Routine::all_to_all_matrix;
  if (info.counts == Counts::shared) {
    const std::size_t* counts = has_matrix        ? uneven.matrix
                                : meaning.reduces ? uneven.in.counts
                                                  : uneven.out.counts;
    if (counts == nullptr)
      fail(TUTTI_INVALID_ARGUMENT, "the counts are NULL; pass one for each {}",
           has_matrix ? "pair of ranks" : "rank");
    shared = {counts, has_matrix ? size * size : size};
  }
  std::uint64_t total = 0;
  std::uint64_t checksum = 0;
  for (const std::size_t count : shared) {
    longest_block = std::max(longest_block, bytes_of(count, element));
    total += count;
    checksum = mix(checksum + 1, count);
  }
  signature = {arguments.routine, total,
               arguments.type,    op,
               arguments.root,    static_cast<std::uint32_t>(checksum >> 32)};

  variant = kUnique;
  extents_.resize(2 * size);
  const auto lay_out = [&](Side side, CountArrays arrays, bool is_input) -> Layout {
    if (!side.exists_on(rank, arguments.root)) return {};
    if (side.shape == Shape::whole)
      return even_layout(side, ranks, shared.empty() ? arguments.count : shared[rank], element);
    if (!has_matrix && arrays.counts == nullptr)
      fail(TUTTI_INVALID_ARGUMENT, "the counts are NULL; pass one for each rank");
    const auto count_of = [&](std::size_t peer) {
      return has_matrix ? shared[is_input ? rank * size + peer : peer * size + rank] : arrays.counts[peer];
    };
    return uneven_layout(std::span(extents_).subspan(is_input ? 0 : size, size), count_of, arrays.offsets,
                         element);
  };
  binding.in = lay_out(meaning.in, uneven.in, true);
  binding.out = lay_out(meaning.out, uneven.out, false);
  for (int block = 0; block < ranks; ++block)
    longest_block = std::max({longest_block, binding.in.bytes(block), binding.out.bytes(block)});
  // Without offsets they lie side by side.
  if (binding.out.table != nullptr && uneven.out.offsets != nullptr)
    require_disjoint_blocks(binding.out, ranks, extents_.get_allocator().resource());

  if (!meaning.in.exists_on(rank, arguments.root) || !meaning.out.exists_on(rank, arguments.root)) return;
  const std::size_t sent = binding.in.bytes(meaning.in.shape == Shape::per_rank ? rank : 0);
  const std::size_t expected = binding.out.bytes(meaning.out.shape == Shape::per_rank ? rank : 0);
  if (sent != expected)
    fail(TUTTI_INVALID_ARGUMENT,
         "rank {} sends {} elements to itself but expects {}; make the two counts equal", rank,
         sent / element, expected / element);
}

void CheckedCall::check_uneven_overlap(const Meaning& meaning, int rank, int ranks) {
  const Alias alias = meaning.alias(rank);
  const Blocks outputs =
      sorted_blocks(binding.out, meaning.out.blocks(ranks), extents_.get_allocator().resource());
  for (int in_block = 0; in_block < meaning.in.blocks(ranks); ++in_block) {
    const Range in(binding.in, in_block);
    // They are disjoint, so an input that equals one overlaps no other.
    const auto out =
        std::ranges::upper_bound(outputs, in.begin, {}, [](const auto& entry) { return entry.first.end; });
    if (out == outputs.end() || !in.overlaps(out->first)) continue;
    if (in == out->first && in_block - alias.in == out->second - alias.out) in_place = true;
    // The blocks of an all-to-all move about, so in place they may overlap in any way.
    else if (meaning.in.shape == meaning.out.shape)
      input_in_the_way = true;
    else
      refuse_overlap(meaning);
  }
}

void CheckedCall::detach_input(Scratch& scratch) {
  Extent whole{0, binding.in.reach};
  const auto blocks =
      binding.in.table != nullptr ? std::span(extents_).first(extents_.size() / 2) : std::span(&whole, 1);
  std::size_t bytes = 0;
  for (const Extent& extent : blocks) bytes += extent.bytes;
  const std::byte* const original = std::exchange(binding.in.base, scratch.allocate(bytes));
  binding.in.reach = 0;
  for (Extent& extent : blocks) {
    scratch.copy(binding.in.base + binding.in.reach, original + extent.offset, extent.bytes);
    extent.offset = std::exchange(binding.in.reach, binding.in.reach + extent.bytes);
  }
  in_place = input_in_the_way = binding.overwrites_input = false;
  variant = kUnique;
}

std::byte* HostScratch::allocate(std::size_t bytes) {
  memory_ = std::make_unique_for_overwrite<std::byte[]>(bytes);  // NOLINT(*-avoid-c-arrays)
  return memory_.get();
}

}  // namespace tutti::core
