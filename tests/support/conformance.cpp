#include "support/conformance.hpp"

#include <algorithm>

namespace tutti::test {
namespace {

constexpr Word kUntouched = 0xdeadbeef;
// Odd, so that buffers are aligned to their elements and no more.
constexpr std::size_t kGuard = 17;

using In = std::span<const Word>;
using Out = std::span<Word>;

// `block_of(rank)` for all ranks, one after another.
template <class BlockOf>
Words joined(int ranks, BlockOf block_of) {
  Words all;
  for (int rank = 0; rank < ranks; ++rank) std::ranges::copy(block_of(rank), std::back_inserter(all));
  return all;
}

}  // namespace

Words words_of(int rank, std::size_t count, std::size_t first) {
  Words words(count);
  for (std::size_t index = 0; index < count; ++index) words[index] = word_of(rank, first + index);
  return words;
}

Words sums_of(int ranks, std::size_t count, std::size_t first) {
  Words sums(count);
  for (int rank = 0; rank < ranks; ++rank)
    for (std::size_t index = 0; index < count; ++index) sums[index] += word_of(rank, first + index);
  return sums;
}

testing::AssertionResult same(In found, In wanted) {
  if (std::ranges::equal(found, wanted)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "first difference at "
                                     << std::ranges::mismatch(found, wanted).in1 - found.begin() << " of "
                                     << wanted.size();
}

std::size_t arena_words(int ranks, std::size_t count) { return 2 * count * ranks + 3 * kGuard; }

void expect_collectives(const Comm& comm, Out arena, std::size_t count, bool in_place, int root) {
  const int rank = comm.rank();
  const int ranks = comm.size();
  const std::size_t all = count * ranks;
  const std::size_t own = count * rank;
  arena = arena.first(arena_words(ranks, count));

  // An empty `wanted` means that the output, of `out_count` words, must stay as it is.
  const auto expect = [&](const char* name, std::size_t in_count, std::size_t out_count, const Words& wanted,
                          auto call) {
    const std::size_t in_at = kGuard + (in_place && in_count < out_count ? own : 0);
    const std::size_t out_at = !in_place ? all + 2 * kGuard : kGuard + (out_count < in_count ? own : 0);
    std::ranges::fill(arena, kUntouched);
    std::ranges::copy(words_of(rank, in_count), &arena[in_at]);
    Words after(arena.begin(), arena.end());
    std::ranges::copy(wanted, &after[out_at]);
    call(arena.subspan(in_at, in_count), arena.subspan(out_at, out_count));
    EXPECT_TRUE(same(arena, after)) << name << " of " << count << (in_place ? " in place" : "") << ", root "
                                    << root;
  };
  const auto at_root = [&](const Words& words) { return rank == root ? words : Words{}; };
  const Words gathered = joined(ranks, [&](int peer) { return words_of(peer, count); });

  expect("all_reduce", count, count, sums_of(ranks, count),
         [&](In in, Out out) { comm.all_reduce(in, out); });
  expect("reduce", count, count, at_root(sums_of(ranks, count)),
         [&](In in, Out out) { comm.reduce(in, out, TUTTI_SUM, root); });
  expect("broadcast", count, count, words_of(root, count),
         [&](In in, Out out) { comm.broadcast(in, out, root); });
  expect("reduce_scatter", all, count, sums_of(ranks, count, own),
         [&](In in, Out out) { comm.reduce_scatter(in, out); });
  expect("all_gather", count, all, gathered, [&](In in, Out out) { comm.all_gather(in, out); });
  expect("gather", count, all, at_root(gathered), [&](In in, Out out) { comm.gather(in, out, root); });
  expect("scatter", all, count, words_of(root, count, own),
         [&](In in, Out out) { comm.scatter(in, out, root); });
  expect("all_to_all", all, all, joined(ranks, [&](int peer) { return words_of(peer, count, own); }),
         [&](In in, Out out) { comm.all_to_all(in, out); });
}

void expect_collectives(const Comm& comm, std::size_t count, bool in_place, int root) {
  Words arena(arena_words(comm.size(), count));
  expect_collectives(comm, arena, count, in_place, root);
}

}  // namespace tutti::test
