#ifndef TUTTI_PLAN_HPP
#define TUTTI_PLAN_HPP

#include <tutti/tutti.h>

#include <string>
#include <tutti/communicator.hpp>
#include <tutti/error.hpp>
#include <vector>

namespace tutti {

/// @defgroup plans_cpp Plans
/// These classes build, prove and run an algorithm of your own.
/// @{

/// A plan that is being built. Each step makes one chunk on one rank from earlier chunks. See
/// tutti_plan_create().
class Plan {
 public:
  /// A chunk as one rank holds it. Its value never changes.
  enum class Chunk : int {};
  /// The optional properties of a plan.
  struct Shape {
    /// The number of chunks into which each block of a buffer is cut.
    int chunks = 1;
    /// The root, for a collective that has one.
    int root = 0;
  };

  /// Makes an empty plan with one chunk per block and root 0. `collective` is a name such as `all_reduce`.
  Plan(const std::string& name, const std::string& collective, int ranks)
      : Plan(name, collective, ranks, Shape()) {}
  /// Makes an empty plan with the given chunks and root.
  Plan(const std::string& name, const std::string& collective, int ranks, Shape shape)
      : handle_(detail::create(tutti_plan_create, name.c_str(), collective.c_str(), ranks, shape.chunks,
                               shape.root)) {}
  /// Reads a plan from Tutti's JSON or MSCCL's XML.
  static Plan load(const std::string& file) { return Plan(detail::create(tutti_plan_load, file.c_str())); }
  /// Writes the plan to a JSON file.
  void save(const std::string& file) const { check(tutti_plan_save(get(), file.c_str())); }

  /// Returns a chunk of the input of `rank`. Chunks are numbered through the whole buffer.
  Chunk input(int rank, int chunk = 0) { return step(tutti_plan_input, rank, chunk); }
  /// Copies a chunk to `rank`, and returns the copy.
  Chunk copy(int rank, Chunk from) { return step(tutti_plan_copy, rank, static_cast<int>(from)); }
  /// Combines chunks on `rank`, and returns the result. The operands may lie on any ranks.
  Chunk reduce(int rank, const std::vector<Chunk>& from) {
    std::vector<int> steps;
    steps.reserve(from.size());
    for (const Chunk operand : from) steps.push_back(static_cast<int>(operand));
    return step(tutti_plan_reduce, rank, steps.data(), static_cast<int>(steps.size()));
  }
  /// Makes `value` a chunk of the output, on the rank that holds it.
  void output(Chunk value, int chunk = 0) {
    check(tutti_plan_output(handle_.get(), static_cast<int>(value), chunk));
  }

  /// Returns the C handle, which this object still owns.
  const tutti_plan* get() const { return handle_.get(); }

 private:
  explicit Plan(tutti_plan* plan) : handle_(plan) {}

  template <class Function, class... Arguments>
  Chunk step(Function function, Arguments... arguments) {
    int made = 0;
    check(function(handle_.get(), &made, arguments...));
    return Chunk{made};
  }

  detail::Handle<tutti_plan, tutti_plan_destroy> handle_;
};

/// A plan that the checker has accepted. Only a proved plan can run.
class ProvedPlan {
 public:
  /// Proves the plan for the host layout of `comm`, on this rank alone. Throws an Error with #TUTTI_REFUTED
  /// if the checker finds a fault.
  ProvedPlan(const Plan& plan, const Communicator& comm)
      : handle_(detail::create(tutti_plan_prove, plan.get(), comm.get())) {}

  /// Makes `comm` use the plan for its collective and root. All ranks call it. See tutti_comm_use_plan().
  void use_on(const Communicator& comm) const { check(tutti_comm_use_plan(comm.get(), get())); }

  /// Returns the C handle, which this object still owns.
  const tutti_proved_plan* get() const { return handle_.get(); }

 private:
  detail::Handle<tutti_proved_plan, tutti_proved_plan_destroy> handle_;
};

/// @}

}  // namespace tutti

#endif
