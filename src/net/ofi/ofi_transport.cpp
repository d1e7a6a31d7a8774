#include <algorithm>
#include <limits>

#include "base/process.hpp"
#include "base/text.hpp"
#include "base/types.hpp"
#include "net/ofi/ofi_link.hpp"

namespace tutti::core::ofi {
namespace {

static_assert(kMaxRanks <= std::numeric_limits<decltype(FrameHeader::source)>::max() + 1);

class OfiTransport final : public Transport {
 public:
  explicit OfiTransport(TransportRequest request)
      : multiplexer_(std::make_unique<Multiplexer>(std::move(request))) {}

  ~OfiTransport() override {
    if (mark_.inherited()) {
      // Closing would shut down connections that the parent still uses.
      [[maybe_unused]] const Multiplexer* const abandoned = multiplexer_.release();
      return;
    }
    const std::lock_guard lock(multiplexer_->mutex());
    multiplexer_->shut_down();
  }

  Link& link(int peer, Lane lane) override {
    if (mark_.inherited()) fail(TUTTI_INVALID_ARGUMENT, "a forked child cannot use its parent's fabric");
    const std::lock_guard lock(multiplexer_->mutex());
    return multiplexer_->link(peer, lane);
  }

  std::string describe() const override {
    return "libfabric's provider " + multiplexer_->endpoint().provider() + " on " +
           multiplexer_->endpoint().adapter();
  }
  bool needs_polling() const override { return true; }

  TransportAddress address() const override {
    OfiAddress own{multiplexer_->endpoint().name(), {}};
    set_text(own.provider, multiplexer_->endpoint().provider());
    return std::bit_cast<TransportAddress>(own);
  }

  void require_compatible(int rank) const override {
    const auto first = address_of(multiplexer_->request(), 0).provider;
    if (const auto other = address_of(multiplexer_->request(), rank).provider; other != first)
      fail(TUTTI_MISMATCH,
           "libfabric chose '{}' on rank 0 but '{}' on rank {}; set FI_PROVIDER alike on all ranks",
           text_in(first), text_in(other), rank);
  }

  std::vector<int> undrained(const std::function<bool(int)>& needs_nothing) override {
    std::unique_lock lock(multiplexer_->mutex());
    const std::vector<OfiLink*> links = multiplexer_->directory();
    lock.unlock();
    std::vector<int> peers;
    for (int index = 0; index < std::ssize(links); ++index)
      if (links[index] != nullptr && !needs_nothing(index / kLanes) && !links[index]->drained() &&
          links[index]->fault().empty())
        peers.push_back(index / kLanes);
    return peers;
  }

  void progress() noexcept override {
    if (mark_.inherited()) return;
    // Whoever holds the lock polls whenever it has to wait.
    const std::unique_lock lock(multiplexer_->mutex(), std::try_to_lock);
    if (!lock) return;
    multiplexer_->poll_until_quiet();
    multiplexer_->endpoint().registrations().tidy();
  }

  void recall_memory() noexcept override {
    if (mark_.inherited()) return;
    const std::lock_guard lock(multiplexer_->mutex());
    multiplexer_->recall_memory();
  }

 private:
  ProcessMark mark_;
  std::unique_ptr<Multiplexer> multiplexer_;
};

}  // namespace

std::unique_ptr<Transport> open_transport(TransportRequest request) {
  // Some providers start threads.
  const SignalShield shield;
  return std::make_unique<OfiTransport>(std::move(request));
}

std::vector<std::string> usable_providers() {
  const SignalShield shield;
  std::vector<std::string> names;
  for (const Info& info : find_entries(""))
    if (const char* const name = info->fabric_attr->prov_name; std::ranges::count(names, name) == 0)
      names.emplace_back(name);
  return names;
}

}  // namespace tutti::core::ofi
