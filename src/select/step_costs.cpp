#include "select/step_costs.hpp"

#include <utility>

namespace tutti::core {
namespace {

// Assumed: posting a work request, or reaping its completion.
constexpr double kRdmaMessage = 300;

// How much of `bytes` a cache cannot keep.
double spilled_share(double bytes, std::size_t cache) {
  return std::max(0.0, 1 - static_cast<double>(cache) / std::max(bytes, 1.0));
}

// Returns when the link has carried the bytes.
double queue_on(double& free_at, double now, double duration) {
  return free_at = std::max(free_at, now) + duration;
}

}  // namespace

StepCosts::StepCosts(const SimulatedCall& call, const MachineModel& model, const Links& links)
    : call_(call),
      model_(model),
      outline_(call.plans.front().outline),
      cluster_(call.topology.cluster),
      near_{LinkKind::shm, model.flag, model.pull_byte},
      within_host_{LinkKind::tcp, model.wire, model.wire_byte},
      holders_(static_cast<std::size_t>(outline_.ranks) * outline_.cells, -1),
      host_links_(2 * cluster_.hosts().size()),
      pod_links_(2 * cluster_.pods().size()) {
  between_hosts_ = links.between_hosts.value_or(within_host_);
  // With no link of their own, pods are joined by a switch that holds nothing up.
  between_pods_ = links.between_pods.value_or(LinkModel{between_hosts_.kind, between_hosts_.latency, 0});
  if (links.between_ranks)
    (links.between_ranks->kind == LinkKind::shm ? near_ : within_host_) = *links.between_ranks;

  const Meaning& meaning = meaning_of(outline_.collective);
  const double per_rank = static_cast<double>(call.sizes.longest()) *
                          (meaning.in.blocks(outline_.ranks) + meaning.out.blocks(outline_.ranks));
  const double neighbours =
      call.topology.one_machine ? outline_.ranks : static_cast<double>(cluster_.hosts().front().size());
  buffer_byte_ =
      model.local_byte + model.shared_cache_byte * spilled_share(per_rank, call.topology.caches.per_core) +
      model.memory_byte * spilled_share(per_rank * neighbours, call.topology.usable_shared_cache());

  // An earlier call has left each cell with its last reader.
  for (int rank = 0; rank < outline_.ranks; ++rank)
    for (const Step& step : call.plans[rank].steps)
      for (const Place place : call.plans[rank].sources(step, 1))
        if (place.space == Space::cell) takes_over(place, rank);
}

// Ranks first tell each other where in their windows the buffers lie, or how much each sends.
double StepCosts::entry() const {
  const bool negotiates = outline_.route == Route::window ||
                          (call_.sizes.is_uneven() && outline_.collective == Collective::all_to_all);
  const double exchange =
      call_.topology.networked() ? between_hosts_.latency + 2 * model_.message : near_.latency + model_.miss;
  return negotiates ? 2 * model_.call + exchange : model_.call;
}

std::int16_t& StepCosts::holder_of(Place cell) {
  return holders_[static_cast<std::size_t>(cell.rank) * outline_.cells + cell.block];
}

bool StepCosts::takes_over(Place cell, int rank) {
  return std::exchange(holder_of(cell), static_cast<std::int16_t>(rank)) != rank;
}

double StepCosts::pull_byte(int reader, int writer) const {
  if (writer < 0) return near_.per_byte;
  if (cluster_.crosses(DomainKind::node, reader, writer)) return model_.node_pull_byte;
  return cluster_.share_one_of_several(DomainKind::cache, reader, writer)
             ? built_in_costs(Distance::near).pull_byte
             : near_.per_byte;
}

double StepCosts::move(int rank, const Step& step, int lap, std::size_t bytes) {
  if (bytes == 0) return model_.step;
  const auto own_byte = [&](Place place) { return place.is_buffer() ? buffer_byte_ : model_.local_byte; };
  double fixed = model_.step;
  double per_byte = 0;
  for (const Place place : call_.plans[rank].sources(step, lap)) {
    const int writer = place.space == Space::cell ? holder_of(place) : place.rank;
    const bool is_foreign = place.space == Space::cell ? takes_over(place, rank) : place.rank != rank;
    per_byte += is_foreign ? std::max(pull_byte(rank, writer), own_byte(place)) : own_byte(place);
    // A flag's own line comes with the flag.
    if (is_foreign && outline_.route != Route::line) fixed += model_.miss;
  }
  for (const Place place : call_.plans[rank].destinations(step, lap))
    per_byte += place.space == Space::cell && takes_over(place, rank)
                    ? model_.push_byte * near_.per_byte / std::max(model_.pull_byte, 1e-9)
                    : own_byte(place);
  return fixed + per_byte * static_cast<double>(bytes);
}

const LinkModel& StepCosts::link_between(int from, int to) const {
  if (cluster_.host_of(from) == cluster_.host_of(to)) return within_host_;
  return cluster_.pod_of(from) == cluster_.pod_of(to) ? between_hosts_ : between_pods_;
}

double StepCosts::end_of_message(int from, int to, std::size_t bytes) const {
  if (link_between(from, to).kind == LinkKind::rdma) return kRdmaMessage;
  return model_.message + static_cast<double>(bytes) * (model_.socket_byte + buffer_byte_);
}

StepCosts::Passage StepCosts::transmit(int from, int to, std::size_t bytes, double now) {
  const auto size = static_cast<double>(bytes);
  const double latency = link_between(from, to).latency;
  if (cluster_.host_of(from) == cluster_.host_of(to))
    return {now, now + size * within_host_.per_byte + latency};

  // The bytes stream through all links at once, so the busiest decides.
  const auto cross = [&](std::vector<double>& links, int source, int target, const LinkModel& link) {
    const double out = queue_on(links[source], now, size * link.per_byte);
    return Passage{
        out, std::max(out, queue_on(links[links.size() / 2 + target], now, size * link.per_byte)) + latency};
  };
  Passage passage = cross(host_links_, cluster_.host_of(from), cluster_.host_of(to), between_hosts_);
  if (cluster_.pod_of(from) != cluster_.pod_of(to))
    passage.arrived =
        std::max(passage.arrived,
                 cross(pod_links_, cluster_.pod_of(from), cluster_.pod_of(to), between_pods_).arrived);
  return passage;
}

}  // namespace tutti::core
