#include <pthread.h>
#include <tutti/cuda.h>

#include <utility>

#include "api/submission.hpp"

using namespace tutti;
using namespace tutti::api;

namespace {

void require_open_group() {
  if (open_group == nullptr)
    core::fail(TUTTI_INVALID_ARGUMENT, "no group is open on this thread; call tutti_group_begin first");
}

// Null while an outer group remains open.
std::unique_ptr<core::Batch> close_group() {
  require_open_group();
  open_group->levels.pop_back();
  if (!open_group->levels.empty()) return nullptr;
  const std::unique_ptr<Group> group(std::exchange(open_group, nullptr));
  return std::move(group->batch);
}

}  // namespace

void tutti::api::run_or_group(const std::shared_ptr<core::Communicator>& comm,
                              std::unique_ptr<core::Operation> call) {
  if (open_group != nullptr) return open_group->batch->add(comm, comm->traced(std::move(call)));
  call->enlist();
  comm->run(*call);
}

tutti_status tutti_group_begin() {
  return guard([] {
    // A forked child must neither run nor free its parent's calls, and its own must not be recorded behind
    // them.
    [[maybe_unused]] static const int hooked = pthread_atfork(nullptr, nullptr, [] { open_group = nullptr; });
    std::unique_ptr<Group> made = open_group == nullptr ? std::make_unique<Group>() : nullptr;
    Group& group = made ? *made : *open_group;
    group.levels.push_back({group.batch->size(), made ? nullptr : group.levels.back().stream});
    if (!has_ever_grouped.load(std::memory_order_relaxed))
      has_ever_grouped.store(true, std::memory_order_relaxed);
    if (made) open_group = made.release();
  });
}

tutti_status tutti_group_use_stream(tutti_stream* stream) {
  return guard([&] {
    require_open_group();
    if (stream != nullptr)
      open_group->group_state = destination_of(*stream, open_group->group_state).group_state;
    open_group->levels.back().stream = stream;
  });
}

tutti_status tutti_group_end() {
  return guard([] {
    const auto batch = close_group();
    if (!batch) return;
    batch->enlist();
    core::drive(*batch);
  });
}

tutti_status tutti_group_end_async(tutti_stream* stream, tutti_request** request) {
  return guard([&] {
    if (request != nullptr) *request = nullptr;
    tutti_stream& target = require(stream, "stream");
    if (open_group != nullptr && open_group->levels.size() > 1)
      core::fail(TUTTI_INVALID_ARGUMENT,
                 "only the outermost group can go on a stream; end this one with tutti_group_end");
    if (target.device || (open_group != nullptr && open_group->group_state))
      core::fail(
          TUTTI_INVALID_ARGUMENT,
          "a group gets its CUDA streams from tutti_group_use_stream, and then ends with tutti_group_end");
    enqueue_task(core::task_for(close_group()), target, request);
  });
}

tutti_status tutti_group_cancel() {
  return guard([] {
    if (open_group == nullptr) return;
    open_group->batch->truncate(open_group->levels.back().earlier_calls);
    close_group();
  });
}
