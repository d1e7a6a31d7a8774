// Checks the arguments of a collective against its meaning. A refusal here leaves no trace.
#pragma once

#include <memory>
#include <memory_resource>
#include <optional>
#include <vector>

#include "base/recent_cache.hpp"
#include "collective/executor.hpp"
#include "collective/user_operators.hpp"
#include "plan/signature.hpp"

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

inline Layout even_layout(Side side, int ranks, std::size_t count, std::size_t element) {
  return {.stride = count * element, .reach = bytes_of(count, element * side.blocks(ranks))};
}

// A bit that the signature of an even form leaves free.
inline constexpr std::uint64_t kInPlaceVariant = std::uint64_t{1} << 32;

inline constexpr auto kElementSizes = [] {
  std::array<std::size_t, kTypes.size()> sizes{};
  std::ranges::transform(kTypes, sizes.begin(), &TypeInfo::size);
  return sizes;
}();

// The commonest calls: even, with a plain type and operator, and with nothing wrong.
struct PlainCall {
  // Equal for calls that differ only in where their buffers lie.
  CacheKey shape() const { return {signature.count(), signature.details() | variant}; }

  Signature signature;
  std::uint64_t variant = 0;
};

// Empty for all other calls, which CheckedCall accepts or refuses. With a constant routine, most of this
// falls away.
[[gnu::always_inline]] inline std::optional<PlainCall> as_plain_call(const Arguments& call, int rank,
                                                                     int ranks) {
  constexpr std::size_t kMostElements = kMaxBufferBytes / sizeof(Scalar) / kMaxRanks;
  const Meaning& meaning = meaning_of(info_of(call.routine).collective);
  if (static_cast<unsigned>(call.type) >= kTypes.size()) [[unlikely]] {
    if (meaning.reduces || !is_known(call.type)) return std::nullopt;
  }
  if (static_cast<unsigned>(call.op) > TUTTI_AVG) [[unlikely]]
    return std::nullopt;
  if (call.count > kMostElements ||
      (meaning.rooted() && static_cast<unsigned>(call.root) >= static_cast<unsigned>(ranks))) [[unlikely]]
    return std::nullopt;
  PlainCall plain{{call.routine, call.count, call.type, static_cast<Operator>(call.op), call.root}};
  const std::size_t element = kElementSizes[meaning.reduces ? call.type : base_of(call.type)];
  const std::size_t block = call.count * element;
  const bool reads = meaning.in.exists_on(rank, call.root);
  const bool writes = meaning.out.exists_on(rank, call.root);
  const auto in = reads ? reinterpret_cast<std::uintptr_t>(call.in) : 0;
  const auto out = writes ? reinterpret_cast<std::uintptr_t>(call.out) : 0;
  if ((reads && in == 0) || (writes && out == 0) || (meaning.reduces && ((in | out) & (element - 1)) != 0))
    return std::nullopt;
  if (reads && writes && in < out + block * meaning.out.blocks(ranks) &&
      out < in + block * meaning.in.blocks(ranks)) {
    const Alias alias = meaning.alias(rank);
    if (in + alias.in * block != out + alias.out * block) return std::nullopt;
    plain.variant = kInPlaceVariant;
  }
  return plain;
}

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

  static constexpr std::uint64_t kUnique = UINT64_MAX;

  Signature signature;
  // As in a PlainCall, or kUnique if the signature does not tell all that the plan depends on.
  std::uint64_t variant = 0;
  Binding binding;
  // With pairwise counts, the longest that this rank knows of.
  std::size_t longest_block = 0;
  Weight weight;
  bool in_place = false;
  bool input_in_the_way = false;

 private:
  [[noreturn]] static void refuse_buffer(const void* data, std::size_t bytes, const char* name,
                                         std::size_t alignment);
  Operator check_rare_operator(tutti_op given, tutti_type type, const UserOperators& operators);
  void check_overlap(const Meaning& meaning, int rank, int ranks);
  void lay_out_uneven(const Arguments& arguments, Operator op, int rank, int ranks);
  void check_uneven_overlap(const Meaning& meaning, int rank, int ranks);

  // The input's blocks, then the output's.
  std::pmr::vector<Extent> extents_;
};

[[gnu::always_inline]] inline CheckedCall::CheckedCall(const Arguments& arguments, int rank, int ranks,
                                                       const UserOperators& operators,
                                                       std::pmr::memory_resource* arena)
    : extents_(arena) {
  const Meaning& meaning = meaning_of(info_of(arguments.routine).collective);
  const std::size_t element = element_size(arguments.type);
  require_range("the root", arguments.root, 0, ranks - 1);
  const Operator op = static_cast<unsigned>(arguments.op) <= TUTTI_AVG
                          ? static_cast<Operator>(arguments.op)
                          : check_rare_operator(arguments.op, arguments.type, operators);
  if (arguments.uneven == nullptr) {
    signature = {arguments.routine, arguments.count, arguments.type, op, arguments.root};
    longest_block = arguments.count * element;
    if (meaning.in.exists_on(rank, arguments.root))
      binding.in = even_layout(meaning.in, ranks, arguments.count, element);
    if (meaning.out.exists_on(rank, arguments.root))
      binding.out = even_layout(meaning.out, ranks, arguments.count, element);
  } else {
    // A copy, so that the compiler may keep the original in registers.
    lay_out_uneven(Arguments(arguments), op, rank, ranks);
  }

  // Copies work on bytes; only arithmetic needs alignment.
  const std::size_t alignment = meaning.reduces ? element : 1;
  const auto attach = [alignment](Layout& layout, const void* data, const char* name) {
    const auto address = reinterpret_cast<std::uintptr_t>(data);
    if (layout.reach == 0) return std::uintptr_t{0};
    if (address == 0 || (address & (alignment - 1)) != 0) refuse_buffer(data, layout.reach, name, alignment);
    layout.base = static_cast<std::byte*>(const_cast<void*>(data));
    return address;
  };
  const std::uintptr_t in = attach(binding.in, arguments.in, "in");
  const std::uintptr_t out = attach(binding.out, arguments.out, "out");
  if (in < out + binding.out.reach && out < in + binding.in.reach) check_overlap(meaning, rank, ranks);
}

}  // namespace tutti::core
