// Creates a communicator without a launcher. Rank 0 writes a unique id to a file, and the other ranks read
// it. The arguments are the file, the rank and the number of ranks. All ranks must see the file, and it must
// not exist yet.
//
//   c++ -std=c++20 examples/id_in_a_file.cpp $(pkg-config --cflags --libs tutti) -o id_in_a_file
//   ./id_in_a_file job.id 0 2 & ./id_in_a_file job.id 1 2
#include <array>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <thread>
#include <tutti/tutti.hpp>

int main(int argc, char** argv) try {
  if (argc != 4)
    throw std::invalid_argument("usage: id_in_a_file FILE RANK SIZE\nExample: id_in_a_file job.id 0 2");
  const std::string path = argv[1];
  const int rank = std::stoi(argv[2]);

  tutti::Id id{};
  if (rank == 0) {
    id = tutti::create_id();
    std::ofstream(path + ".part", std::ios::binary).write(reinterpret_cast<const char*>(&id), sizeof id);
    std::filesystem::rename(path + ".part", path);
  }
  while (!std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(&id), sizeof id))
    std::this_thread::sleep_for(std::chrono::milliseconds(10));

  const tutti::Communicator comm(id, rank, std::stoi(argv[3]));
  std::array sum{rank + 1};
  comm.all_reduce(sum);
  std::cout << "rank " << rank << " has the sum " << sum[0] << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
