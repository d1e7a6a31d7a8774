#include "plan/lowering.hpp"

#include <algorithm>
#include <utility>

namespace tutti::core {
namespace {

constexpr std::size_t kScheduleSpaces = static_cast<std::size_t>(Space::arrival) + 1;

// Stage 1 announces a rank's inputs, and each later stage the results of one phase.
constexpr int stage_after(int phase) { return phase + 2; }

}  // namespace

// Writes the steps of one rank.
class Lowering::Writer {
 public:
  Writer(const Lowering& lowering, int rank)
      : lowering_(lowering), schedule_(lowering.schedule_), rank_(rank), heard_(schedule_.ranks()) {
    plan_.outline = lowering.outline_;
  }

  Plan write() && {
    signal(Action::acquire, depth_of(plan_.outline.pool));
    share_inputs();
    for (int phase = 0; phase < schedule_.phases(); ++phase) run_phase(phase);
    if (plan_.outline.route == Route::window) return_buffers();
    signal(Action::release, 0);
    return std::move(plan_);
  }

 private:
  // Inputs are staged before anything is written, which is what makes working in place safe.
  void share_inputs() {
    bool shared = false;
    for (const Place place : lowering_.shared_inputs_) {
      if (place.rank != rank_) continue;
      shared = true;
      if (!lowering_.use(place).staged) continue;
      begin_move(Action::copy, place);
      add_destination(lowering_.use(place).cell);
      add_source({place, place});
    }
    if (shared) signal(Action::post, stage_after(-1));
  }

  void run_phase(int phase) {
    std::vector<const Transfer*> own;
    for (const Transfer& transfer : schedule_.transfers())
      if (transfer.phase == phase && transfer.to.rank == rank_) own.push_back(&transfer);
    // Local work hides the wait for flags, and starting at the next rank spreads the readers.
    std::ranges::stable_sort(own, {}, [&](const Transfer* transfer) {
      return (schedule_.sources(*transfer).front().rank + schedule_.ranks() - rank_) % schedule_.ranks();
    });

    bool shared = false;
    for (const Transfer* transfer : own) {
      for (const Place source : schedule_.sources(*transfer))
        wait_for(source.rank, stage_after(lowering_.use(source).written_in_phase));
      if (transfer->to.space == Space::arrival) continue;
      move(*transfer);
      shared |= lowering_.use(transfer->to).remote_readers > 0;
    }
    if (shared) signal(Action::post, stage_after(phase));
  }

  void move(const Transfer& transfer) {
    const auto sources = schedule_.sources(transfer);
    const bool to_output = transfer.to.space == Space::out;
    begin_move(transfer.reduces ? Action::reduce : Action::copy,
               to_output ? transfer.to : own_input(sources));
    if (to_output) add_destination({transfer.to, transfer.to});
    if (lowering_.use(transfer.to).staged) add_destination(lowering_.use(transfer.to).cell);
    for (const Place source : sources) {
      const Use& use = lowering_.use(source);
      const bool from_cell = use.staged && (source.rank != rank_ || source.space == Space::scratch);
      add_source(from_cell ? use.cell : std::array{source, source});
    }
  }

  // A scratch block is as long as the input that its rank contributes to it.
  Place own_input(std::span<const Place> sources) const {
    const auto own = std::ranges::find(sources, rank_, &Place::rank);
    return own == sources.end() ? sources.front() : *own;
  }

  // A rank may not leave while peers still read its buffers.
  void return_buffers() {
    const int last_stage = stage_after(schedule_.phases() - 1);
    bool borrowed = false;
    std::vector<int> borrowers;
    for (const Transfer& transfer : schedule_.transfers()) {
      for (const Place source : schedule_.sources(transfer)) {
        if (source.rank == transfer.to.rank || lowering_.use(source).staged) continue;
        borrowed |= transfer.to.rank == rank_;
        if (source.rank == rank_) borrowers.push_back(transfer.to.rank);
      }
    }
    if (borrowed) signal(Action::post, last_stage);
    for (const int peer : borrowers) wait_for(peer, last_stage);
  }

  void wait_for(int peer, int stage) {
    if (peer == rank_ || heard_[peer] >= stage) return;
    heard_[peer] = stage;
    signal(Action::wait, stage, peer);
  }

  void signal(Action action, int number, int peer = 0) {
    Step& step = plan_.steps.emplace_back();
    step.action = action;
    step.number = static_cast<std::uint16_t>(number);
    step.peer = static_cast<std::uint16_t>(peer);
  }

  void begin_move(Action action, Place extent) {
    Step& step = plan_.steps.emplace_back();
    step.action = action;
    step.extent = extent;
    step.first_operand = static_cast<std::uint32_t>(plan_.operands[0].size());
  }

  void add_destination(const std::array<Place, 2>& by_lap) {
    ++plan_.steps.back().destinations;
    for (const int lap : {0, 1}) plan_.operands[lap].push_back(by_lap[lap]);
  }

  void add_source(const std::array<Place, 2>& by_lap) {
    ++plan_.steps.back().sources;
    for (const int lap : {0, 1}) plan_.operands[lap].push_back(by_lap[lap]);
  }

  const Lowering& lowering_;
  const Schedule& schedule_;
  int rank_;
  std::vector<int> heard_;
  Plan plan_;
};

bool Lowering::supports(const Schedule& schedule, Route route) {
  return route == Route::line ? schedule.phases() == 1 : schedule.meaning().in.shape != Shape::none;
}

Lowering::Lowering(Schedule schedule, Route route)
    : schedule_(std::move(schedule)),
      outline_{.collective = schedule_.collective(),
               .ranks = schedule_.ranks(),
               .root = schedule_.root(),
               .slices = schedule_.slices(),
               .route = route},
      uses_(kScheduleSpaces * outline_.ranks * std::max(outline_.ranks, outline_.slices)) {
  find_readers();
  if (route != Route::line) outline_.pool = outline_.everyone_hears_everyone ? Pool::exchange : Pool::deep;
  assign_cells();
  if (outline_.pool == Pool::exchange) swap_cells();
}

Plan Lowering::plan_for(int rank) const { return Writer(*this, rank).write(); }

std::size_t Lowering::index_of(Place place) const {
  const auto ranks = static_cast<std::size_t>(outline_.ranks);
  return (place.block * kScheduleSpaces + static_cast<std::size_t>(place.space)) * ranks + place.rank;
}

void Lowering::find_readers() {
  const auto ranks = static_cast<std::size_t>(outline_.ranks);
  std::vector<bool> hears(ranks * ranks);
  for (const Transfer& transfer : schedule_.transfers()) {
    if (transfer.to.space != Space::arrival) use(transfer.to).written_in_phase = transfer.phase;
    for (const Place source : schedule_.sources(transfer)) {
      if (source.rank == transfer.to.rank) continue;
      Use& read = use(source);
      read.last_reader = transfer.to.rank;
      if (++read.remote_readers == 1 && read.written_in_phase < 0) shared_inputs_.push_back(source);
      hears[transfer.to.rank * ranks + source.rank] = true;
    }
  }
  outline_.everyone_hears_everyone =
      std::cmp_equal(std::count(hears.begin(), hears.end(), true), ranks * (ranks - 1));
}

void Lowering::assign_cells() {
  const bool stages_buffers = outline_.route != Route::window;
  std::vector<int> cells(outline_.ranks);
  const auto allocate = [&](Place place) {
    use(place).staged = true;
    use(place).cell.fill({Space::cell, place.rank, cells[place.rank]++});
  };
  for (const Place place : shared_inputs_)
    if (stages_buffers && place.space == Space::in) allocate(place);
  for (const Transfer& transfer : schedule_.transfers()) {
    const bool shared_output = transfer.to.space == Space::out && use(transfer.to).remote_readers > 0;
    const bool needs_cell = transfer.to.space == Space::scratch || (stages_buffers && shared_output);
    if (needs_cell && !write_back(transfer)) allocate(transfer.to);
  }
  outline_.cells = *std::max_element(cells.begin(), cells.end());
}

// The lines of a cell that only this rank reads are already on its core, so its result goes there.
bool Lowering::write_back(const Transfer& transfer) {
  const auto sources = schedule_.sources(transfer);
  for (std::size_t offset = 1; offset <= sources.size(); ++offset) {
    const Place source = sources[(transfer.to.rank + offset) % sources.size()];
    Use& read = use(source);
    if (source.rank == transfer.to.rank || !read.staged || read.remote_readers != 1) continue;
    Use& result = use(transfer.to);
    read.overwritten = result.staged = result.written_back = true;
    result.cell = read.cell;
    return true;
  }
  return false;
}

// Two ranks that each stage a block for the other trade cells every lap, so that each writes the
// lines that it read last.
void Lowering::swap_cells() {
  const auto ranks = static_cast<std::size_t>(outline_.ranks);
  std::vector<Use*> unpaired(ranks * ranks);
  for (const Place place : shared_inputs_) {
    Use& sent = use(place);
    if (!sent.staged || sent.remote_readers != 1 || sent.overwritten) continue;
    if (Use* reply = std::exchange(unpaired[sent.last_reader * ranks + place.rank], nullptr))
      std::swap(sent.cell[1], reply->cell[1]);
    else
      unpaired[place.rank * ranks + sent.last_reader] = &sent;
  }
}

Traffic Lowering::traffic() const {
  const bool mapped = outline_.route == Route::window;
  Traffic traffic{schedule_.phases() + (mapped ? 1 : 0), std::vector<Work>(outline_.ranks)};
  const auto count_sharing = [&](Place place) {
    const Use& shared = use(place);
    Work& work = traffic.by_rank[place.rank];
    const bool holds_lines = shared.written_back || shared.overwritten || shared.cell[0] != shared.cell[1];
    if (shared.staged)
      ++(holds_lines ? work.reclaimed : work.pushed);
    else if (shared.remote_readers > 0)
      ++work.exposed;
  };
  for (const Place place : shared_inputs_) {
    count_sharing(place);
    if (use(place).staged) ++traffic.by_rank[place.rank].local;
  }
  for (const Transfer& transfer : schedule_.transfers()) {
    Work& work = traffic.by_rank[transfer.to.rank];
    count_sharing(transfer.to);
    if (transfer.to.space == Space::out) ++work.local;
    for (const Place source : schedule_.sources(transfer))
      ++(source.rank == transfer.to.rank ? work.local : work.pulled);
  }
  return traffic;
}

}  // namespace tutti::core
