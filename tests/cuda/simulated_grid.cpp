#include "simulated_grid.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <string>
#include <utility>

#include "cuda/kernels/interpreter.hpp"
#include "cuda/kernels/rows.hpp"

namespace tutti::test {

using namespace core;
using namespace core::cuda;

struct SimulatedRun::RunningBlock {
  RunningBlock(const RunJob& job, const Block& block)
      : interpreter(job, block, page),
        is_first(std::ranges::count(job.feeds, block.index, &FeedJob::first_block) != 0) {}

  Page page{};
  Interpreter interpreter;
  bool is_first;
};

SimulatedRun::SimulatedRun(const RunJob& job, Grid grid) : job_(job) {
  for (unsigned block = grid.blocks; block-- > 0;)
    blocks_.push_back(std::make_unique<RunningBlock>(job_, Block{block, grid.blocks, grid.threads, nullptr}));
}

SimulatedRun::~SimulatedRun() = default;

SimulatedRun::State SimulatedRun::resume(const Inspect& inspect, std::uint64_t resting) {
  using enum Interpreter::Pause;
  State state = State::waiting;
  for (auto& block : blocks_) {
    if (std::exchange(resting, resting / 2) % 2 != 0) continue;
    for (Interpreter::Pause pause{}; block && (pause = block->interpreter.resume()) != waiting;) {
      state = State::moved;
      if (pause == trapped) return State::trapped;
      if (pause == fetched) inspect(block->page, block->is_first);
      if (pause == ended) block.reset();
    }
  }
  std::erase(blocks_, nullptr);
  return blocks_.empty() ? State::ended : state;
}

void simulate_reduce(const ReduceJob& job, tutti_type type, Grid grid) {
  for (unsigned block = grid.blocks; block-- > 0;)
    reduce(job, type, {block, grid.blocks, grid.threads, nullptr});
}

void simulate(std::string_view kernel, const void* job, Grid grid) {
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
