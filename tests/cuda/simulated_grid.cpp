#include "simulated_grid.hpp"

#include <array>
#include <stdexcept>
#include <string>

#include "cuda/kernels/reduce.hpp"
#include "cuda/kernels/rows.hpp"

namespace tutti::test {

void simulate(std::string_view kernel, const void* job, Grid grid) {
  using namespace core;
  using namespace core::cuda;
  using Body = void (*)(const void*, const Block&);
#define TUTTI_BODY(name, Job, body)  \
  std::pair<std::string_view, Body>( \
      #name, [](const void* given, const Block& block) { body(*static_cast<const Job*>(given), block); }),
  static constexpr std::array kBodies{TUTTI_FOR_EACH_KERNEL(TUTTI_BODY)};
#undef TUTTI_BODY

  for (const auto& [name, body] : kBodies) {
    if (name != kernel) continue;
    std::array<int, kSharedWords> shared{};
    for (unsigned block = grid.blocks; block-- > 0;) {
      // A block finds rubbish there.
      shared.fill(0x7f7f7f7f);
      body(job, {block, grid.blocks, grid.threads, shared.data()});
    }
    return;
  }
  throw std::invalid_argument("there is no kernel " + std::string(kernel));
}

}  // namespace tutti::test
