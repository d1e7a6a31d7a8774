// Every collective, checked against its definition written out by hand.
#pragma once

#include <span>

#include "support/job.hpp"

namespace tutti::test {

// So that short messages take many rounds.
inline constexpr std::size_t kSmallStaging = 1 << 20;

using Word = std::uint32_t;
using Words = std::vector<Word>;

// Differs for every rank and index.
inline Word word_of(int rank, std::size_t index) {
  return static_cast<Word>((index + 1) * 2654435761U + rank * std::size_t{40503});
}
Words words_of(int rank, std::size_t count, std::size_t first = 0);
// The sum over `ranks` ranks.
Words sums_of(int ranks, std::size_t count, std::size_t first = 0);

// Reports the first difference only.
testing::AssertionResult same(std::span<const Word> found, std::span<const Word> wanted);

// Words of memory that expect_collectives needs.
std::size_t arena_words(int ranks, std::size_t count);

// Runs all even collectives with buffers in `arena`, and checks that nothing but their outputs changes.
void expect_collectives(const Comm& comm, std::span<Word> arena, std::size_t count, bool in_place, int root);
void expect_collectives(const Comm& comm, std::size_t count, bool in_place = false, int root = 0);

}  // namespace tutti::test
