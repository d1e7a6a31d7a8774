#include "plan/lowering.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

namespace tutti::core {
namespace {

bool reads_only_mapped_blocks(const Schedule& schedule) {
  return std::ranges::all_of(schedule.transfers(), [&](const Transfer& transfer) {
    return std::ranges::all_of(schedule.sources(transfer), [&](Value source) {
      const Place place = schedule[source].to;
      return !place.is_buffer() || is_mapped(schedule.meaning(), place, transfer.to.rank);
    });
  });
}

std::uint16_t number_of(int phase) { return static_cast<std::uint16_t>(phase + 1); }

}  // namespace

bool Lowering::supports(const Schedule& schedule, Route route, const Topology& topology) {
  if (!could_take(route, schedule.meaning(), topology)) return false;
  if (route == Route::window) return reads_only_mapped_blocks(schedule);
  // Short blocks are not worth a second phase.
  return route == Route::staged || schedule.phases() == 1;
}

Lowering::Lowering(const Schedule& schedule, Route route, const Topology& topology)
    : Lowered({.collective = schedule.collective(),
               .ranks = schedule.ranks(),
               .root = schedule.root(),
               .slices = schedule.slices(),
               .pieces = schedule.pieces(),
               .route = route,
               .keeps_order = schedule.keeps_order(topology.cluster)},
              topology),
      schedule_(schedule),
      uses_(schedule.transfers().size()),
      ranks_(schedule.ranks()) {
  find_readers();
  choose_pool();
  assign_cells();
  if (outline_.pool == Pool::exchange) swap_cells();
  int spares = 0;
  for (int rank = 0; outline_.is_addressable() && rank < outline_.ranks; ++rank)
    spares = std::max(spares, plans_for(rank).back().spares);
  outline_.spares = spares;
}

void Lowering::find_readers() {
  const bool is_window = outline_.route == Route::window;
  works_in_place_ = !is_window || outline_.collective != Collective::all_to_all;
  for (Value value = 0; value < uses_.size(); ++value) {
    const Transfer& transfer = schedule_[value];
    uses_[value].index = ranks_[holder(value)].values.size();
    ranks_[holder(value)].values.push_back(value);
    outline_.has_partial_sums |= schedule_.is_partial(transfer);
    outline_.needs_even_counts |= !measure_of(outline_, transfer.origin, transfer.to.rank);
    for (const Value source : schedule_.sources(transfer)) {
      Use& read = uses_[source];
      const Space space = schedule_[source].to.space;
      // A sum cannot be finished before the one reader of each of its inputs has read it.
      if (++read.readers > 1 && is_window && meaning().reduces && space == Space::in) works_in_place_ = false;
      if (holder(source) == holder(value)) continue;
      ranks_[holder(source)].reads.emplace_back(source, value);
      if (!topology().near(holder(source), holder(value))) continue;
      outline_.exposes_outputs |= is_window && space == Space::out;
      ++read.near_readers;
      read.last_near_reader = transfer.to.rank;
    }
  }
  // Without a root every output depends on every rank, if only through others.
  outline_.everyone_hears_everyone =
      !meaning().rooted() || std::ranges::all_of(ranks_, [&](const Rank& rank) {
        std::vector<bool> hears(outline_.ranks);
        for (const auto& [source, reader] : rank.reads) hears[holder(reader)] = true;
        return std::count(hears.begin(), hears.end(), true) == outline_.ranks - 1;
      });
}

// A value comes after its sources, so their cells are known by then.
void Lowering::assign_cells() {
  std::vector<int> cells(outline_.ranks);
  for (Value value = 0; value < uses_.size(); ++value) {
    const Place place = schedule_[value].to;
    Use& use = uses_[value];
    use.staged = use.near_readers > 0 && (outline_.route != Route::window || !place.is_buffer());
    if (use.staged && !write_back(value)) use.cell.fill({Space::cell, place.rank, cells[place.rank]++});
  }
  outline_.cells = std::ranges::max(cells);
}

// The lines of a cell that only this rank reads are already on its core, so its result goes there.
bool Lowering::write_back(Value value) {
  const Transfer& transfer = schedule_[value];
  const auto sources = schedule_.sources(transfer);
  for (std::size_t offset = 1; offset <= sources.size(); ++offset) {
    const Value source = sources[(transfer.to.rank + offset) % sources.size()];
    Use& read = uses_[source];
    if (!read.staged || read.readers != 1 ||
        schedule_.is_partial(schedule_[source]) != schedule_.is_partial(transfer))
      continue;
    read.overwritten = uses_[value].written_back = true;
    uses_[value].cell = read.cell;
    return true;
  }
  return false;
}

// Two ranks that each stage a block for the other trade cells every lap, so that each writes the
// lines that it read last.
void Lowering::swap_cells() {
  // By writer and reader.
  std::map<std::pair<int, int>, Use*> unpaired;
  for (Value value = 0; value < uses_.size(); ++value) {
    Use& sent = uses_[value];
    if (schedule_[value].to.space != Space::in || !sent.staged || sent.near_readers != 1 || sent.overwritten)
      continue;
    if (const auto reply = unpaired.extract({sent.last_near_reader, holder(value)}))
      std::swap(sent.cell[1], reply.mapped()->cell[1]);
    else
      unpaired[{holder(value), sent.last_near_reader}] = &sent;
  }
}

RankSchedule Lowering::part_of(int rank) const {
  RankSchedule part;
  part.phases = schedule_.phases();
  std::vector<RankSchedule::Source> sources;
  for (const Value value : ranks_[rank].values) {
    const Transfer& transfer = schedule_[value];
    sources.clear();
    for (const Value source : schedule_.sources(transfer)) {
      const Transfer& made = schedule_[source];
      const Use& use = uses_[source];
      const std::uint32_t index = holder(source) == rank ? use.index
                                  : topology().near(rank, holder(source))
                                      ? part.add_place(use.staged ? use.cell : ByLap{made.to, made.to})
                                      : RankSchedule::kNone;
      sources.push_back({index, made.to.rank, made.summands > 1 ? kPartialSum : made.origin.rank,
                         number_of(made.phase), schedule_.is_partial(made)});
    }
    part.add_from(sources,
                  {.to = transfer.to,
                   .origin = transfer.origin,
                   .cell = uses_[value].staged ? part.add_place(uses_[value].cell) : RankSchedule::kNone,
                   .phase = number_of(transfer.phase),
                   .summands = transfer.summands,
                   .reduces = transfer.reduces},
                  rank);
  }
  for (const auto& [source, reader] : ranks_[rank].reads)
    part.reads.push_back({uses_[source].index, number_of(schedule_[reader].phase),
                          number_of(schedule_[source].phase), schedule_[reader].to.rank});
  return part;
}

Traffic Lowering::traffic(int widening) const {
  Tally tally(topology(), outline_.route, schedule_.phases(), widening);
  const auto load_of = [&](Value value) { return Load{1, schedule_.is_partial(schedule_[value])}; };
  for (int rank = 0; rank < outline_.ranks; ++rank) {
    tally.begin(rank);
    for (const Value value : ranks_[rank].values) {
      const Transfer& transfer = schedule_[value];
      const Use& use = uses_[value];
      if (use.staged)
        tally.stage(load_of(value), use.written_back                                ? Lines::written_back
                                    : use.overwritten || use.cell[0] != use.cell[1] ? Lines::read_last
                                                                                    : Lines::foreign);
      else if (use.near_readers > 0)
        tally.expose(1);
      bool is_received = false;
      for (const Value source : schedule_.sources(transfer)) {
        if (transfer.reduces && !load_of(source).is_partial) tally.sum(1);
        holder(source) == rank ? tally.touch(load_of(source))
                               : tally.receive({transfer.phase, holder(source), load_of(source)});
        is_received = !transfer.reduces && !topology().near(rank, holder(source));
      }
      // An input is read to be staged, and any other value is written to a home of its own.
      if (transfer.to.space == Space::in ? use.staged
                                         : !is_received && (transfer.to.is_buffer() || !use.staged))
        tally.touch(load_of(value));
    }
    for (const auto& [source, reader] : ranks_[rank].reads)
      tally.send({schedule_[reader].phase, holder(reader), load_of(source)});
  }
  return std::move(tally).finish();
}

}  // namespace tutti::core
