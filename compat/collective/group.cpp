#include "collective/group.hpp"

#include <algorithm>
#include <exception>
#include <utility>

#include "collective/platform.hpp"
#include "host/per_thread.hpp"

namespace tutti::compat {
namespace {

using Calls = std::vector<Call>;
using Steps = std::vector<std::function<void()>>;

struct OpenGroup {
  int depth = 0;
  int inner_groups = 0;
  std::optional<Failure> failure;
  bool joins = false;
  Steps first;
  Calls calls;
  Steps last;
};

OpenGroup& open_group() { return of_this_thread<OpenGroup>(); }

void submit_paired(Calls calls) {
  for (const Call& call : calls) {
    if (call.own_messages == 0) continue;
    int balance = 0;
    for (const Call& other : calls)
      balance += other.target.member == call.target.member ? other.own_messages : 0;
    if (balance != 0)
      fail(Fault::misuse, "rank {} has a message for itself; its send and its receive must be in one group",
           call.target.rank());
  }
  submit(std::move(calls));
}

void run_or_keep(std::function<void()> step, Steps& kept) {
  if (!is_in_group()) return step();
  kept.push_back(std::move(step));
}

}  // namespace

void begin_group() { ++open_group().depth; }

bool is_in_group() { return open_group().depth != 0; }

void end_group() {
  if (!is_in_group()) fail(Fault::misuse, "no group is open on this thread");
  ++open_group().inner_groups;
  if (--open_group().depth != 0) return;
  OpenGroup group = std::exchange(open_group(), {});
  if (group.joins && !group.calls.empty() && !group.failure)
    group.failure.emplace(Fault::misuse,
                          "a group cannot both make communicators and communicate; use two groups");
  const auto run = [&](const std::function<void()>& step) {
    try {
      step();
    } catch (...) {
      if (!group.failure) group.failure = current_failure();
    }
  };
  // After a bad call, peers that these steps wait for may never come.
  if (!group.failure) std::ranges::for_each(group.first, run);
  if (!group.failure) run([&] { submit_paired(std::move(group.calls)); });
  std::ranges::for_each(group.last, run);
  if (group.failure) throw Failure(*group.failure);
}

void spoil_group() {
  if (!is_in_group() || open_group().failure) return;
  open_group().failure = current_failure();
  open_group().failure->printed = true;
}

void leave_spoiled_group() {
  if (--open_group().depth == 0) open_group() = {};
}

void validate(const Call& call) {
  const Group never_ended;
  require_ok(call.issue(call.target.member->comm()->get()));
}

void post(Call call) {
  if (is_in_group() || defers_calls(*call.target.stream) || call.before) validate(call);
  call.inner_group = open_group().inner_groups;
  if (is_in_group()) return open_group().calls.push_back(std::move(call));
  Calls alone;
  alone.push_back(std::move(call));
  submit_paired(std::move(alone));
}

void at_end_of_group(std::function<void()> step) { run_or_keep(std::move(step), open_group().last); }

void before_calls_of_group(std::function<void()> step) { run_or_keep(std::move(step), open_group().first); }

void await_joining(std::shared_ptr<Rank> rank, std::function<void()> on_failure) {
  open_group().joins = is_in_group();
  before_calls_of_group([rank = std::move(rank), on_failure = std::move(on_failure)] {
    try {
      rank->comm();
    } catch (...) {
      if (on_failure) on_failure();
      throw;
    }
  });
}

}  // namespace tutti::compat
