// Where everything lies in the window of an exchange, which is laid out alike on all ranks.
#pragma once

#include "moe/shape.hpp"
#include "plan/exchange_plan.hpp"
#include "shm/call_record.hpp"

namespace tutti::core::moe {

enum class Direction : std::uint8_t { dispatch, combine };

// Why a rank has sent no tokens.
struct Refusal {
  enum class Cause : std::uint32_t { none, too_many_tokens, unknown_expert };

  Cause cause = Cause::none;
  std::uint32_t choice = 0;
  std::int64_t value = 0;
};

struct alignas(kLinePair) RoundInfo {
  std::uint64_t digest;
  std::uint32_t tokens;
  bool weighted;
  Refusal refusal;
};

// Of one rank, for one direction.
struct RoundHeader {
  alignas(kLinePair) Counter posted;
  alignas(kLinePair) Counter released;
  std::array<RoundInfo, kRoundsInFlight> info;
};

// A part of a window that holds rows.
struct Area {
  enum class Kind : std::uint8_t { tokens, outputs, sums, returns };

  Kind kind;
  int owner;
  int region;
};

// All results are offsets. `region` is a round modulo kRoundsInFlight.
class WindowMap {
 public:
  // Where the GPU ranks of a single host tell each other of their memory.
  static constexpr std::size_t kDeviceRecords = 2 * sizeof(RoundHeader);
  static constexpr std::size_t kDeviceBytes = kPage - kDeviceRecords;

  WindowMap(const Shape& shape, bool networked)
      : networked_(networked),
        routes_bytes_(pages(shape.max_tokens * shape.choices, sizeof(std::int32_t) + sizeof(float))),
        tokens_bytes_(pages(shape.max_tokens, std::max(shape.encoding(TUTTI_MOE_UNQUANTIZED).stride(),
                                                       shape.encoding(TUTTI_MOE_FP8).stride()))),
        outputs_bytes_(pages(shape.window_rows, shape.row_bytes)),
        sums_bytes_(
            shape.layout == TUTTI_MOE_DEDUPLICATED
                ? 0
                : pages(std::min(shape.window_rows, shape.ranks * shape.max_tokens), shape.row_bytes)),
        returns_bytes_(networked ? pages(shape.max_tokens * shape.choices, shape.row_bytes) : 0),
        end_of_sections_(section(shape.ranks - 1) + section_bytes()) {}

  std::size_t bytes() const { return outputs(kRoundsInFlight); }

  // A rank's own, or the mirror of a distant rank's. The choices' weights follow their copies.
  std::size_t round_header(int owner, Direction direction) const {
    return section(owner) + static_cast<int>(direction) * sizeof(RoundHeader);
  }
  std::size_t routes(int owner, int region) const {
    return section(owner) + kPage + region * (routes_bytes_ + tokens_bytes_);
  }
  std::size_t tokens(int owner, int region) const { return routes(owner, region) + routes_bytes_; }

  // For near ranks: the experts' outputs, or their sum for each token.
  std::size_t outputs(int region) const {
    return end_of_sections_ + region * (outputs_bytes_ + sums_bytes_ + returns_bytes_);
  }
  std::size_t sums(int region) const { return outputs(region) + outputs_bytes_; }
  // What distant ranks send back, rank by rank.
  std::size_t returns(int region) const { return sums(region) + sums_bytes_; }

  std::size_t offset(Area area) const {
    return std::array{tokens(area.owner, area.region), outputs(area.region), sums(area.region),
                      returns(area.region)}[static_cast<std::size_t>(area.kind)];
  }
  std::size_t capacity(Area area) const {
    return std::array{tokens_bytes_, outputs_bytes_, sums_bytes_,
                      returns_bytes_}[static_cast<std::size_t>(area.kind)];
  }

 private:
  // More than any host has, and small enough for the sums above.
  static std::size_t pages(std::size_t count, std::size_t unit) {
    return round_up(std::min(count * unit, kMaxBufferBytes), kPage);
  }
  std::size_t section_bytes() const { return kPage + kRoundsInFlight * (routes_bytes_ + tokens_bytes_); }
  std::size_t section(int owner) const { return networked_ ? owner * section_bytes() : 0; }

  bool networked_;
  std::size_t routes_bytes_;
  std::size_t tokens_bytes_;
  std::size_t outputs_bytes_;
  std::size_t sums_bytes_;
  std::size_t returns_bytes_;
  std::size_t end_of_sections_;
};

}  // namespace tutti::core::moe
