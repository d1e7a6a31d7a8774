#ifndef TUTTI_PLAN_HPP
#define TUTTI_PLAN_HPP

#include <tutti/tutti.h>

#include <string>
#include <tutti/communicator.hpp>
#include <tutti/error.hpp>
#include <vector>

namespace tutti {

// An algorithm of your own. docs/workbench.md is its tutorial.
class Plan {
 public:
  // A chunk as one rank holds it. It never changes.
  enum class Chunk : int {};
  struct Shape {
    // How many each block of a buffer is cut into.
    int chunks = 1;
    int root = 0;
  };

  Plan(const std::string& name, const std::string& collective, int ranks)
      : Plan(name, collective, ranks, Shape()) {}
  Plan(const std::string& name, const std::string& collective, int ranks, Shape shape)
      : handle_(detail::create(tutti_plan_create, name.c_str(), collective.c_str(), ranks, shape.chunks,
                               shape.root)) {}
  // Takes JSON, or MSCCL's XML.
  static Plan load(const std::string& file) { return Plan(detail::create(tutti_plan_load, file.c_str())); }
  void save(const std::string& file) const { check(tutti_plan_save(get(), file.c_str())); }

  // Chunks are numbered through the whole buffer.
  Chunk input(int rank, int chunk = 0) { return step(tutti_plan_input, rank, chunk); }
  Chunk copy(int rank, Chunk from) { return step(tutti_plan_copy, rank, static_cast<int>(from)); }
  // The operands may lie on any ranks.
  Chunk reduce(int rank, const std::vector<Chunk>& from) {
    std::vector<int> steps;
    steps.reserve(from.size());
    for (const Chunk operand : from) steps.push_back(static_cast<int>(operand));
    return step(tutti_plan_reduce, rank, steps.data(), static_cast<int>(steps.size()));
  }
  // On the rank that holds `value`.
  void output(Chunk value, int chunk = 0) {
    check(tutti_plan_output(handle_.get(), static_cast<int>(value), chunk));
  }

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

// Only this can be run, and only the checker makes one.
class ProvedPlan {
 public:
  // For the hosts of `comm`. It involves no other rank, and throws TUTTI_REFUTED.
  ProvedPlan(const Plan& plan, const Communicator& comm)
      : handle_(detail::create(tutti_plan_prove, plan.get(), comm.get())) {}

  // Collective. From now on it serves the calls of its collective and root.
  void use_on(const Communicator& comm) const { check(tutti_comm_use_plan(comm.get(), get())); }

  const tutti_proved_plan* get() const { return handle_.get(); }

 private:
  detail::Handle<tutti_proved_plan, tutti_proved_plan_destroy> handle_;
};

}  // namespace tutti

#endif
