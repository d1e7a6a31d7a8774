// Overlaps communication with computation. A stream sums one layer's gradients while the program computes the
// next layer. The gradients are in a shareable buffer, which peers read directly.
//
//   c++ -std=c++20 examples/overlap.cpp $(pkg-config --cflags --libs tutti) -o overlap
//   tutti run -n 3 -- ./overlap
#include <algorithm>
#include <iostream>
#include <tutti/tutti.hpp>

int main() try {
  constexpr std::size_t kLayers = 3;
  constexpr std::size_t kWidth = 100'000;
  const auto comm = tutti::Communicator::from_env();
  const tutti::SharedArray<float> gradients(kLayers * kWidth);
  tutti_window* window = nullptr;
  comm.register_window(gradients, window);

  const tutti::Stream stream;
  for (std::size_t index = 0; index < kLayers; ++index) {
    const auto layer = std::span(gradients).subspan(index * kWidth, kWidth);
    std::ranges::fill(layer, static_cast<float>(index + 1));
    comm.on(stream).all_reduce(layer);
  }
  stream.synchronize();

  if (comm.rank() == 0) std::cout << "last layer " << gradients[kLayers * kWidth - 1] << '\n';
  comm.deregister_window(window);
} catch (const tutti::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
