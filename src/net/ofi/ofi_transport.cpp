#include <limits>
#include <utility>

#include <algorithm>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/types.hpp"
#include "net/transport.hpp"
#include "net/ofi/multiplexer.hpp"
#include "net/ofi/ofi_link.hpp"

namespace tutti::core {
namespace {

static_assert(kMaxRanks <= std::numeric_limits<decltype(ofi::FrameHeader::source)>::max() + 1);

class OfiTransport final : public Fabric {
 public:
  explicit OfiTransport(Request request)
      : multiplexer_(std::make_unique<ofi::Multiplexer>(std::move(request))) {}

  ~OfiTransport() override {
    if (mark_.inherited()) {
      // Closing would shut down connections that the parent still uses.
      [[maybe_unused]] const ofi::Multiplexer* const abandoned = multiplexer_.release();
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

  FabricName name() const override { return multiplexer_->endpoint().name(); }
  std::string provider() const override { return multiplexer_->endpoint().provider(); }

  std::vector<int> undrained(const std::function<bool(int)>& needs_nothing) override {
    std::unique_lock lock(multiplexer_->mutex());
    const std::vector<ofi::OfiLink*> links = multiplexer_->directory();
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
    if (lock) multiplexer_->poll_until_quiet();
  }

 private:
  ProcessMark mark_;
  std::unique_ptr<ofi::Multiplexer> multiplexer_;
};

}  // namespace

std::unique_ptr<Fabric> Fabric::open(Request request) {
  // Some providers start threads.
  const SignalShield shield;
  return std::make_unique<OfiTransport>(std::move(request));
}

std::vector<std::string> Fabric::providers() {
  const SignalShield shield;
  const ofi::Info found = ofi::find_providers("");
  std::vector<std::string> names;
  for (const fi_info* info = found.get(); info != nullptr; info = info->next)
    if (const char* const name = info->fabric_attr->prov_name; std::ranges::count(names, name) == 0)
      names.emplace_back(name);
  return names;
}

}  // namespace tutti::core
