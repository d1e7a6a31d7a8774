// Shows point-to-point calls in a group. One thread drives three ranks, and each sends a number to the next.
// It needs no launcher.
//
//   c++ -std=c++20 examples/ring.cpp $(pkg-config --cflags --libs tutti) -o ring
//   ./ring
#include <array>
#include <iostream>
#include <tutti/tutti.hpp>

int main() try {
  const auto ranks = tutti::Communicator::create_all(3);
  const std::array sent{10, 11, 12};
  std::array<int, 3> received{};

  tutti::Group group;
  for (const tutti::Communicator& comm : ranks) {
    const int rank = comm.rank();
    comm.send(std::span(&sent[rank], 1), (rank + 1) % 3);
    comm.recv(std::span(&received[rank], 1), (rank + 2) % 3);
  }
  group.end();

  std::cout << "received " << received[0] << ' ' << received[1] << ' ' << received[2] << '\n';
} catch (const tutti::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
