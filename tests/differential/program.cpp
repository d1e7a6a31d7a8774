#include "program.hpp"

#include <fmt/ranges.h>

namespace differential {

void Program::fill_memory(std::span<std::byte> memory, std::size_t round, int rank) const {
  for (std::size_t slot = 0; slot < kSlots; ++slot)
    fill(memory.subspan(slot * slot_bytes, slot_bytes), rounds[round].type,
         ((seed * rounds.size() + round) * hosts.size() + rank) * kSlots + slot);
}

std::string describe(const Program& program) {
  return fmt::format("seed {} (hosts {}{})", program.seed, fmt::join(program.hosts, " "),
                     program.forces_tcp ? ", all on TCP" : "");
}

std::string describe(const Call& call) {
  constexpr std::array kKinds{"all_reduce",
                              "reduce",
                              "reduce_scatter",
                              "reduce_scatter_v",
                              "broadcast",
                              "all_gather",
                              "all_gather_v",
                              "gather",
                              "gather_v",
                              "scatter",
                              "scatter_v",
                              "all_to_all",
                              "all_to_all_v",
                              "all_to_all_matrix",
                              "barrier",
                              "send",
                              "recv",
                              "put",
                              "get",
                              "put_signal",
                              "signal",
                              "wait_signal",
                              "fill",
                              "destroy"};
  constexpr std::array kOperators{"sum", "prod", "min", "max", "avg", "and", "or", "xor"};
  const std::string arithmetic =
      reduces(call.kind) ? fmt::format(", {}", call.factor ? "premul_sum" : kOperators[call.op]) : "";
  return fmt::format("rank {}'s {}({} x {}{}, peer {}{}) of communicator {}, {}", call.rank,
                     kKinds[static_cast<std::size_t>(call.kind)], call.count, name_of(call.type), arithmetic,
                     call.peer, (call.reads & call.writes) != 0 ? ", in place" : "", call.comm,
                     call.stream == kBlocking ? "blocking" : fmt::format("on stream {}", call.stream));
}

}  // namespace differential
