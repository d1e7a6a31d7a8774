#include "collective/net_exchange.hpp"

#include <algorithm>
#include <utility>

namespace tutti::core {
namespace {

constexpr std::size_t kPartsPerCall = 64;
constexpr std::size_t kShortestPaddedMessage = 4 * kKiB;

}  // namespace

void NetExchange::add(Direction direction, int peer, std::span<std::byte> block) {
  if (block.empty()) return;
  Flow& target = flow(direction, peer);
  target.added_bytes += block.size();
  iovec* const last = target.added_bytes > block.size() ? &target.blocks.back() : nullptr;
  if (last != nullptr && static_cast<std::byte*>(last->iov_base) + last->iov_len == block.data())
    last->iov_len += block.size();
  else
    target.blocks.push_back({block.data(), block.size()});
}

void NetExchange::start(Direction direction, int peer, std::uint64_t digest) {
  Flow& target = flow(direction, peer);
  if (target.link == nullptr) {
    target.link = &network_->link(peer, Lane::collectives);
    target.peer = peer;
    target.direction = direction;
  }
  if (target.messages.empty()) used_.push_back(&target);
  if (target.added_bytes >= kShortestPaddedMessage) {
    auto& padding = padding_[static_cast<std::size_t>(direction)];
    const std::size_t first = target.messages.empty() ? 0 : target.messages.back().end_of_blocks;
    target.blocks.insert(target.blocks.begin() + static_cast<std::ptrdiff_t>(first),
                         {padding.data(), padding.size()});
  }
  const bool was_busy = target.completed < target.messages.size();
  target.messages.push_back({{digest, std::exchange(target.added_bytes, 0)}, target.blocks.size()});
  if (direction == Direction::out) pump(target);
  if (!was_busy && target.completed < target.messages.size()) busy_.push_back(&target);
  if (was_busy && target.completed == target.messages.size()) std::erase(busy_, &target);
}

void NetExchange::end_round() {
  for (Flow* flow : used_) {
    flow->blocks.clear();
    flow->messages.clear();
    flow->completed = flow->block = 0;
  }
  used_.clear();
}

bool NetExchange::pump() {
  bool advanced = false;
  for (Flow* flow : busy_) advanced |= pump(*flow);
  if (advanced)
    std::erase_if(busy_, [](const Flow* flow) { return flow->completed == flow->messages.size(); });
  return advanced;
}

// A message that has moved only in part has filled or emptied the link, so the other flows come first.
bool NetExchange::pump(Flow& flow) {
  bool advanced = false;
  for (std::size_t before = SIZE_MAX; flow.completed != before && flow.completed < flow.messages.size();) {
    before = flow.completed;
    advanced |= move_part(flow);
  }
  return advanced;
}

bool NetExchange::move_part(Flow& flow) {
  Message& message = flow.messages[flow.completed];
  const bool sends = flow.direction == Direction::out;
  const std::size_t header_left = sizeof(Header) - flow.header_bytes;
  std::array<iovec, kPartsPerCall> parts;
  iovec* end = parts.data();
  if (header_left > 0)
    *end++ = {reinterpret_cast<std::byte*>(sends ? &message.header : &flow.received) + flow.header_bytes,
              header_left};
  end = std::copy_n(flow.blocks.data() + flow.block,
                    std::min(message.end_of_blocks - flow.block, kPartsPerCall - 1), end);
  const std::size_t bytes =
      sends ? flow.link->write({parts.data(), end}) : flow.link->read({parts.data(), end});
  if (bytes == 0) return false;

  flow.header_bytes += std::min(bytes, header_left);
  if (flow.header_bytes < sizeof(Header)) return true;
  if (!sends && flow.received != message.header) throw Disagreement{flow.peer};
  for (std::size_t left = bytes - header_left; left > 0;) {
    iovec& block = flow.blocks[flow.block];
    const std::size_t taken = std::min(left, block.iov_len);
    block = {static_cast<std::byte*>(block.iov_base) + taken, block.iov_len - taken};
    left -= taken;
    if (block.iov_len == 0) ++flow.block;
  }
  if (flow.block == message.end_of_blocks) {
    ++flow.completed;
    flow.header_bytes = 0;
  }
  return true;
}

void NetExchange::watch(std::vector<pollfd>& watched) const {
  for (const Flow* flow : busy_)
    flow->link->watch(watched, flow->direction == Direction::out ? POLLOUT : POLLIN);
}

}  // namespace tutti::core
