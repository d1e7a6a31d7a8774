// Sums along the rows and the columns of a grid that is two ranks wide.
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
