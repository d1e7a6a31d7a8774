// What identifies a collective call. All ranks must make calls with equal signatures, in one order.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/types.hpp"
#include "plan/meaning.hpp"
#include "plan/vocabulary.hpp"

namespace tutti::core {

enum class Routine : std::uint8_t {
  all_reduce,
  reduce,
  broadcast,
  reduce_scatter,
  all_gather,
  gather,
  scatter,
  all_to_all,
  barrier,
  reduce_scatter_v,
  all_gather_v,
  gather_v,
  scatter_v,
  all_to_all_v,
  all_to_all_matrix,
  window_register,
  window_deregister,
  split,
  use_plan,
  moe_create,
  moe_dispatch,
  moe_combine,
  grow,
};

// Who knows the length of a block.
enum class Counts : std::uint8_t { even, shared, pairwise };

struct RoutineInfo {
  std::string_view name;
  Collective collective;
  Counts counts = Counts::even;
};

constexpr RoutineInfo even_form(Collective collective) { return {meaning_of(collective).name, collective}; }

// Indexed by Routine.
inline constexpr auto kRoutines = std::to_array<RoutineInfo>({
    even_form(Collective::all_reduce),
    even_form(Collective::reduce),
    even_form(Collective::broadcast),
    even_form(Collective::reduce_scatter),
    even_form(Collective::all_gather),
    even_form(Collective::gather),
    even_form(Collective::scatter),
    even_form(Collective::all_to_all),
    even_form(Collective::barrier),
    {"reduce_scatter_v", Collective::reduce_scatter, Counts::shared},
    {"all_gather_v", Collective::all_gather, Counts::shared},
    {"gather_v", Collective::gather, Counts::pairwise},
    {"scatter_v", Collective::scatter, Counts::pairwise},
    {"all_to_all_v", Collective::all_to_all, Counts::pairwise},
    {"all_to_all_matrix", Collective::all_to_all, Counts::shared},
    {"window_register", Collective::all_gather},
    {"window_deregister", Collective::barrier},
    {"comm_split", Collective::all_gather},
    {"comm_use_plan", Collective::all_gather},
    {"moe_create", Collective::all_gather},
    {"moe_dispatch", Collective::all_to_all},
    {"moe_combine", Collective::all_to_all},
    {"comm_grow", Collective::all_gather},
});
static_assert(kRoutines.size() == static_cast<std::size_t>(Routine::grow) + 1);

constexpr const RoutineInfo& info_of(Routine routine) { return kRoutines[static_cast<std::size_t>(routine)]; }

// What moe_create has in the place of a count. Its checksum begins with a byte for top_k.
struct ExchangeSizes {
  std::uint64_t hidden : 24;
  std::uint64_t max_tokens : 24;
  std::uint64_t experts : 16;
};

// Two words, so that it is cheap to hash and to publish.
class Signature {
 public:
  Signature() = default;
  Signature(std::uint64_t count, std::uint64_t details) : count_(count), details_(details) {}
  // With shared counts, `count` is their total and `checksum` their hash.
  Signature(Routine routine, std::uint64_t count, tutti_type type, Operator op, int root,
            std::uint32_t checksum = 0)
      : count_(count | static_cast<std::uint64_t>(type) >> kBaseTypeBits << kTypeNameShift),
        details_(static_cast<std::uint64_t>(routine) |
                 static_cast<std::uint64_t>(base_of(type)) << kTypeShift |
                 static_cast<std::uint64_t>(op) << kOperatorShift |
                 static_cast<std::uint64_t>(root) << kRootShift | std::uint64_t{checksum} << 32) {}

  // The name of a named type lies in its top bits, which no count of elements reaches.
  std::uint64_t count() const { return count_; }
  std::uint64_t details() const { return details_; }
  Routine routine() const { return static_cast<Routine>(field(0, kTypeShift)); }
  // Of a named type, the base.
  tutti_type type() const { return static_cast<tutti_type>(field(kTypeShift, kOperatorShift)); }
  // These two are as the caller of a collective gave them.
  std::uint64_t elements() const { return count_ % (std::uint64_t{1} << kTypeNameShift); }
  tutti_type named_type() const {
    return static_cast<tutti_type>(count_ >> kTypeNameShift << kBaseTypeBits | type());
  }
  Operator op() const { return static_cast<Operator>(field(kOperatorShift, kRootShift)); }
  int root() const { return static_cast<int>(field(kRootShift, 32)); }
  std::uint32_t checksum() const { return details_ >> 32; }

  // One from another process may not be.
  bool is_valid() const {
    return field(0, kTypeShift) < kRoutines.size() && field(kTypeShift, kOperatorShift) < kTypes.size() &&
           field(kOperatorShift, kRootShift) < kOperatorNames.size();
  }
  // "reduce(count 5, f32, sum, root 2)"
  std::string describe(const Vocabulary& words) const;

 private:
  static constexpr int kTypeShift = 8;
  static constexpr int kOperatorShift = 12;
  static constexpr int kRootShift = 16;
  static constexpr int kTypeNameShift = 52;
  static_assert(kTypes.size() <= 16 && kOperatorNames.size() <= 16);

  std::uint64_t field(int from, int to) const {
    return details_ >> from & ((std::uint64_t{1} << (to - from)) - 1);
  }

  std::uint64_t count_ = 0;
  std::uint64_t details_ = 0;
};

// A call that involves one peer. It is two words too.
struct PeerCall {
  enum class Kind : std::uint8_t { send, recv, put, get, put_signal, signal, wait_signal };

  // "send(count 5, f32, to 1, tag 0)"
  std::string describe(const Vocabulary& words) const;

  std::uint64_t count : 56;
  Kind kind;
  // Or the signal.
  std::int32_t tag;
  std::int16_t peer;
  std::uint16_t type;
};

}  // namespace tutti::core
