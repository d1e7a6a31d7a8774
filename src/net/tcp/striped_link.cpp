#include "net/tcp/striped_link.hpp"

#include "net/parts.hpp"

namespace tutti::core {
namespace {

// A piece on a rail costs a packet on the trunk. A second interface makes up for that sooner than a second
// socket does.
constexpr std::size_t kShortestForRoutes = 64 * kKiB;
constexpr std::size_t kShortestForSockets = 512 * kKiB;
// Rails that connect during a long write take over after this much.
constexpr std::size_t kLongestOnTrunk = kShortestForSockets;
constexpr std::chrono::microseconds kBetweenReports{200};

using Slices = std::array<iovec, 257>;

}  // namespace

TcpLink& StripedLink::sink() const {
  const bool is_on_rail = outgoing_.header_bytes == sizeof(Header) && outgoing_.header.bytes > 0;
  return is_on_rail && outgoing_.header.rail > 0 ? *rails_->links[outgoing_.header.rail - 1] : trunk_;
}

TcpLink& StripedLink::source() const {
  const bool is_in_body = incoming_.header_bytes == sizeof(Header) && incoming_.header.bytes > 0;
  return is_in_body ? *incoming_rails_[incoming_.header.rail] : trunk_;
}

// The header goes first, since the reader could not empty a rail without it.
std::size_t StripedLink::write(std::span<const iovec> parts) {
  const std::size_t offered = total_bytes(parts);
  std::size_t written = 0;
  while (written < offered) {
    if (outgoing_.is_over()) outgoing_ = {next_header(offered - written), 0};
    Slices slices;
    slices[0] = outgoing_.rest_of_header();
    const std::size_t of_header = slices[0].iov_len;
    const std::size_t of_body = of_header > 0 && outgoing_.header.rail > 0 ? 0 : outgoing_.header.bytes;
    const iovec* const first = slices.data() + (of_header > 0 ? 0 : 1);
    const std::span<const iovec> batch(
        first, std::to_address(slice_parts(parts, written, of_body, std::span(slices).subspan(1)).end()));
    const std::size_t moved = sink().write(batch);
    const std::size_t moved_of_body = moved - std::min(moved, of_header);
    outgoing_.header_bytes += moved - moved_of_body;
    outgoing_.header.bytes -= moved_of_body;
    written += moved_of_body;
    if (moved < total_bytes(batch)) break;
  }
  return written;
}

StripedLink::Header StripedLink::next_header(std::size_t offered) {
  if (offered >= kShortestForRoutes && !rails_) rails_ = own_rails_();
  if (rails_ && !rails_->links.empty() &&
      offered >= (rails_->has_several_routes ? kShortestForRoutes : kShortestForSockets))
    undealt_ = offered;
  undealt_ = std::min(undealt_, offered);
  Header header{0, static_cast<std::uint32_t>(std::min(offered, kLongestOnTrunk))};
  if (undealt_ > 0 && are_rails_ready()) {
    const auto [rail, bytes] = chooser_.choose(undealt_);
    header = {static_cast<std::uint32_t>(rail + 1), static_cast<std::uint32_t>(bytes)};
  }
  undealt_ -= std::min<std::size_t>(undealt_, header.bytes);
  return header;
}

// Without the first rail, the others might all be slower than the trunk.
bool StripedLink::are_rails_ready() {
  if (const auto now = Clock::now(); now >= next_report_) {
    next_report_ = now + kBetweenReports;
    if (!rails_->links.front()->has_tried_to_connect() && !has_descriptors_to_spare()) return false;
    open_rails_.clear();
    for (std::size_t rail = 0; rail < rails_->links.size(); ++rail) {
      TcpLink* const link = rails_->links[rail];
      if (!link->try_to_connect()) continue;
      open_rails_.push_back(link);
      chooser_.report(rail, link->progress());
    }
  }
  return !open_rails_.empty() && open_rails_.front() == rails_->links.front();
}

std::size_t StripedLink::read(std::span<const iovec> parts) {
  const std::size_t wanted = total_bytes(parts);
  std::size_t received = 0;
  while (received < wanted && read_header()) {
    Slices slices;
    TcpLink& link = source();
    const std::size_t moved = link.read(slice_parts(parts, received, incoming_.header.bytes, slices));
    if (moved == 0) break;
    incoming_.header.bytes -= moved;
    received += moved;
    // The writer would take a late acknowledgement for a slow rail.
    if (incoming_.is_over() && &link != &trunk_) link.acknowledge_now();
  }
  return received;
}

bool StripedLink::read_header() {
  if (!fault_.empty()) return false;
  if (incoming_.is_over()) incoming_.header_bytes = 0;
  while (incoming_.header_bytes < sizeof(Header)) {
    const iovec rest = incoming_.rest_of_header();
    const std::size_t moved = trunk_.read({&rest, 1});
    if (moved == 0) return false;
    incoming_.header_bytes += moved;
  }
  const std::size_t rail = incoming_.header.rail;
  if (rail > kMostRails || incoming_.header.bytes == 0) {
    fault_ = "it has sent a header that makes no sense";
    incoming_ = {};
    return false;
  }
  if (rail >= incoming_rails_.size()) incoming_rails_.resize(rail + 1);
  if (incoming_rails_[rail] == nullptr) incoming_rails_[rail] = &peers_rail_(incoming_.header.rail);
  return true;
}

bool StripedLink::drained() {
  return trunk_.drained() && std::ranges::all_of(open_rails_, &TcpLink::drained);
}

void StripedLink::watch(std::vector<pollfd>& watched, short events) const {
  if (!fault_.empty()) return;
  if (&source() == &sink()) return trunk_.watch(watched, events);
  if ((events & POLLIN) != 0) source().watch(watched, POLLIN);
  if ((events & POLLOUT) != 0) sink().watch(watched, POLLOUT);
}

std::string StripedLink::fault() const {
  std::string fault = fault_.empty() ? source().fault() : fault_;
  if (fault.empty()) fault = trunk_.fault();
  for (const TcpLink* rail : open_rails_)
    if (fault.empty()) fault = rail->fault();
  return fault;
}

}  // namespace tutti::core
