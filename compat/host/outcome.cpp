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
