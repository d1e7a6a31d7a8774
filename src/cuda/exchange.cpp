// Makes an exchange whose rows lie on GPUs. Its windows are registered as on the host, and still hold the
// routes and round headers. The rows get device memory if all ranks can open a probe of each other's, and
// else the windows are pinned.
#include "collective/collective_call.hpp"
#include "cuda/calls.hpp"
#include "cuda/peer_memory.hpp"
#include "cuda/row_mover.hpp"

namespace tutti::core::cuda {
namespace {

class ExchangeSetup final : public DelegatingOperation {
 public:
  ExchangeSetup(std::shared_ptr<Communicator> comm, const tutti_moe_config& config, const Queue& queue,
                moe::Exchange::Deliver deliver)
      : DelegatingOperation(std::move(comm)),
        gpu_(*queue.gpu),
        row_mover_(std::make_shared<DeviceRowMover>(queue, comm_)),
        deliver_(std::move(deliver)),
        offers_(comm_->topology.ranks()),
        votes_(comm_->topology.ranks()) {
    const auto keep = [this](std::shared_ptr<moe::Exchange> made) { exchange_ = std::move(made); };
    steps_.push_back(std::make_unique<WindowRegistration>(
        *comm_, moe::Exchange::prepare(comm_, config, row_mover_, keep)));
    if (!could_share_device_memory(comm_->topology)) return;
    gather(offers_);
    gather(votes_);
  }

  void enlist() noexcept override {
    for (const auto& step : steps_) step->enlist();
  }
  std::string describe() const override { return steps_.front()->describe(); }

  Progress progress() override {
    if (const Progress progress = part()->progress(); progress != Progress::done) return progress;
    try {
      const Gpu::Scope scope(gpu_);
      if (done_ + 1 == steps_.size()) return place_rows();
      ++done_ == 1 ? offer() : vote();
      return Progress::advanced;
    } catch (...) {
      comm_->watchdog.fail_with_current_error();
    }
  }

 private:
  Operation* part() override { return steps_[done_].get(); }

  template <class T>
  void gather(std::vector<T>& all) {
    steps_.push_back(std::make_unique<CollectiveCall>(
        comm_->collectives, Arguments{Routine::all_gather, &all[comm_->rank], all.data(), sizeof(T)}));
  }

  void offer() {
    const moe::Context& context = exchange_->context();
    PeerMemory::ImporterMasks masks;
    for (const Window::View& view : context.window->views)
      masks.emplace_back(view.mapping,
                         reinterpret_cast<Counter*>(view.base + moe::WindowMap::kDeviceRecords));
    offers_[comm_->rank] = probe_.emplace(gpu_, *comm_, 1, std::move(masks)).offer();
    connect_ = rows_on_devices(gpu_, probe_->offer());
  }

  void vote() {
    votes_[comm_->rank] = probe_->open(offers_) ? 1 : 0;
    on_devices_ = connect_(*comm_, offers_);
  }

  Progress place_rows() {
    row_mover_->place(std::ranges::count(votes_, 0) == 0 ? on_devices_ : pinned_rows(gpu_));
    deliver_(std::move(exchange_));
    return Progress::done;
  }

  Gpu& gpu_;
  std::shared_ptr<DeviceRowMover> row_mover_;
  moe::Exchange::Deliver deliver_;
  std::vector<PeerMemory::Offer> offers_;
  std::vector<std::uint8_t> votes_;
  std::vector<std::unique_ptr<Operation>> steps_;
  std::size_t done_ = 0;
  std::shared_ptr<moe::Exchange> exchange_;
  std::optional<PeerMemory> probe_;
  Connect connect_;
  std::shared_ptr<RowMemory> on_devices_;
};

}  // namespace

std::unique_ptr<Operation> make_exchange(std::shared_ptr<Communicator> comm, const tutti_moe_config& config,
                                         const Queue& queue, moe::Exchange::Deliver deliver) {
  return std::make_unique<ExchangeSetup>(std::move(comm), config, queue, std::move(deliver));
}

}  // namespace tutti::core::cuda
