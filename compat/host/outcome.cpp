#include "host/outcome.hpp"

#include <algorithm>

#include "host/registry.hpp"

namespace tutti::compat {

bool is_idle(const tutti::Stream& stream) {
  int done = 0;
  const tutti_status status = tutti_stream_test(stream.get(), &done);
  if (done == 0) require_ok(status);
  return done != 0;
}

Outcome::Outcome(const Outcome* previous)
    : series_(previous != nullptr ? previous->series_ : new_handle()),
      position_(previous != nullptr ? previous->position_ + 1 : 0) {}

Outcome::State CallOutcome::state() const {
  int done = 0;
  const tutti_status status = tutti_request_test(request_->get(), &done);
  return {status != TUTTI_OK || done != 0, failure_of_work(status)};
}

struct FunctionOutcome::Series {
  // Only the stream's thread touches it.
  std::optional<Failure> failure;
  std::atomic<bool> is_acknowledged{false};
};

std::shared_ptr<const FunctionOutcome> FunctionOutcome::after(const FunctionOutcome* previous) {
  const bool has_ended =
      previous != nullptr && previous->shared_->is_acknowledged.load(std::memory_order_relaxed);
  return std::make_shared<const FunctionOutcome>(has_ended ? nullptr : previous);
}

FunctionOutcome::FunctionOutcome(const FunctionOutcome* previous)
    : Outcome(previous), shared_(previous != nullptr ? previous->shared_ : std::make_shared<Series>()) {}

void FunctionOutcome::run(const std::function<void()>& function) const {
  try {
    if (!shared_->failure) function();
  } catch (...) {
    shared_->failure = current_failure();
    // The program may never ask.
    warn(shared_->failure->what());
    shared_->failure->printed = true;
  }
  failure_ = shared_->failure;
  is_done_.store(true, std::memory_order_release);
}

Outcome::State FunctionOutcome::state() const {
  return is_done_.load(std::memory_order_acquire) ? State{true, failure_} : State{false};
}

void FunctionOutcome::acknowledge() const { shared_->is_acknowledged.store(true, std::memory_order_relaxed); }

void Outcomes::add(std::shared_ptr<const Outcome> outcome, Link link) {
  // A program that waits only for events never empties the list.
  constexpr std::size_t kLongList = 32;
  const auto known = std::ranges::find(entries_, outcome->series_,
                                       [](const Entry& entry) { return entry.outcome->series_; });
  if (known != entries_.end()) {
    if (link == Link::stated) known->link = link;
    if (outcome->position_ > known->outcome->position_) known->outcome = std::move(outcome);
    return;
  }
  if (entries_.size() >= kLongList)
    std::erase_if(entries_, [](const Entry& entry) {
      return entry.has_lapsed() || entry.outcome->state().is_success();
    });
  entries_.push_back({std::move(outcome), link});
}

void Outcomes::add(const Outcomes& others, Link link) {
  for (const Entry& entry : others.entries_) add(entry.outcome, link);
}

Outcomes Outcomes::unreported() const {
  Outcomes rest;
  std::ranges::remove_copy_if(entries_, std::back_inserter(rest.entries_), &Entry::is_reported);
  return rest;
}

Outcome::State Outcomes::state() const {
  Outcome::State all;
  for (const Entry& entry : entries_) {
    if (entry.has_lapsed()) continue;
    Outcome::State one = entry.outcome->state();
    all.is_done &= one.is_done;
    if (!all.failure) all.failure = std::move(one.failure);
  }
  return all;
}

std::optional<Failure> Outcomes::failure_for_program() const {
  std::optional<Failure> first = state().failure;
  for (const Entry& entry : entries_)
    if (first && entry.outcome->state().failure) entry.outcome->acknowledge();
  return first;
}

void Outcomes::throw_failure() const {
  if (const auto failure = failure_for_program()) throw Failure(*failure);
}

void Outcomes::remove_as_reported(const Outcomes& reported) {
  for (const Entry& entry : reported.entries_) {
    entry.outcome->is_reported_.store(true, std::memory_order_relaxed);
    std::erase_if(entries_, [&](const Entry& own) { return own.outcome == entry.outcome; });
  }
}

}  // namespace tutti::compat
