#include "runner.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <functional>
#include <list>
#include <stdexcept>
#include <thread>
#include <utility>

namespace differential {
namespace {

void check(tutti_status status) {
  if (status != TUTTI_OK) throw std::runtime_error(tutti_last_error());
}

// Whether the program has to make the later call wait, since the library does not promise their order.
bool needs_ordering(const Call& earlier, const Call& later) {
  const bool are_collectives = is_collective(earlier.kind) && is_collective(later.kind);
  if (are_collectives && earlier.comm == later.comm) return false;
  return ((earlier.writes & (later.reads | later.writes)) | (earlier.reads & later.writes)) != 0;
}

// One call or one group.
struct Batch {
  const Call& first() const { return *calls.front(); }
  bool must_precede(const Call& later) const {
    return std::ranges::any_of(calls, [&](const Call* call) { return needs_ordering(*call, later); });
  }

  std::vector<const Call*> calls;
  // Null for a callback.
  tutti_request* request = nullptr;
};

class Runner {
 public:
  Runner(const Program& program, const tutti_id& id, int rank) : program_(program), rank_(rank) {
    const std::string host = fmt::format("host{}", program.hosts[rank]);
    tutti_options options = TUTTI_OPTIONS_INIT;
    options.host = host.c_str();
    options.transport = program.forces_tcp ? "tcp" : "auto";
    options.timeout_seconds = 30;
    // The least, so that long messages take several pieces.
    options.staging_bytes = 1 << 20;
    check(tutti_comm_create(&comms_.emplace_back(), &id, rank, program.ranks(), &options));
    while (comms_.size() < program.comms.size()) join(program.comms[comms_.size()]);
    void* memory = nullptr;
    check(tutti_mem_alloc(&memory, program.memory_bytes()));
    memory_ = {static_cast<std::byte*>(memory), program.memory_bytes()};
    const auto window = memory_.subspan(kFirstWindowSlot * program.slot_bytes);
    for (tutti_comm* comm : comms_) {
      windows_.emplace_back();
      if (comm != nullptr) check(tutti_window_register(comm, &windows_.back(), window.data(), window.size()));
    }
    for (int index = 0; index < kStreams; ++index)
      check(
          (index < kOrderedStreams ? tutti_stream_create : tutti_stream_create_unordered)(&streams_[index]));
    check(tutti_event_create(&event_));
  }

  std::span<const std::byte> run_round(std::size_t round) {
    program_.fill_memory(memory_, round, rank_);
    for (const Step& step : program_.rounds[round].steps)
      for (const Call& call : step)
        if (call.rank == rank_) add(call);
    submit();
    for (tutti_stream* stream : streams_) check(tutti_stream_synchronize(stream));
    for (const Batch& batch : std::exchange(pending_, {})) check(tutti_request_destroy(batch.request));
    for (const auto& [call, sender] : std::exchange(senders_, {}))
      if (sender != call->peer)
        throw std::runtime_error(fmt::format("{} names {} as its sender", describe(*call), sender));
    return memory_;
  }

  void finish() {
    for (tutti_comm* comm : comms_) check(tutti_comm_destroy(comm));
    for (tutti_stream* stream : streams_) check(tutti_stream_destroy(stream));
    check(tutti_event_destroy(event_));
    check(tutti_mem_free(memory_.data()));
  }

 private:
  void join(const std::vector<int>& members) {
    const auto place = static_cast<int>(std::ranges::find(members, rank_) - members.begin());
    const bool is_member = place != std::ssize(members);
    tutti_comm* part = nullptr;
    if (comms_.size() % 2 == 1)
      check(tutti_comm_split(comms_.front(), &part, is_member ? 3 : TUTTI_NO_COLOR, place, nullptr));
    else if (is_member)
      check(tutti_comm_subset(comms_.front(), &part, members.data(), static_cast<int>(members.size()), 0,
                              nullptr));
    comms_.push_back(part);
  }

  void add(const Call& call) {
    const bool is_groupable = call.kind < Kind::fill;
    if (!call.joins_group || !is_groupable || open_.must_precede(call)) submit();
    open_.calls.push_back(&call);
    if (!is_groupable) submit();
  }

  void await_earlier_work(const Batch& batch) {
    const int stream = batch.first().stream;
    for (const Batch& earlier : pending_) {
      if (stream == earlier.first().stream && stream < kOrderedStreams) continue;
      if (std::ranges::none_of(batch.calls, [&](const Call* call) { return earlier.must_precede(*call); }))
        continue;
      if (!batch.first().uses_events && earlier.request != nullptr) {
        check(tutti_request_wait(earlier.request));
        continue;
      }
      check(tutti_event_record(event_, streams_[earlier.first().stream]));
      check(stream == kBlocking ? tutti_event_wait(event_)
                                : tutti_stream_wait_event(streams_[stream], event_));
    }
  }

  void run_on(tutti_stream* stream, std::function<void()> function) {
    if (stream == nullptr) return function();
    const auto run = [](void* kept) { (*static_cast<std::function<void()>*>(kept))(); };
    check(tutti_stream_callback(stream, run, &callbacks_.emplace_back(std::move(function))));
  }

  void submit() {
    if (open_.calls.empty()) return;
    Batch batch = std::exchange(open_, {});
    const Call& call = batch.first();
    if (call.kind == Kind::destroy)
      return check(tutti_comm_destroy(std::exchange(comms_[call.comm], nullptr)));
    tutti_stream* const stream = call.stream == kBlocking ? nullptr : streams_[call.stream];
    await_earlier_work(batch);
    if (call.delay_microseconds != 0)
      run_on(stream,
             [&call] { std::this_thread::sleep_for(std::chrono::microseconds(call.delay_microseconds)); });
    if (call.kind == Kind::fill) {
      run_on(stream,
             [&] { fill(memory_.subspan(*call.out.start, program_.slot_bytes), call.type, call.tag); });
    } else if (batch.calls.size() == 1) {
      issue(call, stream, &batch.request);
    } else {
      check(tutti_group_begin());
      for (const Call* member : batch.calls) issue(*member, nullptr, nullptr);
      check(stream == nullptr ? tutti_group_end() : tutti_group_end_async(stream, &batch.request));
    }
    if (stream != nullptr) pending_.push_back(std::move(batch));
  }

  void issue(const Call& call, tutti_stream* stream, tutti_request** request) {
    tutti_comm* const comm = comms_[call.comm];
    tutti_op op = call.op;
    if (call.factor) check(tutti_op_create_premul_sum(comm, &op, &*call.factor, call.type));
    if (dispatch(call, op, stream, request) != TUTTI_OK)
      throw std::runtime_error(fmt::format("{} has failed: {}", describe(call), tutti_last_error()));
    if (call.factor) check(tutti_op_destroy(comm, op));
  }

  tutti_status dispatch(const Call& call, tutti_op op, tutti_stream* stream, tutti_request** request) {
    const auto either = [&, comm = comms_[call.comm]](auto blocking, auto enqueued, auto... arguments) {
      return stream == nullptr ? blocking(comm, arguments...) : enqueued(comm, arguments..., stream, request);
    };
    void* const in = call.in.start ? memory_.data() + *call.in.start : nullptr;
    void* const out = call.out.start ? memory_.data() + *call.out.start : nullptr;
    // The arrays end with this function, since the library must copy them.
    const Buffer sent = call.in;
    const Buffer got = call.out;
    const std::vector<std::size_t> matrix = call.matrix;
    const std::size_t* const in_offsets = sent.is_packed ? nullptr : sent.offsets.data();
    const std::size_t* const out_offsets = got.is_packed ? nullptr : got.offsets.data();
    const std::size_t count = call.count;
    const tutti_type type = call.type;
    const int peer = call.peer;
    tutti_window* const window = windows_[call.comm];
    const std::size_t offset = (call.remote_start - kFirstWindowSlot * program_.slot_bytes) / size_of(type);
#define CASE(name, ...) \
  case Kind::name: return either(tutti_##name, tutti_##name##_async __VA_OPT__(, ) __VA_ARGS__)
    switch (call.kind) {
      CASE(all_reduce, in, out, count, type, op);
      CASE(reduce, in, out, count, type, op, peer);
      CASE(reduce_scatter, in, out, count, type, op);
      CASE(reduce_scatter_v, in, sent.counts.data(), in_offsets, out, type, op);
      CASE(broadcast, in, out, count, type, peer);
      CASE(all_gather, in, out, count, type);
      CASE(all_gather_v, in, out, got.counts.data(), out_offsets, type);
      CASE(gather, in, out, count, type, peer);
      CASE(gather_v, in, count, out, got.counts.data(), out_offsets, type, peer);
      CASE(scatter, in, out, count, type, peer);
      CASE(scatter_v, in, sent.counts.data(), in_offsets, out, count, type, peer);
      CASE(all_to_all, in, out, count, type);
      CASE(all_to_all_v, in, sent.counts.data(), in_offsets, out, got.counts.data(), out_offsets, type);
      CASE(all_to_all_matrix, in, out, matrix.data(), type);
      CASE(barrier);
      CASE(send, in, count, type, peer, call.tag);
      CASE(recv, out, count, type, call.from_any_source ? TUTTI_ANY_SOURCE : peer, call.tag,
           &senders_.emplace_back(&call, TUTTI_NO_RANK).second);
      CASE(put, in, count, type, peer, window, offset);
      CASE(get, out, count, type, peer, window, offset);
      CASE(put_signal, in, count, type, peer, window, offset, call.tag);
      CASE(signal, peer, call.tag);
      CASE(wait_signal, peer, call.tag, std::size_t{1});
      default: throw std::logic_error("this is no call of a communicator");
    }
#undef CASE
  }

  const Program& program_;
  const int rank_;
  // Null where this rank is no member, or has destroyed it.
  std::vector<tutti_comm*> comms_;
  std::vector<tutti_window*> windows_;
  std::span<std::byte> memory_;
  std::array<tutti_stream*, kStreams> streams_{};
  tutti_event* event_ = nullptr;
  Batch open_;
  std::vector<Batch> pending_;
  std::deque<std::function<void()>> callbacks_;
  std::list<std::pair<const Call*, int>> senders_;
};

}  // namespace

std::string run_rank(const Program& program, const Expectations& expectations, const tutti_id& id, int rank) {
  // After a failed call its streams still use it, until the process ends.
  static Runner runner(program, id, rank);
  std::string first_difference;
  for (std::size_t round = 0; round < program.rounds.size(); ++round) {
    const std::string difference = expectations[round][rank].difference_from(runner.run_round(round));
    // It goes on, since its peers would only report its loss.
    if (first_difference.empty() && !difference.empty())
      first_difference = fmt::format("in round {}, {}", round, difference);
  }
  runner.finish();
  return first_difference;
}

}  // namespace differential
