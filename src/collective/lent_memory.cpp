#include "collective/lent_memory.hpp"

namespace tutti::core {
namespace {

// A peer that takes longer is named by the exchange that follows.
constexpr Seconds kLongestFetch{2};

}  // namespace

std::optional<SharedAddress> LentMemory::locate(const Layout& buffer) {
  if (buffer.reach == 0) return SharedAddress{};
  const auto allocation = find_allocation(buffer.base, buffer.reach);
  if (!allocation) return std::nullopt;
  const Mapping& mapping = *allocation->mapping;
  return SharedAddress{mapping.identity(), static_cast<std::uint64_t>(buffer.base - mapping.data())};
}

bool LentMemory::is_known(SharedAddress address) const {
  return address.file == FileIdentity() || known_.contains(address.file);
}

std::byte* LentMemory::resolve(SharedAddress address) const {
  return address.file == FileIdentity() ? nullptr : known_.at(address.file)->data() + address.offset;
}

// A freed allocation is in no later call, and its file keeps its identity while any rank has it mapped.
void LentMemory::sweep() {
  std::erase_if(known_, [](const auto& entry) { return has_been_freed(*entry.second); });
}

void LentMemory::attend() {
  const std::lock_guard lock(mutex_);
  is_sweep_due_ = is_in_call_;
  if (!is_in_call_) sweep();
}

void LentMemory::begin_call() {
  const std::lock_guard lock(mutex_);
  is_in_call_ = true;
}

void LentMemory::end_call() {
  const std::lock_guard lock(mutex_);
  is_in_call_ = false;
  if (std::exchange(is_sweep_due_, false)) sweep();
}

LentMemory::Secrets LentMemory::offer(const std::array<Layout, 2>& own) {
  sweep();
  const Secrets secrets{Secret::random(), Secret::random()};
  for (std::size_t side = 0; side < own.size(); ++side) {
    const auto allocation = own[side].reach == 0 ? nullptr : find_allocation(own[side].base, own[side].reach);
    if (!allocation || known_.contains(allocation->mapping->identity())) continue;
    if (own[side].table == nullptr) Mapping::gather_into_huge_pages(own[side].base, own[side].reach);
    try {
      offers_[side] = FileOffer::start_for_copy_of(secrets[side], allocation->file);
    } catch (const Error& error) {
      context_.log.write(LogLevel::info, "cannot lend a buffer: {}", error.what());
    }
  }
  return secrets;
}

// An offer has a thread of its own, so this cannot wait for a rank that this thread drives.
bool LentMemory::fetch(const SharedBuffers& buffers, const Secrets& secrets) try {
  if (!subscription_) subscription_.emplace(EventLoop::of_this_process(), *this);
  Stopwatch stopwatch;
  const auto inspect = [&](int /*pid*/) {
    context_.watchdog.check();
    if (stopwatch.elapsed() > kLongestFetch) fail(TUTTI_TIMEOUT, "its owner does not answer");
  };
  for (std::size_t side = 0; side < buffers.size(); ++side) {
    if (is_known(buffers[side])) continue;
    std::shared_ptr<Mapping> mapping = Mapping::find(buffers[side].file);
    if (!mapping) {
      const Descriptor file = fetch_file(secrets[side], inspect);
      if (!file) fail(TUTTI_SYSTEM_ERROR, "its owner does not offer it");
      mapping = Mapping::of(file);
    }
    known_.emplace(buffers[side].file, std::move(mapping));
  }
  return true;
} catch (...) {
  context_.log.write(LogLevel::info, "cannot map a peer's buffer: {}", current_error().what());
  return false;
}

void LentMemory::conclude(bool have_all_fetched) {
  offers_ = {};
  if (!have_all_fetched) known_.clear();
}

}  // namespace tutti::core
