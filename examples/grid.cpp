// Shows two ways to create sub-communicators. The ranks form a grid with two columns, and sum their numbers
// along each row and each column. The number of ranks must be even.
//
//   c++ -std=c++20 examples/grid.cpp $(pkg-config --cflags --libs tutti) -o grid
//   tutti run -n 6 -- ./grid
#include <array>
#include <cstdio>
#include <tutti/tutti.hpp>

int main() try {
  const auto world = tutti::Communicator::from_env();
  const int rank = world.rank();
  const auto column = world.split(rank % 2).value();
  const auto row = world.create_group("row", std::array{rank - rank % 2, rank - rank % 2 + 1});

  std::array sums{rank, rank};
  row.all_reduce(std::span(sums).first(1));
  column.all_reduce(std::span(sums).last(1));
  std::printf("rank %d, local rank %d: row %d, column %d\n", rank, world.local_rank(), sums[0], sums[1]);
} catch (const std::exception& error) {
  static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
  return 1;
}
