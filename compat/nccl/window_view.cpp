#include "nccl/window_view.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "collective/platform.hpp"

namespace tutti::compat::nccl {
namespace {

constexpr const char* kWindowIsPending =
    "the window is still being registered; end the group, or poll ncclCommGetAsyncError, first";
constexpr const char* kWindowHasEnded =
    "the window is deregistered, or its communicator or device communicator is destroyed";
constexpr double kSecondsBetweenInspections = 0.01;
// After a longer gap the process has been suspended, which counts towards no timeout.
constexpr double kSecondsOfSuspension = 1;

// None is ever freed, and one is used again only after many others, so that a stale handle is found.
class WindowRecords {
 public:
  static WindowRecords& all() {
    static auto* const records = new WindowRecords;
    return *records;
  }

  ncclWindow_vidmem* take() {
    const std::lock_guard lock(mutex_);
    if (ended_.size() < kLeastEnded) return &made_.emplace_back();
    ncclWindow_vidmem* const oldest = ended_.front();
    ended_.pop_front();
    return oldest;
  }

  void give_back(ncclWindow_vidmem* record) {
    *record = {};
    record->obstacle = kWindowHasEnded;
    const std::lock_guard lock(mutex_);
    ended_.push_back(record);
  }

 private:
  static constexpr std::size_t kLeastEnded = 4096;

  ForkSafeMutex mutex_;
  std::deque<ncclWindow_vidmem> made_;
  std::deque<ncclWindow_vidmem*> ended_;
};

Registry<WindowView>& views() {
  static auto* const registry = new Registry<WindowView>("window");
  return *registry;
}

void require_equal_requirements(const Window& resources) {
  const std::vector<std::size_t>& lengths = resources.lengths;
  const auto other = std::ranges::find_if(lengths, [&](std::size_t bytes) { return bytes != lengths[0]; });
  if (other != lengths.end())
    fail(Fault::mismatch,
         "the requirements of rank 0 take {} bytes, but those of rank {} take {}; give all ranks the same",
         lengths[0], other - lengths.begin(), *other);
}

}  // namespace

WindowView::WindowView(const Comm& comm, void* memory)
    : comm_(comm.rank->comm()),
      owner_(comm.windows),
      team_(lsa_team_of(*comm_)),
      record_(WindowRecords::all().take()) {
  *record_ = {nullptr,          0,       team_.rank, comm_->rank(), static_cast<char*>(memory),
              kWindowIsPending, inspect, this};
}

WindowView::~WindowView() {
  WindowRecords::all().give_back(record_);
  if (window_) window_->dropped.store(true, std::memory_order_relaxed);
}

ncclWindow_t WindowView::open(const Comm& comm, void* memory, std::size_t bytes) {
  const auto view = std::make_shared<WindowView>(comm, memory);
  const auto agreed = [view](const Window& window) { view->look_up_peers(window); };
  return publish(view, comm.windows->add(comm.rank, memory, bytes, comm.blocking, agreed));
}

ncclWindow_t WindowView::open_resources(const Comm& comm, std::size_t bytes) {
  void* memory = nullptr;
  require_ok(tutti_mem_alloc(&memory, bytes));
  std::shared_ptr<void> resources(memory, tutti_mem_free);
  const auto view = std::make_shared<WindowView>(comm, memory);
  view->resources_ = std::move(resources);
  const auto agreed = [view](const Window& window) {
    require_equal_requirements(window);
    view->look_up_peers(window);
  };
  return publish(view, comm.windows->add(comm.rank, {memory, bytes}, memory, comm.blocking, agreed));
}

ncclWindow_t WindowView::publish(const std::shared_ptr<WindowView>& view, void* handle) {
  view->window_ = windows().take(handle);
  views().add_at(view->record_, view);
  return view->record_;
}

void WindowView::close(const Comm& comm, ncclWindow_t handle) {
  of(comm, handle);
  keep_for_kernels(views().take(handle));
}

void WindowView::close_all(const Comm& comm) {
  while (void* const handle =
             views().find_if([&](const WindowView& view) { return view.owner_ == comm.windows; }))
    keep_for_kernels(views().take(handle));
}

std::shared_ptr<WindowView> WindowView::of(ncclWindow_t handle) { return views().find(handle); }

std::shared_ptr<WindowView> WindowView::of(const Comm& comm, ncclWindow_t handle) {
  auto view = of(handle);
  if (view->owner_ != comm.windows) fail(Fault::bad_value, "the window belongs to another communicator");
  return view;
}

void WindowView::look_up_peers(const Window& window) {
  if (tutti_window* const mapped = window.in_library.load(std::memory_order_acquire)) {
    for (int peer = 0; peer < team_.nRanks; ++peer) {
      void* base = nullptr;
      require_ok(tutti_window_address(comm_->get(), mapped, first_of_team() + peer, &base));
      bases_.push_back(peer == team_.rank ? record_->local : static_cast<char*>(base));
    }
  } else {
    obstacle_ = fmt::format(
        "peers cannot reach the window, since rank {} has registered memory that cannot be shared; take it "
        "from ncclMemAlloc, of which a process can share 256 blocks",
        std::ranges::min_element(window.lengths) - window.lengths.begin());
  }
  record_->bases = bases_.data();
  record_->reachable = static_cast<int>(bases_.size());
  record_->obstacle = obstacle_.c_str();
  is_agreed_.store(true, std::memory_order_release);
}

void* WindowView::address_in_team(int lsa_peer, std::size_t offset) const {
  if (has_real_devices())
    fail(Fault::unsupported, "the device API is not offered on real GPUs; use ncclSend");
  if (!is_agreed_.load(std::memory_order_acquire)) throw Failure(Fault::misuse, kWindowIsPending);
  if (bases_.empty()) throw Failure(Fault::misuse, obstacle_);
  if (lsa_peer < 0 || lsa_peer >= team_.nRanks)
    fail(Fault::bad_value, "the peer is {}; in the LSA team it must be 0 to {}", lsa_peer, team_.nRanks - 1);
  const int peer = first_of_team() + lsa_peer;
  if (offset > window_->lengths[peer])
    fail(Fault::bad_value, "the offset is {}, but the window of rank {} has {} bytes", offset, peer,
         window_->lengths[peer]);
  return bases_[lsa_peer] + offset;
}

void* WindowView::address_in_world(int peer, std::size_t offset) const {
  if (peer < 0 || peer >= comm_->size())
    fail(Fault::bad_value, "the peer is {}; it must be 0 to {}", peer, comm_->size() - 1);
  const int lsa_peer = peer - first_of_team();
  return lsa_peer < 0 || lsa_peer >= team_.nRanks ? nullptr : address_in_team(lsa_peer, offset);
}

const char* WindowView::inspect(void* context, tutti_nccl_wait* wait) noexcept {
  const double now =
      std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
  if (wait->began == 0) wait->began = wait->inspected = now;
  if (now - wait->inspected < kSecondsBetweenInspections) return nullptr;
  if (now - wait->inspected > kSecondsOfSuspension) wait->began += now - wait->inspected;
  wait->inspected = now;
  const WindowView& view = *static_cast<const WindowView*>(context);
  const tutti_status status =
      tutti_inspect_wait(view.comm_->get(), wait->counter, wait->least, view.first_of_team() + wait->lsaPeer,
                         now - wait->began, "the barrier of a kernel");
  if (status == TUTTI_OK) return nullptr;
  // It begins with the name of a function that the program has not called.
  const char* const message = tutti_last_error();
  const char* const space = std::strchr(message, ' ');
  return space == nullptr ? message : space + 1;
}

}  // namespace tutti::compat::nccl
