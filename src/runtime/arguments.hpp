// Checks the arguments of a collective against its meaning. A refusal here leaves no trace.
#pragma once

#include <memory>
#include <memory_resource>
#include <vector>

#include "plan/signature.hpp"
#include "runtime/executor.hpp"
#include "runtime/user_operators.hpp"

namespace tutti::core {

// The per-rank side of an uneven form.
struct CountArrays {
  const std::size_t* counts = nullptr;
  const std::size_t* offsets = nullptr;
};

struct UnevenCounts {
  CountArrays in{};
  CountArrays out{};
  const std::size_t* matrix = nullptr;
};

struct Arguments {
  Routine routine;
  const void* in = nullptr;
  void* out = nullptr;
  std::size_t count = 0;
  tutti_type type = TUTTI_U8;
  tutti_op op = TUTTI_SUM;
  int root = 0;
  const UnevenCounts* uneven = nullptr;
};

// Room for one copy of an input, in the memory that the input lies in.
class Scratch {
 public:
  virtual std::byte* allocate(std::size_t bytes) = 0;
  virtual void copy(std::byte* to, const std::byte* from, std::size_t bytes) = 0;

 protected:
  ~Scratch() = default;
};

class HostScratch final : public Scratch {
 public:
  std::byte* allocate(std::size_t bytes) override;
  void copy(std::byte* to, const std::byte* from, std::size_t bytes) override {
    std::copy_n(from, bytes, to);
  }

 private:
  std::unique_ptr<std::byte[]> memory_;  // NOLINT(*-avoid-c-arrays)
};

// A call that no longer refers to the caller's count arrays.
class CheckedCall {
 public:
  // Only uneven forms take memory from `arena`.
  CheckedCall(const Arguments& arguments, int rank, int ranks, const UserOperators& operators,
              std::pmr::memory_resource* arena);
  CheckedCall(const CheckedCall&) = delete;
  CheckedCall& operator=(const CheckedCall&) = delete;
  ~CheckedCall() = default;

  // Replaces the input with a copy, which the output cannot overwrite too early.
  void detach_input(Scratch& scratch);
  // Does so if the chosen plan needs it.
  void clear_the_way(const Choice& choice, Scratch& scratch) {
    if (in_place && choice.plan_in_place == nullptr) [[unlikely]]
      detach_input(scratch);
  }

  Signature signature;
  Binding binding;
  // With pairwise counts, the longest that this rank knows of.
  std::size_t longest_block = 0;
  Weight weight;
  bool in_place = false;
  bool input_in_the_way = false;

 private:
  void lay_out_uneven(const Arguments& arguments, Operator op, int rank, int ranks);
  void check_uneven_overlap(const Meaning& meaning, int rank, int ranks);

  // The input's blocks, then the output's.
  std::pmr::vector<Extent> extents_;
};

}  // namespace tutti::core
