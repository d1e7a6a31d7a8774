#include "kernel/warp.hpp"

#include <algorithm>

#include "host/failure.hpp"

namespace tutti::compat::kernel {
namespace {

constexpr Lanes bit(unsigned lane) { return Lanes{1} << lane; }

}  // namespace

Lanes Warp::arrive(unsigned lane, tutti_compat::Meeting meeting, std::uint64_t value, unsigned source) {
  lanes_[lane] = {meeting, value, source, {value, 0, bit(lane)}};
  const bool has_mask = meeting.line == 0;
  if (has_mask && (meeting.mask & bit(lane)) == 0) return bit(lane);
  running_ &= ~bit(lane);
  (has_mask ? with_mask_ : at_line_) |= bit(lane);
  const Lanes released = has_mask ? release_mask(meeting.mask) : 0;
  return released | release_first_line();
}

Lanes Warp::exit(unsigned lane) {
  live_ &= ~bit(lane);
  Lanes released = 0;
  for_each_lane(with_mask_, [&](unsigned waiting) {
    if ((with_mask_ & bit(waiting)) != 0) released |= release_mask(lanes_[waiting].meeting.mask);
  });
  return released | step_aside(lane);
}

Lanes Warp::step_aside(unsigned lane) {
  running_ &= ~bit(lane);
  return release_first_line();
}

Lanes Warp::release_mask(Lanes mask) {
  const Lanes group = mask & live_;
  if ((group & ~with_mask_) != 0) return 0;
  bool agree = true;
  for_each_lane(group, [&](unsigned lane) { agree &= (lanes_[lane].meeting.mask & live_) == group; });
  return agree ? release(group) : 0;
}

// Lanes that have taken different branches join again further down, so the earliest line goes first.
Lanes Warp::release_first_line() {
  if (at_line_ == 0 || running_ != 0) return 0;
  unsigned first = ~0U;
  for_each_lane(at_line_, [&](unsigned lane) { first = std::min(first, lanes_[lane].meeting.line); });
  Lanes group = 0;
  Lanes exchanging = 0;
  for_each_lane(at_line_, [&](unsigned lane) {
    if (lanes_[lane].meeting.line == first) group |= bit(lane);
    if (lanes_[lane].source != kNoSource) exchanging |= bit(lane);
  });
  if ((exchanging & group) != 0 && (exchanging & ~group) != 0)
    warn(fmt::format(
        "lanes of one warp are in warp functions without masks at lines {} and {}; the first of these goes "
        "first, which a GPU may order otherwise. The functions that end in _sync leave no doubt",
        first, lanes_[std::countr_zero(exchanging & ~group)].meeting.line));
  return release(group);
}

Lanes Warp::release(Lanes group) {
  Lanes nonzero = 0;
  for_each_lane(group, [&](unsigned lane) { nonzero |= lanes_[lane].value != 0 ? bit(lane) : 0; });
  for_each_lane(group, [&](unsigned lane) {
    const unsigned source = lanes_[lane].source;
    const bool is_present = source < lanes_.size() && (group & bit(source)) != 0;
    lanes_[lane].result = {is_present ? lanes_[source].value : 0, nonzero, group};
  });
  with_mask_ &= ~group;
  at_line_ &= ~group;
  running_ |= group;
  return group;
}

std::optional<std::string> Warp::describe_wait() const {
  if (with_mask_ == 0) return std::nullopt;
  const int lane = std::countr_zero(with_mask_);
  const Lanes mask = lanes_[lane].meeting.mask;
  Lanes absent = mask & live_;
  for_each_lane(with_mask_, [&](unsigned other) {
    if (lanes_[other].meeting.mask == mask) absent &= ~bit(other);
  });
  return fmt::format(
      "lane {} waits with the mask {:#x}, but lanes {:#x} wait at a barrier or with another mask", lane, mask,
      absent);
}

}  // namespace tutti::compat::kernel
