#include "cli/check/report.hpp"

#include <set>

namespace tutti::cli {

using namespace core;

Json needs_of(const ChosenPlan& chosen, const Scenario& scenario) {
  std::size_t steps = 0;
  std::size_t connections = 0;
  std::size_t neighbours = 0;
  std::size_t ends = 0;
  int spares = 0;
  for (const Plan& plan : chosen.candidate.steps(scenario)) {
    std::set<int> far;
    std::set<int> near;
    for (const Step& step : plan.steps) {
      if (step.action == Action::wait) near.insert(step.peer);
      if (step.action == Action::await_send || step.action == Action::await_recv) far.insert(step.peer);
    }
    steps += plan.steps.size();
    spares = std::max(spares, plan.spares);
    ends += far.size();
    connections = std::max(connections, far.size());
    neighbours = std::max(neighbours, near.size());
  }
  const Outline& outline = chosen.candidate.plans.outline();
  const bool sums = meaning_of(outline.collective).reduces;
  return {{"steps", steps},
          {"rounds", chosen.geometry.rounds()},
          {"piece_bytes", chosen.geometry.piece_bytes},
          {"reproducible_order", sums ? Json(outline.keeps_order) : Json()},
          {"needs_exact_reduction", chosen.needs_exact_reduction},
          {"works_in_place", chosen.candidate.plans.works_in_place},
          {"takes_uneven_counts", !outline.needs_even_counts && !meaning_of(outline.collective).sliceable()},
          {"shared_scratch_bytes", outline.cells * chosen.geometry.cell_bytes},
          {"private_scratch_bytes", spares * chosen.geometry.cell_bytes},
          {"connections_of_a_rank", connections},
          {"connections", ends / 2},
          {"shared_memory_peers_of_a_rank", neighbours}};
}

Json steps_of(const ChosenPlan& chosen, const Scenario& scenario, std::optional<int> only) {
  Json ranks = Json::array();
  for (int rank = only.value_or(0); rank <= only.value_or(scenario.topology.ranks() - 1); ++rank) {
    const Plan& plan = chosen.candidate.steps(scenario)[rank];
    Json steps = Json::array();
    for (const Step& step : plan.steps)
      steps.push_back({{"step", describe(plan, step, 0)},
                       {"bytes", scenario.sizes.moved(step, plan.outline, chosen.geometry, 0)}});
    ranks.push_back({{"rank", rank}, {"steps", std::move(steps)}});
  }
  return ranks;
}

std::vector<BlockMove> moves_of(int rank, const ChosenPlan& chosen, const Scenario& scenario,
                                const Geometry& geometry) {
  const Outline& outline = chosen.candidate.plans.outline();
  const auto sources = static_cast<std::uint16_t>(meaning_of(outline.collective).moves_data());
  std::vector<BlockMove> moves;
  const auto add = [&](int phase, int peer, bool is_sent, Place origin, bool is_partial) {
    if (peer == rank) return;
    const Step move{.sources = sources, .extent = origin, .partial = is_partial};
    const std::size_t bytes = scenario.sizes.moved(move, outline, geometry, 0);
    if (bytes != 0 || !scenario.is_batch) moves.push_back({phase - 1, peer, is_sent, bytes});
  };
  const RankSchedule part = chosen.candidate.part_of(rank);
  for (const RankSchedule::Read& read : part.reads)
    add(read.phase, read.reader, true, part.blocks[read.block].origin,
        RankSchedule::is_partial(part.blocks[read.block], outline));
  for (const RankSchedule::Block& block : part.blocks)
    for (const RankSchedule::Source& source : part.sources_of(block))
      add(block.phase, source.holder, false, block.origin, source.is_partial);
  return moves;
}

Geometry whole_call(const Outline& outline, const Scenario& scenario) {
  Geometry geometry{.block_bytes = slice_bytes(scenario.sizes.longest(), outline.slices)};
  geometry.piece_bytes = divide_up(geometry.block_bytes, outline.pieces);
  return geometry;
}

Json exchanges_of(const ChosenPlan& chosen, const Scenario& scenario, std::optional<int> only) {
  // By rank, phase and peer: the bytes that it sends, and those that it receives.
  std::map<std::tuple<int, int, int>, std::array<std::size_t, 2>> bytes;
  for (int rank = only.value_or(0); rank <= only.value_or(scenario.topology.ranks() - 1); ++rank)
    for (const BlockMove& move : moves_of(rank, chosen, scenario, chosen.geometry))
      bytes[{rank, move.phase, move.peer}][move.is_sent ? 0 : 1] += move.bytes;
  Json rows = Json::array();
  for (const auto& [key, amounts] : bytes) {
    const auto [rank, phase, peer] = key;
    rows.push_back({{"rank", rank},
                    {"phase", phase},
                    {"peer", peer},
                    {"link", scenario.topology.near(rank, peer) ? "shm" : "network"},
                    {"sent", amounts[0]},
                    {"received", amounts[1]}});
  }
  return rows;
}

std::string chooser_of(const ChosenPlan& chosen, const Scenario& scenario) {
  switch (chosen.authority) {
    case Authority::cost_model: return "the cost model";
    case Authority::tuning_table: return "the table in TUTTI_TUNING";
    case Authority::adopted_plan: return "the plan file";
    default:
      return scenario.is_batch                    ? "the batch"
             : scenario.options.algorithm.empty() ? scenario.settings.source_of("TUTTI_ALGO")
                                                  : "--algo";
  }
}

}  // namespace tutti::cli
