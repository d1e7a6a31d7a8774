// How calls have ended. Streams and events keep the outcomes of the calls that their work depends on.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <tutti/stream.hpp>
#include <vector>

#include "host/failure.hpp"

#pragma GCC visibility push(default)
namespace tutti::compat {

// Whether its work has failed or not.
bool is_idle(const tutti::Stream& stream);

class Outcome {
 public:
  struct State {
    bool is_success() const { return is_done && !failure; }

    bool is_done = true;
    std::optional<Failure> failure{};
  };

  // It can stand for `previous`, unless that is null: it ends later, and fails if that has.
  explicit Outcome(const Outcome* previous = nullptr);
  Outcome(const Outcome&) = delete;
  Outcome& operator=(const Outcome&) = delete;
  virtual ~Outcome() = default;

  virtual State state() const = 0;
  // The program is being told of its failure.
  virtual void acknowledge() const = 0;

 private:
  friend class Outcomes;

  const void* const series_;
  const std::uint64_t position_;
  mutable std::atomic<bool> is_reported_{false};
};

// Of one rank's calls on one stream, up to the request. A communicator that has failed fails every later
// call, so the last one tells.
class CallOutcome final : public Outcome {
 public:
  CallOutcome(std::shared_ptr<const Request> request, std::shared_ptr<std::atomic<bool>> acknowledged,
              const Outcome* previous)
      : Outcome(previous), request_(std::move(request)), acknowledged_(std::move(acknowledged)) {}

  const Request& request() const { return *request_; }
  State state() const override;
  void acknowledge() const override { acknowledged_->store(true, std::memory_order_relaxed); }

 private:
  std::shared_ptr<const Request> request_;
  std::shared_ptr<std::atomic<bool>> acknowledged_;
};

// Of a stream's kernels, up to one of them.
class FunctionOutcome final : public Outcome {
 public:
  struct Series;

  // `previous` may be null. A failure that the program has been told of ends its series.
  static std::shared_ptr<const FunctionOutcome> after(const FunctionOutcome* previous);
  explicit FunctionOutcome(const FunctionOutcome* previous);

  // Skips the function if an earlier one has failed.
  void run(const std::function<void()>& function) const;
  State state() const override;
  void acknowledge() const override;

 private:
  const std::shared_ptr<Series> shared_;
  mutable std::atomic<bool> is_done_{false};
  // Written before is_done_.
  mutable std::optional<Failure> failure_;
};

// The latest of each series.
class Outcomes {
 public:
  // A failure that the default stream's rules pass on needs to be reported by only one of the streams.
  enum class Link : std::uint8_t { stated, implied };

  void add(std::shared_ptr<const Outcome> outcome, Link link = Link::stated);
  void add(const Outcomes& others, Link link);
  // Those that no stream has reported yet.
  Outcomes unreported() const;
  // With the first failure.
  Outcome::State state() const;
  // Both tell the program of the first failure, which stands for all.
  std::optional<Failure> failure_for_program() const;
  void throw_failure() const;
  void remove_as_reported(const Outcomes& reported);
  bool empty() const { return entries_.empty(); }

 private:
  struct Entry {
    bool is_reported() const { return outcome->is_reported_.load(std::memory_order_relaxed); }
    bool has_lapsed() const { return link == Link::implied && is_reported(); }

    std::shared_ptr<const Outcome> outcome;
    Link link;
  };

  std::vector<Entry> entries_;
};

}  // namespace tutti::compat
#pragma GCC visibility pop
