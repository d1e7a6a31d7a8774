#include "check/msccl_run.hpp"

#include <deque>
#include <set>
#include <tuple>

#include "check/clocks.hpp"
#include "check/sparse_plan.hpp"

namespace tutti::core {
namespace {

// Rank, buffer and chunk.
using ChunkAddress = std::tuple<int, Space, int>;

// In place, input chunk k plus this is output chunk k.
int alias_offset(const Blueprint& frame, int rank) {
  const Alias alias = frame.meaning().alias(rank);
  return (alias.in - alias.out) * frame.chunks();
}

// In place, an output that is also an input goes by the input's name.
ChunkAddress address_of(const Blueprint& frame, bool in_place, int rank, Space buffer, int chunk) {
  const int as_input = chunk + alias_offset(frame, rank);
  const bool is_input =
      in_place && buffer == Space::out && as_input >= 0 && as_input < frame.chunks_in(Space::in, rank);
  return is_input ? ChunkAddress{rank, Space::in, as_input} : ChunkAddress{rank, buffer, chunk};
}

// Whether that output holds its result before a call in place begins.
bool needs_no_step(const Blueprint& frame, int rank, int chunk) {
  if (chunk < 0 || chunk >= frame.chunks_in(Space::out, rank)) return false;
  const Place output = frame.place_of(Space::out, rank, chunk);
  const Origin origin = frame.meaning().origin(rank, output.block, frame.root());
  return (!frame.meaning().reduces || frame.ranks() == 1) &&
         address_of(frame, true, rank, Space::out, chunk) ==
             ChunkAddress{origin.rank, Space::in, origin.block * frame.pieces() + output.piece};
}

void refute_if_sparse(const MscclProgram& program, bool in_place) {
  const Blueprint& frame = program.frame;
  std::size_t moved = 0;
  for (const MscclProgram::Thread& thread : program.threads)
    for (const MscclProgram::Step& step : thread.steps) moved += step.count;
  if (!is_sparse(frame, moved)) return;

  std::set<ChunkAddress> read;
  std::set<ChunkAddress> written;
  for (const MscclProgram::Thread& thread : program.threads)
    for (const MscclProgram::Step& step : thread.steps) {
      const auto note = [&](std::set<ChunkAddress>& chunks, MscclProgram::Range range) {
        for (int index = 0; index < step.count; ++index)
          chunks.insert(address_of(frame, in_place, thread.rank, range.buffer, range.first + index));
      };
      if (step.type.reads_source) note(read, step.source);
      if (step.type.reads_destination) note(read, step.destination);
      if (step.type.writes) note(written, step.destination);
    }
  require_all_used(frame, [&](Space buffer, int rank, int chunk) {
    const bool is_output = buffer == Space::out;
    return (is_output ? written : read).contains(address_of(frame, in_place, rank, buffer, chunk)) ||
           (in_place && needs_no_step(frame, rank, is_output ? chunk : chunk - alias_offset(frame, rank)));
  });
}

// An Access names a thread block here, in place of a rank.
class MscclRun {
 public:
  MscclRun(const MscclProgram& program, bool in_place)
      : in_place_(in_place),
        threads_(program.threads),
        blueprint_(program.frame),
        clocks_(static_cast<int>(threads_.size())),
        published_(threads_.size()),
        dependents_(threads_.size()) {
    for (int thread = 0; thread < std::ssize(threads_); ++thread) {
      senders_[outgoing(threads_[thread])] = thread;
      receivers_[incoming(threads_[thread])] = thread;
      wakeful_.insert(thread);
    }
  }

  Blueprint finish() && {
    // Round and round, but past those that nothing has happened to.
    for (int thread = 0; !wakeful_.empty(); wakeful_.erase(thread)) {
      const auto next = wakeful_.lower_bound(thread);
      thread = next != wakeful_.end() ? *next : *wakeful_.begin();
      while (!has_ended(thread) && try_step(clocks_.next_of(thread))) clocks_.advance(thread);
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
    Refutation refutation{property, std::move(explanation), {}, place, outline_of(blueprint_)};
    for (const Access access : accesses) refutation.steps.push_back(name(access));
    throw Refuted(std::move(refutation));
  }

  ChunkAddress canonical(int rank, Space buffer, int chunk) const {
    return address_of(blueprint_, in_place_, rank, buffer, chunk);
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
    if (step.awaited_thread >= 0 && dependency_of(step) == nullptr) {
      dependents_[step.awaited_thread].emplace(step.awaited_step, access.rank);
      return false;
    }
    if (step.type.receives && in_flight_[incoming(thread)].empty()) return false;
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
    if (step.type.sends) send(access.rank, std::move(results));
    if (step.publishes) publish(access.rank, static_cast<int>(access.step));
    return true;
  }

  void send(int thread, std::vector<int> values) {
    const Connection connection = outgoing(threads_[thread]);
    in_flight_[connection].push_back({std::move(values), clocks_.take_snapshot(thread)});
    if (const auto receiver = receivers_.find(connection); receiver != receivers_.end())
      wakeful_.insert(receiver->second);
  }

  void publish(int thread, int step) {
    published_[thread][step] = clocks_.take_snapshot(thread);
    for (auto& waiting = dependents_[thread]; !waiting.empty() && waiting.begin()->first <= step;
         waiting.erase(waiting.begin()))
      wakeful_.insert(waiting.begin()->second);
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
  // By thread: the steps of it that others wait for, and who does.
  std::vector<std::set<std::pair<int, int>>> dependents_;
  // The threads that may be able to go on.
  std::set<int> wakeful_;
  std::map<Connection, int> senders_;
  std::map<Connection, int> receivers_;
  std::map<Connection, std::deque<SentChunks>> in_flight_;
  std::map<ChunkAddress, Chunk> chunks_;
  std::optional<std::pair<Access, Place>> early_read_;
};

}  // namespace

Blueprint run_msccl(const MscclProgram& program, bool in_place) {
  refute_if_sparse(program, in_place);
  return MscclRun(program, in_place).finish();
}

}  // namespace tutti::core
