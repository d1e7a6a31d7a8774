#include "check/msccl_run.hpp"

#include <deque>
#include <tuple>

#include "check/clocks.hpp"

namespace tutti::core {
namespace {

// An Access names a thread block here, in place of a rank.
class MscclRun {
 public:
  MscclRun(const MscclProgram& program, bool in_place)
      : in_place_(in_place),
        threads_(program.threads),
        blueprint_(program.frame),
        clocks_(static_cast<int>(threads_.size())),
        published_(threads_.size()) {
    for (int thread = 0; thread < std::ssize(threads_); ++thread)
      senders_[outgoing(threads_[thread])] = thread;
  }

  Blueprint finish() && {
    for (bool moved = true; moved;) {
      moved = false;
      for (int thread = 0; thread < std::ssize(threads_); ++thread)
        for (; !has_ended(thread) && try_step(clocks_.next_of(thread)); moved = true) clocks_.advance(thread);
    }
    if (early_read_)
      refute(Property::race,
             fmt::format("a step reads {} before anything is written there", describe(early_read_->second)),
             {early_read_->first}, early_read_->second);
    for (int thread = 0; thread < std::ssize(threads_); ++thread)
      if (!has_ended(thread)) explain_wait(thread);
    for (const auto& [connection, messages] : in_flight_)
      if (!messages.empty())
        refute(Property::signals, "a message is sent but never received", {messages.front().snapshot.step});
    for (int rank = 0; rank < blueprint_.ranks(); ++rank)
      for (int chunk = 0; chunk < blueprint_.chunks_in(Space::out, rank); ++chunk) deliver(rank, chunk);
    return std::move(blueprint_);
  }

 private:
  using Thread = MscclProgram::Thread;
  // Sender, receiver and channel.
  using Connection = std::tuple<int, int, int>;
  // Rank, buffer and chunk.
  using ChunkAddress = std::tuple<int, Space, int>;
  struct Chunk {
    // A step of the blueprint.
    std::optional<int> value;
    std::optional<Access> write;
    std::vector<Access> reads;
  };
  struct SentChunks {
    std::vector<int> values;
    Clocks::Snapshot snapshot;
  };

  static Connection outgoing(const Thread& thread) { return {thread.rank, thread.send_peer, thread.channel}; }
  static Connection incoming(const Thread& thread) {
    return {thread.receive_peer, thread.rank, thread.channel};
  }
  bool has_ended(int thread) const { return clocks_.next_of(thread).step == threads_[thread].steps.size(); }
  const MscclProgram::Step& step_of(Access access) const { return threads_[access.rank].steps[access.step]; }

  std::string name(Access access) const {
    return fmt::format("line {} (gpu {}, tb {}, step {}, {})", step_of(access).line,
                       threads_[access.rank].rank, threads_[access.rank].id, access.step,
                       step_of(access).type.name);
  }

  Place place_at(ChunkAddress address) const {
    const auto [rank, buffer, chunk] = address;
    return buffer == Space::scratch ? Place(buffer, rank, chunk) : blueprint_.place_of(buffer, rank, chunk);
  }

  [[noreturn]] void refute(Property property, std::string explanation, const std::vector<Access>& accesses,
                           std::optional<Place> place = {}) const {
    Refutation refutation{property,
                          std::move(explanation),
                          {},
                          place,
                          {.collective = blueprint_.collective(),
                           .ranks = blueprint_.ranks(),
                           .root = blueprint_.root(),
                           .slices = blueprint_.slices(),
                           .pieces = blueprint_.pieces(),
                           .route = Route::staged}};
    for (const Access access : accesses) refutation.steps.push_back(name(access));
    throw Refuted(std::move(refutation));
  }

  // In place, an output that is also an input goes by the input's name.
  ChunkAddress canonical(int rank, Space buffer, int chunk) const {
    const Alias alias = blueprint_.meaning().alias(rank);
    const int as_input = chunk + (alias.in - alias.out) * blueprint_.chunks();
    const bool is_input = in_place_ && buffer == Space::out && as_input >= 0 &&
                          as_input < blueprint_.chunks_in(Space::in, rank);
    return is_input ? ChunkAddress{rank, Space::in, as_input} : ChunkAddress{rank, buffer, chunk};
  }

  Chunk& chunk_at(ChunkAddress address) {
    Chunk& chunk = chunks_[address];
    if (!chunk.value && std::get<Space>(address) == Space::in)
      chunk.value = blueprint_.take(std::get<0>(address), std::get<2>(address));
    return chunk;
  }

  void require_order(std::optional<Access> earlier, Access later, ChunkAddress address) const {
    if (earlier && !clocks_.knows(later.rank, *earlier))
      refute(Property::race, fmt::format("two steps touch {} in no fixed order", describe(place_at(address))),
             {*earlier, later}, place_at(address));
  }

  int read(Access access, MscclProgram::Range range, int index) {
    const ChunkAddress address = canonical(threads_[access.rank].rank, range.buffer, range.first + index);
    Chunk& chunk = chunk_at(address);
    require_order(chunk.write, access, address);
    chunk.reads.push_back(access);
    if (chunk.value) return *chunk.value;
    // The run goes on with any value, since the write that it races with may be yet to come.
    if (!early_read_) early_read_ = {access, place_at(address)};
    return blueprint_.take(blueprint_.root(), 0);
  }

  void write(Access access, MscclProgram::Range range, int index, int value) {
    const ChunkAddress address = canonical(threads_[access.rank].rank, range.buffer, range.first + index);
    if (!in_place_ && range.buffer == Space::in)
      refute(Property::result, "a step writes an input, though the program claims to work out of place",
             {access}, place_at(address));
    Chunk& chunk = chunks_[address];
    require_order(chunk.write, access, address);
    for (const Access earlier : chunk.reads) require_order(earlier, access, address);
    chunk = {value, access, {}};
  }

  // A thread block's flag only grows, so a later step that publishes satisfies the wait too.
  const Clocks::Snapshot* dependency_of(const MscclProgram::Step& step) const {
    const auto found = published_[step.awaited_thread].lower_bound(step.awaited_step);
    return found == published_[step.awaited_thread].end() ? nullptr : &found->second;
  }

  bool try_step(Access access) {
    const Thread& thread = threads_[access.rank];
    const MscclProgram::Step& step = step_of(access);
    if ((step.awaited_thread >= 0 && dependency_of(step) == nullptr) ||
        (step.type.receives && in_flight_[incoming(thread)].empty()))
      return false;
    if (step.awaited_thread >= 0) clocks_.merge(access.rank, *dependency_of(step));
    SentChunks received;
    if (step.type.receives) {
      received = std::move(in_flight_[incoming(thread)].front());
      in_flight_[incoming(thread)].pop_front();
      clocks_.merge(access.rank, received.snapshot);
      if (std::ssize(received.values) != step.count)
        refute(
            Property::signals,
            fmt::format("a message of {} chunks meets a receive of {}", received.values.size(), step.count),
            {received.snapshot.step, access});
    }

    blueprint_.set_origin(name(access));
    std::vector<int> results(step.count);
    for (int index = 0; index < step.count; ++index) results[index] = compute(access, received, index);
    for (int index = 0; step.type.writes && index < step.count; ++index)
      write(access, step.destination, index, results[index]);
    if (step.type.sends)
      in_flight_[outgoing(thread)].push_back({std::move(results), clocks_.take_snapshot(access.rank)});
    if (step.publishes)
      published_[access.rank][static_cast<int>(access.step)] = clocks_.take_snapshot(access.rank);
    return true;
  }

  int compute(Access access, const SentChunks& received, int index) {
    const MscclProgram::Step& step = step_of(access);
    const int rank = threads_[access.rank].rank;
    std::vector<int> operands;
    if (step.type.receives) operands.push_back(received.values[index]);
    if (step.type.reads_source) operands.push_back(read(access, step.source, index));
    if (step.type.reads_destination) operands.push_back(read(access, step.destination, index));
    if (operands.size() == 1)
      return step.type.receives ? blueprint_.copy(operands.front(), rank) : operands.front();
    if (!blueprint_.meaning().reduces || blueprint_.ranks() == 1)
      refute(Property::result, "a step reduces, although no output of this collective is a sum of two",
             {access});
    return blueprint_.reduce(operands, rank);
  }

  void deliver(int rank, int index) {
    const Chunk& chunk = chunk_at(canonical(rank, Space::out, index));
    blueprint_.set_origin(chunk.write ? name(*chunk.write) : "its input, which no step overwrites");
    if (chunk.value) blueprint_.deliver(*chunk.value, index);
  }

  [[noreturn]] void explain_wait(int thread) const {
    std::vector<Access> chain;
    for (;;) {
      const auto known = std::ranges::find(chain, thread, &Access::rank);
      if (known != chain.end())
        refute(Property::deadlock, "each of these steps waits for the next, which closes a cycle",
               {known, chain.end()});
      const MscclProgram::Step& step = step_of(chain.emplace_back(clocks_.next_of(thread)));
      const bool awaits_flag = step.awaited_thread >= 0 && dependency_of(step) == nullptr;
      const auto sender = senders_.find(incoming(threads_[thread]));
      thread = awaits_flag ? step.awaited_thread : sender == senders_.end() ? -1 : sender->second;
      if (thread < 0 || has_ended(thread))
        refute(Property::deadlock,
               awaits_flag ? "a step depends on one that is missing, or lacks hasdep=\"1\""
                           : "a step waits for a message that is never sent",
               {chain.back()});
    }
  }

  const bool in_place_;
  const std::vector<Thread>& threads_;
  Blueprint blueprint_;
  Clocks clocks_;
  // By thread, and then by step.
  std::vector<std::map<int, Clocks::Snapshot>> published_;
  std::map<Connection, int> senders_;
  std::map<Connection, std::deque<SentChunks>> in_flight_;
  std::map<ChunkAddress, Chunk> chunks_;
  std::optional<std::pair<Access, Place>> early_read_;
};

}  // namespace

Blueprint run_msccl(const MscclProgram& program, bool in_place) {
  return MscclRun(program, in_place).finish();
}

}  // namespace tutti::core
