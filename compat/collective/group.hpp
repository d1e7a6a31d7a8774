// A thread's open groups. A call outside them is a group of one.
#pragma once

#include "collective/rank.hpp"
#include "host/memory.hpp"

#pragma GCC visibility push(default)
namespace tutti::compat {

class Stream;

struct Target {
  int rank() const { return member->comm()->rank(); }
  std::size_t ranks() const { return member->comm()->size(); }

  std::shared_ptr<Rank> member;
  std::shared_ptr<Stream> stream;
};

struct Call {
  Target target;
  // Makes one of the library's blocking calls, which a group of the library records.
  std::function<tutti_status(tutti_comm*)> issue;
  // 1 for a send to oneself, and -1 for such a receive.
  int own_messages = 0;
  // On the stream, around the whole group.
  std::function<void()> before{};
  std::function<void()> after{};
  // Of a message, or of a collective's block.
  std::size_t bytes = 0;
  // The buffer of a message.
  Range sent{};
  Range received{};
  // How many groups have ended within the outermost before it.
  int inner_group = 0;
};

void begin_group();
// The outermost end enqueues the calls, or throws the first failure within the group and drops them.
void end_group();
bool is_in_group();

// Call it while an exception is being handled.
void spoil_group();
void leave_spoiled_group();

template <class Body>
void spoiling_group(Body body) {
  try {
    body();
  } catch (...) {
    spoil_group();
    throw;
  }
}

// Runs `body` in a group of its own.
template <class Body>
void in_one_group(Body body) {
  begin_group();
  try {
    spoiling_group(body);
  } catch (...) {
    leave_spoiled_group();
    throw;
  }
  end_group();
}

void post(Call call);
// Only checks the arguments.
void validate(const Call& call);
// Runs `step` at once, or at the group's end, after its calls are enqueued.
void at_end_of_group(std::function<void()> step);
// The same for a step that must be over before they are.
void before_calls_of_group(std::function<void()> step);
// The same for waiting until a rank has joined, which cannot share a group with calls.
void await_joining(std::shared_ptr<Rank> rank, std::function<void()> on_failure = {});

}  // namespace tutti::compat
#pragma GCC visibility pop
