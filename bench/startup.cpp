// Times the making of a communicator, from the moment that all ranks ask until the last one has it.
#include <algorithm>
#include <array>
#include <chrono>
#include <iostream>
#include <tutti/tutti.hpp>

#include "usage.hpp"

int main(int argc, char** argv) try {
  if (tutti::bench::helps(argc, argv,
                          "Times the making of a communicator.\nExample: tutti run -n 8 -- startup"))
    return 0;
  const auto world = tutti::Communicator::from_env();
  std::array<double, 21> milliseconds{};
  for (double& taken : milliseconds) {
    tutti::Id id = tutti::create_id();
    world.broadcast(id.bytes, 0);
    world.barrier();
    const auto start = std::chrono::steady_clock::now();
    const tutti::Communicator comm(id, world.rank(), world.size());
    comm.barrier();
    taken = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }
  world.all_reduce(milliseconds, TUTTI_MAX);
  std::ranges::sort(milliseconds);
  if (world.rank() == 0)
    std::cout << world.size() << " ranks: median " << milliseconds[milliseconds.size() / 2] << " ms, slowest "
              << milliseconds.back() << " ms\n";
} catch (const tutti::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
