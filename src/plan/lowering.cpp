#include "plan/lowering.hpp"

#include <algorithm>
#include <utility>

namespace tutti::core {
namespace {

// Hands out the spares of one rank, and takes them back.
class SpareAllocator {
 public:
  std::uint16_t take() {
    if (free_.empty()) return static_cast<std::uint16_t>(count_++);
    const std::uint16_t spare = free_.back();
    free_.pop_back();
    return spare;
  }
  void give_back(std::uint16_t spare) { free_.push_back(spare); }
  int count() const { return count_; }

 private:
  std::vector<std::uint16_t> free_;
  int count_ = 0;
};

bool reads_only_mapped_blocks(const Schedule& schedule) {
  return std::ranges::all_of(schedule.transfers(), [&](const Transfer& transfer) {
    return std::ranges::all_of(schedule.sources(transfer), [&](Value source) {
      const Place place = schedule[source].to;
      return !place.is_buffer() || is_mapped(schedule.meaning(), place, transfer.to.rank);
    });
  });
}

}  // namespace

bool Lowering::supports(const Schedule& schedule, Route route, const Topology& topology) {
  if (!schedule.meaning().moves_data()) return route == Route::line;
  if (route == Route::staged) return true;
  if (topology.networked()) return false;
  if (route == Route::window) return reads_only_mapped_blocks(schedule);
  // Short blocks are not worth a second phase.
  return schedule.phases() == 1 && (route == Route::line || schedule.meaning().rooted());
}

Lowering::Lowering(const Schedule& schedule, Route route, const Topology& topology)
    : schedule_(schedule),
      topology_(topology),
      outline_{.collective = schedule.collective(),
               .ranks = schedule.ranks(),
               .root = schedule.root(),
               .slices = schedule.slices(),
               .pieces = schedule.pieces(),
               .route = route,
               .keeps_order = schedule.keeps_order(topology.cluster)},
      copies_inputs_(schedule.collective() == Collective::all_to_all && topology.networked()),
      by_phase_(schedule.phases() + 1),
      uses_(schedule.transfers().size()) {
  for (Value value = 0; value < uses_.size(); ++value) by_phase_[schedule[value].phase + 1].push_back(value);
  find_readers();
  if (!schedule.meaning().moves_data()) return;
  if (route == Route::short_slot) outline_.pool = Pool::short_slot;
  if (!is_for_short_blocks(route))
    outline_.pool = outline_.everyone_hears_everyone ? Pool::exchange : Pool::deep;
  assign_cells();
  if (outline_.pool == Pool::exchange) swap_cells();
  assign_spares();
}

std::optional<Place> Lowering::measure_of(Place origin, int rank) const {
  const Meaning& meaning = schedule_.meaning();
  if (meaning.reduces || origin.rank == rank) return input(rank, origin.block, origin.piece);
  if (meaning.out.exists_on(rank, outline_.root) &&
      (meaning.in.shape != Shape::per_rank || origin.block == rank))
    return schedule_.output_for(rank, origin);
  return std::nullopt;
}

bool Lowering::works_in_place() const {
  if (outline_.route != Route::window) return true;
  // A sum cannot be finished before the one reader of each of its inputs has read it.
  return outline_.collective != Collective::all_to_all &&
         !(schedule_.meaning().reduces &&
           std::ranges::any_of(inputs(), [&](Value value) { return uses_[value].readers > 1; }));
}

void Lowering::find_readers() {
  const auto ranks = static_cast<std::size_t>(outline_.ranks);
  std::vector<bool> hears(ranks * ranks);
  const bool relays_blocks = schedule_.meaning().moves_data() && !schedule_.meaning().reduces;
  for (const Transfer& transfer : schedule_.transfers()) {
    outline_.has_partial_sums |= schedule_.is_partial(transfer);
    outline_.needs_even_counts |= relays_blocks && !measure_of(transfer.origin, transfer.to.rank);
    for (const Value source : schedule_.sources(transfer)) {
      Use& read = uses_[source];
      ++read.readers;
      read.last_phase = std::max(read.last_phase, transfer.phase);
      const int holder = schedule_[source].to.rank;
      if (holder == transfer.to.rank) continue;
      hears[transfer.to.rank * ranks + holder] = true;
      if (is_far(source, transfer)) {
        read.sent = true;
      } else {
        outline_.exposes_outputs |=
            outline_.route == Route::window && schedule_[source].to.space == Space::out;
        ++read.near_readers;
        read.last_near_reader = transfer.to.rank;
      }
    }
  }
  // Without a root every output depends on every rank, if only through others.
  outline_.everyone_hears_everyone =
      !schedule_.meaning().rooted() ||
      std::cmp_equal(std::count(hears.begin(), hears.end(), true), ranks * (ranks - 1));
}

void Lowering::assign_cells() {
  std::vector<int> cells(outline_.ranks);
  for (const std::vector<Value>& values : by_phase_) {
    for (const Value value : values) {
      const Place place = schedule_[value].to;
      Use& use = uses_[value];
      use.staged = use.near_readers > 0 && (outline_.route != Route::window || !place.is_buffer());
      if (use.staged && !write_back(value)) use.cell.fill({Space::cell, place.rank, cells[place.rank]++});
    }
  }
  outline_.cells = *std::max_element(cells.begin(), cells.end());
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
  // By writer, and then by reader.
  std::vector<std::vector<Use*>> unpaired(outline_.ranks);
  const auto entry = [&](int writer, int reader) -> Use*& {
    unpaired[writer].resize(outline_.ranks);
    return unpaired[writer][reader];
  };
  for (const Value value : inputs()) {
    Use& sent = uses_[value];
    if (!sent.staged || sent.near_readers != 1 || sent.overwritten) continue;
    const int rank = schedule_[value].to.rank;
    if (Use* const reply = std::exchange(entry(sent.last_near_reader, rank), nullptr))
      std::swap(sent.cell[1], reply->cell[1]);
    else
      entry(rank, sent.last_near_reader) = &sent;
  }
}

// A spare is free again after the phase that reads it last.
void Lowering::assign_spares() {
  std::vector<SpareAllocator> allocators(outline_.ranks);
  std::vector<std::vector<Place>> freed_after(schedule_.phases());
  const auto take = [&](int rank, int last_phase) {
    return freed_after[last_phase].emplace_back(Space::spare, rank, allocators[rank].take()).block;
  };
  for (const Value value : inputs())
    if (Use& use = uses_[value]; copies_inputs_ && use.sent)
      use.spare = take(schedule_[value].to.rank, use.last_phase);

  landings_.resize(schedule_.source_count());
  for (int phase = 0; phase < schedule_.phases(); ++phase) {
    for (const Value value : made_in(phase)) {
      const Transfer& transfer = schedule_[value];
      Use& use = uses_[value];
      if (!transfer.to.is_buffer() && !use.staged)
        use.spare = take(transfer.to.rank, std::max<int>(phase, use.last_phase));
      for (std::size_t index = 0; transfer.reduces && index < transfer.source_count; ++index)
        if (is_far(schedule_.sources(transfer)[index], transfer))
          landings_[transfer.first_source + index] = take(transfer.to.rank, phase);
    }
    for (const Place spare : freed_after[phase]) allocators[spare.rank].give_back(spare.block);
  }
  outline_.spares = std::ranges::max(allocators, {}, &SpareAllocator::count).count();
}

}  // namespace tutti::core
