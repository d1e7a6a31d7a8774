#include <random>

#include "support/conformance.hpp"

namespace tutti::test {
namespace {

using Sizes = std::vector<std::size_t>;
constexpr Word kGap = 0xfeedface;

// Blocks packed in rank order, or else in reverse order with gaps.
struct Spread {
  Spread(Sizes block_counts, bool is_packed)
      : counts(std::move(block_counts)), offsets(counts.size()), packed(is_packed) {
    for (std::size_t step = 0; step < counts.size(); ++step) {
      const std::size_t block = packed ? step : counts.size() - 1 - step;
      offsets[block] = total;
      total += counts[block] + (packed ? 0 : 3);
    }
  }

  Blocks blocks() const { return {counts, packed ? std::span<const std::size_t>() : offsets}; }
  Words blank() const {
    Words buffer(total, kGap);
    return buffer;
  }
  template <class BlockOf>
  Words filled(BlockOf block_of) const {
    Words buffer = blank();
    for (int rank = 0; rank < std::ssize(counts); ++rank)
      std::ranges::copy(block_of(rank, counts[rank]), buffer.data() + offsets[rank]);
    return buffer;
  }

  Sizes counts;
  Sizes offsets;
  bool packed;
  std::size_t total = 0;
};

// A quarter of them are empty.
Sizes random_counts(std::size_t how_many, std::size_t limit, unsigned seed) {
  std::mt19937 random(seed);
  Sizes counts(how_many);
  for (std::size_t& count : counts) count = random() % 4 == 0 ? 0 : random() % limit;
  return counts;
}

void on_many_shapes(const std::function<void(Comm&, std::size_t limit, unsigned seed)>& body) {
  for (const int ranks : {1, 2, 3, 7}) {
    on_ranks(ranks,
             [&](Comm& comm) {
               unsigned seed = 0;
               for (const std::size_t limit : {1, 5, 5, 300, 300, 60'000, 60'000}) body(comm, limit, ++seed);
             },
             {.staging_bytes = 1 << 20});
  }
}

TEST(Uneven, GathersAndScatters) {
  on_many_shapes([](Comm& comm, std::size_t limit, unsigned seed) {
    const Spread spread(random_counts(comm.size(), limit, seed), seed % 2 == 0);
    const int root = static_cast<int>(seed) % comm.size();
    const bool is_root = comm.rank() == root;
    const Words own = words_of(comm.rank(), spread.counts[comm.rank()]);
    const Words all = spread.filled([](int rank, std::size_t count) { return words_of(rank, count); });

    Words out = spread.blank();
    comm.all_gather_v(own, out, spread.blocks());
    EXPECT_TRUE(same(out, all));

    out = spread.blank();
    const auto own_block = std::span(out).subspan(spread.offsets[comm.rank()], own.size());
    std::ranges::copy(own, own_block.begin());
    comm.all_gather_v(own_block, out, spread.blocks());
    EXPECT_TRUE(same(out, all));

    out = spread.blank();
    comm.gather_v(own, out, is_root ? spread.blocks() : Blocks{}, root);
    EXPECT_TRUE(same(out, is_root ? all : spread.blank()));

    Words block(own.size());
    comm.scatter_v(is_root ? Input(all) : Input(), is_root ? spread.blocks() : Blocks{}, block, root);
    EXPECT_TRUE(same(block, own));
  });
}

TEST(Uneven, ReduceScatters) {
  on_many_shapes([](Comm& comm, std::size_t limit, unsigned seed) {
    const Spread spread(random_counts(comm.size(), limit, seed), seed % 2 == 0);
    Words in = words_of(comm.rank(), spread.total);
    const auto own_block = std::span(in).subspan(spread.offsets[comm.rank()], spread.counts[comm.rank()]);
    const Words wanted = sums_of(comm.size(), own_block.size(), spread.offsets[comm.rank()]);
    Words out(wanted.size());
    comm.reduce_scatter_v(in, spread.blocks(), out);
    EXPECT_TRUE(same(out, wanted));
    EXPECT_TRUE(same(in, words_of(comm.rank(), spread.total)));
    comm.reduce_scatter_v(in, spread.blocks(), own_block);
    EXPECT_TRUE(same(own_block, wanted));
  });
}

void expect_all_to_all(const Comm& comm, const Sizes& matrix, bool packed) {
  const std::size_t ranks = comm.size();
  Sizes sent(ranks);
  Sizes received(ranks);
  for (std::size_t peer = 0; peer < ranks; ++peer) {
    sent[peer] = matrix[comm.rank() * ranks + peer];
    received[peer] = matrix[peer * ranks + comm.rank()];
  }
  const Spread from(sent, packed);
  const Spread to(received, packed);
  const Words in =
      from.filled([&](int peer, std::size_t count) { return words_of(comm.rank(), count, peer); });
  const Words wanted =
      to.filled([&](int peer, std::size_t count) { return words_of(peer, count, comm.rank()); });

  Words out = to.blank();
  comm.all_to_all_v(in, from.blocks(), out, to.blocks());
  EXPECT_TRUE(same(out, wanted));
  if (!packed) return;

  out = to.blank();
  comm.all_to_all_matrix(in, out, matrix);
  EXPECT_TRUE(same(out, wanted));

  Words both = in;
  both.resize(std::max(from.total, to.total));
  comm.all_to_all_v(both, from.blocks(), both, to.blocks());
  EXPECT_TRUE(same(std::span(both).first(to.total), wanted));
}

TEST(Uneven, AllToAlls) {
  on_many_shapes([](Comm& comm, std::size_t limit, unsigned seed) {
    const std::size_t ranks = comm.size();
    Sizes matrix = random_counts(ranks * ranks, limit, seed);
    expect_all_to_all(comm, matrix, seed % 2 == 0);
    // With a symmetric matrix each block is replaced where it lies.
    for (std::size_t row = 0; row < ranks; ++row)
      for (std::size_t column = 0; column < row; ++column)
        matrix[row * ranks + column] = matrix[column * ranks + row];
    expect_all_to_all(comm, matrix, true);
  });
}

// Rounds then run from the end of the longest block, where the others have nothing.
TEST(Uneven, AllToAllsWorkBeyondTheCache) {
  if (kSanitized) GTEST_SKIP() << "too slow";
  on_ranks(3, [](Comm& comm) {
    expect_all_to_all(comm, {5, 2'000'003, 0, 70'001, 1, 9, 300'007, 0, 33}, true);
  });
}

}  // namespace
}  // namespace tutti::test
