// Times dispatch, a stand-in expert and combine, beside two implementations on MPI. The arguments are numbers
// of tokens.
#include <fmt/core.h>

#include "moe_on_mpi.hpp"
#include "mpi_job.hpp"
#include "timed_call.hpp"
#include "usage.hpp"

namespace {

using namespace tutti;

std::vector<std::size_t> token_counts(std::span<char*> arguments) {
  if (arguments.empty()) return {1, 8, 128, 4096};
  std::vector<std::size_t> counts;
  for (const char* argument : arguments)
    if (counts.emplace_back(core::parse_bytes(argument).value_or(0)) == 0)
      throw std::runtime_error("the arguments are numbers of tokens, such as 1 8 128");
  return counts;
}

void compare_experts(const Communicator& comm, std::size_t tokens) {
  using TimedCall = bench::TimedCall<cli::ExpertLoad>;
  const moe::Config config{
      .experts = 256, .top_k = 8, .hidden = 7168, .max_tokens = tokens, .type = TUTTI_BF16};
  const moe::Exchange exchange(comm, config);
  cli::ExpertLoad load(config, comm.rank(), comm.size());
  bench::MpiExperts on_mpi(load, comm.rank(), comm.size());
  TimedCall plain(comm, load, [&] { on_mpi.run_naive(); });
  TimedCall smart(comm, load, [&] { on_mpi.run_optimised(); });
  TimedCall exact(comm, load, [&] { load.run(exchange, {}); });
  TimedCall presummed(comm, load, [&] { load.run(exchange, {.presum = true}); });
  TimedCall copied(comm, load, [&] { load.run(exchange, {.copies = true}); });
  TimedCall::take_turns({&plain, &smart, &exact, &presummed, &copied});
  if (comm.rank() != 0) return;
  fmt::print("{:>7}{:>11.1f}{:>11.1f}{:>11.1f}", tokens, plain.median_microseconds(),
             smart.median_microseconds(), exact.median_microseconds());
  for (TimedCall* baseline : {&plain, &smart})
    for (TimedCall* own : {&exact, &presummed, &copied})
      fmt::print("{:>8.2f}", baseline->median_microseconds() / own->median_microseconds());
  fmt::print("\n");
}

}  // namespace

int main(int argc, char** argv) {
  if (tutti::bench::helps(argc, argv,
                          "Times dispatch and combine beside MPI, for the given numbers of tokens.\nExample: "
                          "mpirun -np 2 moe_versus_mpi 1 8 128"))
    return 0;
  return bench::run_under_mpi(argc, argv, [&](const Communicator& comm) {
    const std::vector<std::size_t> counts = token_counts({argv + 1, argv + argc});
    if (comm.rank() == 0)
      fmt::print("{:>64}{:>24}\n{:>7}{:>11}{:>11}{:>11}{:>8}{:>8}{:>8}{:>8}{:>8}{:>8}\n",
                 "speed-up over plain", "speed-up over smart", "tokens", "plain_us", "smart_us", "exact_us",
                 "exact", "presum", "copied", "exact", "presum", "copied");
    for (const std::size_t tokens : counts) compare_experts(comm, tokens);
  });
}
