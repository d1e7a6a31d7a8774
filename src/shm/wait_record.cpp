#include "shm/wait_record.hpp"

#include <algorithm>
#include <bit>
#include <thread>

namespace tutti::core {
namespace {

// Ten naps, so that a busy machine does not let the wait record of a rank that still waits lapse.
constexpr Seconds kLifeOfAWait{0.5};
constexpr int kMostTries = 100;

}  // namespace

void WaitRecord::set_path(std::span<const Hop> whole) {
  hops = {};
  length = static_cast<std::uint8_t>(std::min(whole.size(), kMostHops));
  const std::size_t head = length / 2;
  std::ranges::copy(whole.last(length - head), std::ranges::copy(whole.first(head), hops.begin()).out);
}

std::span<const std::byte> WaitRecord::used_bytes() const {
  return std::as_bytes(std::span(this, 1)).first(sizeof *this - (kMostHops - path().size()) * sizeof(Hop));
}

std::optional<WaitRecordSlot::Edition> WaitRecordSlot::read() const {
  for (int tries = 0; tries < kMostTries; ++tries, std::this_thread::yield()) {
    const std::uint64_t before = version();
    if (before == 0) return Edition{};
    Words words;
    for (std::size_t index = 0; index < words.size(); ++index)
      words[index] = words_[index].load(std::memory_order_acquire);
    if (before % 2 == 0 && version() == before) return Edition{before, std::bit_cast<WaitRecord>(words)};
  }
  return std::nullopt;
}

bool WaitRecordSlot::replace(std::uint64_t present, const Edition& edition) {
  if (present % 2 != 0 ||
      !version_.compare_exchange_strong(present, edition.version - 1, std::memory_order_acq_rel))
    return false;
  const auto words = std::bit_cast<Words>(edition.wait_record);
  for (std::size_t index = 0; index < words.size(); ++index)
    words_[index].store(words[index], std::memory_order_release);
  renew();
  version_.store(edition.version, std::memory_order_release);
  return true;
}

void WaitRecordSlot::renew() {
  renewed_.store(Clock::now().time_since_epoch().count(), std::memory_order_release);
}

void WaitRecordSlot::post(const WaitRecord& wait_record) {
  for (auto present = read(); present; present = read()) {
    if (std::ranges::equal(present->wait_record.used_bytes(), wait_record.used_bytes())) return renew();
    if (replace(present->version, {present->version + 2, wait_record})) return;
  }
}

bool WaitRecordSlot::mirror(const Edition& edition) {
  for (int tries = 0; tries < kMostTries && edition.version % 2 == 0; ++tries, std::this_thread::yield()) {
    const std::uint64_t present = version();
    if (present + 1 >= edition.version) break;
    if (replace(present, edition)) return true;
  }
  return false;
}

bool WaitRecordSlot::has_lapsed(const WaitRecord& wait_record) const {
  const Clock::time_point renewed{Clock::duration(renewed_.load(std::memory_order_acquire))};
  return Clock::now() - renewed >
         (wait_record.kind == WaitRecord::Kind::failed ? kLifeOfAFailure : kLifeOfAWait);
}

void WaitRecordSlot::drop_if_lapsed() {
  const auto present = read();
  if (present && present->wait_record.kind != WaitRecord::Kind::none && has_lapsed(present->wait_record))
    replace(present->version, {present->version + 2, {}});
}

}  // namespace tutti::core
