#include "net/ofi/multiplexer.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/wait.hpp"
#include "net/ofi/ofi_link.hpp"

namespace tutti::core::ofi {
namespace {

using namespace std::chrono_literals;

// A provider may spend a poll on a message of its own, so an empty poll does not prove it idle.
constexpr int kQuietPolls = 16;
constexpr int kMostPolls = 1024;
// Each attempt to reach a dead peer may start a new connection.
constexpr auto kRetryInterval = 1ms;
// A living peer answers within a few rounds of its service thread.
constexpr auto kLongestShutdown = 250ms;
constexpr std::size_t kMostAreas = 16;

}  // namespace

Multiplexer::Multiplexer(TransportRequest request)
    : request_(std::move(request)),
      endpoint_(choose_entry(request_)),
      addresses_(request_.ranks, FI_ADDR_NOTAVAIL),
      directory_(request_.ranks * kLanes) {}

// The links hold registrations that may still be in use.
Multiplexer::~Multiplexer() { endpoint_.close(); }

OfiLink& Multiplexer::link(int peer, Lane lane) {
  OfiLink*& known = directory_[peer * kLanes + static_cast<int>(lane)];
  if (known == nullptr) known = links_.emplace_back(std::make_unique<OfiLink>(*this, peer, lane)).get();
  return *known;
}

bool Multiplexer::poll() noexcept {
  if (fault_) return false;
  try {
    const std::span<const Completion> completions = endpoint_.poll();
    for (const Completion& completion : completions) route(completion);
    const bool had_letters = endpoint_.notice_way() == NoticeWay::mailbox && empty_mailboxes();
    // Links that nobody reads must not keep the chunks that all links receive into.
    if (endpoint_.short_of_receives())
      for (const auto& link : links_) link->spill();
    if (!receipts_due_.empty()) retry_receipts();
    return had_letters || !completions.empty();
  } catch (...) {
    fault_ = current_error();
    return false;
  }
}

void Multiplexer::poll_until_quiet() noexcept {
  for (int polls = 0, quiet = 0; polls < kMostPolls && quiet < kQuietPolls; ++polls)
    quiet = poll() ? 0 : quiet + 1;
}

void Multiplexer::route(const Completion& completion) {
  if (completion.chunk == nullptr) return deliver_write(completion.notice);
  Chunk& chunk = *completion.chunk;
  if (chunk.for_receiving) {
    // A failed receive names no sender and may be a stranger's doing, so it faults no link.
    if (completion.error != 0 || !deliver(chunk, completion.bytes))
      endpoint_.idle_receives().push_back(&chunk);
  } else if (OfiLink* const sender = std::exchange(chunk.sender, nullptr)) {
    // A failed chunk is never used again, in case the provider reports each of its segments.
    if (completion.error == 0) endpoint_.return_send_chunk(chunk);
    sender->finish_send(chunk, completion.error);
  }
}

bool Multiplexer::deliver(Chunk& chunk, std::size_t bytes) {
  if (bytes < sizeof(FrameHeader) || bytes > kFrameBytes) return false;
  FrameHeader header;
  std::memcpy(&header, chunk.data, sizeof header);
  if (header.key != request_.key || header.source >= request_.ranks || header.lane >= kLanes) return false;
  return link(header.source, static_cast<Lane>(header.lane))
      .accept(header, {chunk.data + sizeof header, bytes - sizeof header}, &chunk);
}

// An empty write needs no key, so a notice may be a stranger's.
void Multiplexer::deliver_write(Notice notice) {
  if ((notice & kNoticeOfABlock) != 0) {
    const auto expected = std::ranges::find(expected_blocks_, notice, &ExpectedBlock::notice);
    if (expected != expected_blocks_.end()) expected->link->accept_block(notice);
    return;
  }
  if (notice / kPagesPerArea >= areas_.size()) return;
  const LinksArea& area = areas_[notice / kPagesPerArea];
  const std::span<const std::byte> frame = area.memory.subspan(notice % kPagesPerArea * kPage + kFrameOffset);
  LandedHeader header;
  std::memcpy(&header, frame.data(), sizeof header);
  if (header.frame.key == request_.key && header.data_bytes <= frame.size() - sizeof header)
    area.link->accept(header.frame, frame.subspan(sizeof header, header.data_bytes), nullptr);
}

bool Multiplexer::empty_mailboxes() {
  bool had_letters = false;
  for (LinksArea& area : areas_) {
    for (Letter letter{};; ++area.next_letter, had_letters = true) {
      std::memcpy(&letter, &area.memory[offset_of_slot(area.next_letter)], sizeof letter);
      if (letter.number != area.next_letter) break;
      deliver_write(letter.notice);
    }
  }
  return had_letters;
}

std::optional<RemoteMemory> Multiplexer::add_area(OfiLink& link) {
  const std::optional<Area> area = areas_.size() < kMostAreas ? endpoint_.add_area(kAreaBytes) : std::nullopt;
  if (!area) return std::nullopt;
  areas_.push_back({&link, area->memory});
  return area->region->share(area->memory, (areas_.size() - 1) * kPagesPerArea);
}

Notice Multiplexer::expect_block(OfiLink& link) {
  std::erase_if(expected_blocks_, [&](const ExpectedBlock& block) { return block.link == &link; });
  Notice notice = 0;
  do notice = static_cast<Notice>(endpoint_.registrar().next_key()) | kNoticeOfABlock;
  while (std::ranges::count(expected_blocks_, notice, &ExpectedBlock::notice) != 0);
  expected_blocks_.push_back({&link, notice});
  return notice;
}

// A write that is under way outlives its registration, and cannot be cancelled.
void Multiplexer::recall_memory() noexcept {
  has_recalled_ = true;
  if (std::ranges::none_of(links_, [](const auto& link) { return link->has_lent_memory(); })) return;
  if (!endpoint_.close()) fault_ = closing_fault_;
  if (!fault_) fault_ = recall_fault_;
}

void Multiplexer::retry_receipt(OfiLink& link) {
  if (std::ranges::find(receipts_due_, &link) == receipts_due_.end()) receipts_due_.push_back(&link);
}

void Multiplexer::retry_receipts() {
  const Clock::time_point now = Clock::now();
  if (now < next_retry_) return;
  next_retry_ = now + kRetryInterval;
  std::erase_if(receipts_due_, [](OfiLink* link) { return link->try_receipt(); });
}

void Multiplexer::shut_down() noexcept try {
  const auto has_closed = [this] {
    poll_until_quiet();
    if (fault_) return true;
    bool closed = true;
    for (const auto& link : links_) closed &= link->try_close();
    return closed;
  };
  wait_until(has_closed, kLongestShutdown);
} catch (...) {
  fault_ = current_error();
}

}  // namespace tutti::core::ofi
