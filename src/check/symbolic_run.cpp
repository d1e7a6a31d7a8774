#include "check/symbolic_run.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace tutti::core {
namespace {

struct Post {
  int stage;
  // Waits that still need `snapshot`. A long ring could not keep it for all its posts.
  int waiters = 0;
  Clocks::Snapshot snapshot{};
};

// One end of a message: consecutive steps of one rank.
struct End {
  std::uint32_t first = 0;
  std::uint32_t blocks = 0;
};

struct Message {
  End send;
  End receive;
  std::vector<Contents> payload;
  Clocks::Snapshot snapshot;
};

// The messages from one rank to another.
struct Channel {
  struct Progress {
    std::size_t started = 0;
    std::size_t awaited = 0;
  };

  Message& start(Progress& side) {
    if (side.started == messages.size()) messages.emplace_back();
    return messages[side.started++];
  }

  std::vector<Message> messages;
  Progress sends;
  Progress receives;
};

class Run {
 public:
  Run(const RunContext& context, Expressions& expressions)
      : context_(context),
        ranks_(context.outline().ranks),
        clocks_(ranks_),
        dataflow_(context, clocks_, expressions),
        posts_(ranks_) {
    for (int rank = 0; rank < ranks_; ++rank)
      for (const Step& step : context.plans[rank].steps)
        if (step.action == Action::post) posts_[rank].push_back({step.number});
    for (const Plan& plan : context.plans)
      for (const Step& step : plan.steps)
        if (Post* post = step.action == Action::wait ? find_post(step.peer, step.number) : nullptr)
          ++post->waiters;
  }

  Imports prove(const Cluster& cluster) && {
    for (bool moved = true; moved;) {
      moved = false;
      for (int rank = 0; rank < ranks_; ++rank)
        for (; !finished(rank) && try_step(clocks_.next_of(rank)); moved = true) clocks_.advance(rank);
    }
    for (int rank = 0; rank < ranks_; ++rank)
      if (!finished(rank)) explain_deadlock(rank);
    Imports imports = std::move(dataflow_).check_results(cluster);
    check_entries_are_seen();
    check_unused_posts();
    return imports;
  }

 private:
  bool finished(int rank) const { return clocks_.next_of(rank).step == context_.plans[rank].steps.size(); }
  Channel& channel(int from, int to) { return channels_[from * ranks_ + to]; }

  // The earliest post that satisfies a wait gives the fewest guarantees.
  Post* find_post(int rank, int stage) {
    const auto post = std::ranges::lower_bound(posts_[rank], stage, {}, &Post::stage);
    return post == posts_[rank].end() ? nullptr : &*post;
  }

  bool try_step(Access access) {
    const Step& step = context_.step(access);
    switch (step.action) {
      case Action::wait: return try_wait(access.rank, find_post(step.peer, step.number));
      case Action::await_send: return try_await_sends(access, step);
      case Action::await_recv: return try_await_receives(access, step);
      case Action::post:
        find_post(access.rank, step.number)->snapshot = clocks_.take_snapshot(access.rank);
        break;
      case Action::copy: dataflow_.copy(access); break;
      case Action::reduce: dataflow_.reduce(access); break;
      case Action::send:
        if (step.number == 0) start_send(access, step.peer);
        break;
      case Action::recv:
        if (step.number == 0) start_receive(access, step.peer);
        break;
      case Action::acquire:
      case Action::release: break;
    }
    return true;
  }

  bool try_wait(int rank, Post* post) {
    if (post == nullptr || !post->snapshot.clock) return false;
    clocks_.merge(rank, post->snapshot);
    if (--post->waiters == 0) post->snapshot = {};
    return true;
  }

  End end_before(Access last) const {
    const std::vector<Step>& steps = context_.plans[last.rank].steps;
    const Step& step = steps[last.step];
    std::uint32_t first = last.step;
    while (first > 0 && steps[first - 1].action == step.action && steps[first - 1].number != 0) --first;
    return {first, step.sources + step.destinations == 0 ? 0 : last.step - first + 1};
  }

  void start_send(Access access, int peer) {
    Channel& link = channel(access.rank, peer);
    Message& message = link.start(link.sends);
    message.send = end_before(access);
    message.snapshot = clocks_.take_snapshot(access.rank);
    for (std::uint32_t block = 0; block < message.send.blocks; ++block)
      message.payload.push_back(dataflow_.begin_send({access.rank, message.send.first + block}));
  }

  void start_receive(Access access, int peer) {
    Channel& link = channel(peer, access.rank);
    const End end = link.start(link.receives).receive = end_before(access);
    for (std::uint32_t block = 0; block < end.blocks; ++block)
      dataflow_.begin_receive({access.rank, end.first + block});
  }

  // A send may need its receive, but it may as well have been buffered, so its rank learns nothing.
  bool try_await_sends(Access await, const Step& step) {
    Channel& link = channel(await.rank, step.peer);
    if (link.receives.started < step.number) return false;
    for (; link.sends.awaited < step.number; ++link.sends.awaited) {
      const End end = link.messages[link.sends.awaited].send;
      for (std::uint32_t block = 0; block < end.blocks; ++block)
        dataflow_.end_send({await.rank, end.first + block}, await);
    }
    return true;
  }

  bool try_await_receives(Access await, const Step& step) {
    Channel& link = channel(step.peer, await.rank);
    if (link.sends.started < step.number) return false;
    for (; link.receives.awaited < step.number; ++link.receives.awaited) {
      Message& message = link.messages[link.receives.awaited];
      const End end = message.receive;
      if (end.blocks != message.send.blocks)
        context_.refute(Property::bounds, {await.rank, end.first},
                        fmt::format("begins a message of {} blocks, but {} begins one of {}", end.blocks,
                                    context_.name({step.peer, message.send.first}), message.send.blocks));
      for (std::uint32_t block = 0; block < end.blocks; ++block)
        dataflow_.end_receive({await.rank, end.first + block}, await, message.payload[block]);
      message.payload = std::vector<Contents>();
      clocks_.merge(await.rank, std::exchange(message.snapshot, {}));
    }
    return true;
  }

  [[noreturn]] void explain_deadlock(int rank) const {
    std::vector<Access> chain;
    for (; !finished(rank); rank = context_.step(chain.emplace_back(clocks_.next_of(rank))).peer)
      if (const auto known = std::ranges::find(chain, rank, &Access::rank); known != chain.end())
        context_.refute(Property::deadlock, "each of these steps waits for the next, which closes a cycle",
                        {}, {known, chain.end()});
    const Action last = context_.step(chain.back()).action;
    const char* missing = last == Action::wait ? "posted" : last == Action::await_recv ? "sent" : "received";
    context_.refute(Property::deadlock, chain.back(), fmt::format("waits for what is never {}", missing));
  }

  // Flags only grow, so a wait for a later stage takes up the earlier posts too.
  void check_unused_posts() const {
    for (int rank = 0; rank < ranks_; ++rank)
      if (!posts_[rank].empty() && posts_[rank].back().snapshot.clock)
        context_.refute(Property::signals, posts_[rank].back().snapshot.step,
                        "posts a signal that no rank waits for");
  }

  void check_entries_are_seen() const {
    const bool is_barrier = context_.outline().collective == Collective::barrier;
    if (!is_barrier && !context_.outline().everyone_hears_everyone) return;
    for (int rank = 0; rank < ranks_; ++rank)
      for (int peer = 0; peer < ranks_; ++peer)
        if (!clocks_.knows_entry(rank, peer))
          context_.refute(is_barrier ? Property::result : Property::contract,
                          fmt::format("rank {} may leave before rank {} has entered", rank, peer));
  }

  const RunContext& context_;
  int ranks_;
  Clocks clocks_;
  Dataflow dataflow_;
  // By rank, in rising order of stage.
  std::vector<std::vector<Post>> posts_;
  std::unordered_map<int, Channel> channels_;
};

}  // namespace

Imports run_symbolically(const RunContext& context, const Cluster& cluster, Expressions& expressions) {
  return Run(context, expressions).prove(cluster);
}

}  // namespace tutti::core
