#include "host/ipc_event.hpp"

#include <algorithm>
#include <bit>
#include <thread>

#include "host/memory.hpp"

namespace tutti::compat {
namespace {

using KeyWords = std::array<std::uint64_t, 2>;

constexpr std::chrono::microseconds kLongestEventNap{500};
constexpr std::chrono::milliseconds kTimeBetweenProbes{50};

// A page that can be imported for exactly as long as this process runs, however it ends.
struct SignOfLife {
  SignOfLife() { require_ok(tutti_mem_export(page.get(), &key)); }

  std::shared_ptr<void> page = allocate_pages(1);
  tutti_mem_key key{};
};

void raise_to(std::atomic<std::uint64_t>& counter, std::uint64_t value) {
  for (std::uint64_t seen = counter.load(std::memory_order_relaxed); seen < value;)
    if (counter.compare_exchange_weak(seen, value, std::memory_order_release)) return;
}

}  // namespace

// It lies in zeroed memory that all processes map. Records are numbered from 1, and each has a slot, since
// those on different streams end in any order.
struct IpcEvent::Records {
  struct Slot {
    std::atomic<std::uint64_t> reached;
    std::array<std::atomic<std::uint64_t>, 2> recorder;
  };

  Slot& slot_of(std::uint64_t number) { return slots[number % slots.size()]; }
  bool is_reached(std::uint64_t number) {
    return slot_of(number).reached.load(std::memory_order_acquire) >= number;
  }

  std::uint64_t add() {
    const auto key = std::bit_cast<KeyWords>(of_this_process<SignOfLife>().key);
    const std::uint64_t number = taken.fetch_add(1, std::memory_order_relaxed) + 1;
    for (const int word : {0, 1}) slot_of(number).recorder[word].store(key[word], std::memory_order_relaxed);
    raise_to(latest, number);
    return number;
  }

  void require_recorder(std::uint64_t number) {
    const auto& words = slot_of(number).recorder;
    const auto key = std::bit_cast<tutti_mem_key>(
        KeyWords{words[0].load(std::memory_order_relaxed), words[1].load(std::memory_order_relaxed)});
    void* page = nullptr;
    std::size_t bytes = 0;
    const tutti_status status = tutti_mem_import(&page, &bytes, &key);
    tutti_mem_close(page);
    if (is_reached(number)) return;
    if (status == TUTTI_INVALID_ARGUMENT)
      fail(Fault::peer_lost, "the process that recorded the event has ended before its stream got there");
    require_ok(status);
  }

  void await(std::uint64_t number) {
    auto probed = std::chrono::steady_clock::now();
    for (std::chrono::microseconds nap{1}; !is_reached(number); nap = std::min(2 * nap, kLongestEventNap)) {
      std::this_thread::sleep_for(nap);
      if (std::chrono::steady_clock::now() - probed < kTimeBetweenProbes) continue;
      require_recorder(number);
      probed = std::chrono::steady_clock::now();
    }
  }

  std::atomic<std::uint64_t> taken;
  std::atomic<std::uint64_t> latest;
  std::array<Slot, 1024> slots;
};

std::shared_ptr<Event> IpcEvent::create() {
  return std::make_shared<IpcEvent>(std::static_pointer_cast<Records>(allocate_pages(sizeof(Records))), true);
}

std::shared_ptr<Event> IpcEvent::open(const IpcHandle& handle) {
  const std::shared_ptr<void> pages = handle.open(IpcHandle::Kind::event);
  if (handle.bytes != sizeof(Records))
    fail(Fault::bad_handle, "the handle is damaged; copy all of its 64 bytes");
  return std::make_shared<IpcEvent>(std::static_pointer_cast<Records>(pages), false);
}

IpcEvent::~IpcEvent() {
  if (is_own_) tutti_mem_withdraw(records_.get());
}

IpcHandle IpcEvent::handle() const {
  if (!is_own_)
    fail(Fault::bad_value, "the event is another process's; pass on the handle that it was opened with");
  return IpcHandle::offer(IpcHandle::Kind::event, records_.get(), sizeof(Records));
}

void IpcEvent::record(Stream& stream) {
  // A record within a capture only joins its streams.
  if (stream.branch().capture) {
    raise_to(latest_known_, records_->latest.load(std::memory_order_acquire));
    return Event::record(stream);
  }
  const bool is_free = stream.is_free();
  const std::uint64_t number = records_->add();
  const auto reach = [records = records_, number] { raise_to(records->slot_of(number).reached, number); };
  try {
    is_free ? reach() : stream.call(reach);
    Event::record(stream);
  } catch (...) {
    reach();
    throw;
  }
  raise_to(latest_known_, number);
}

std::optional<std::uint64_t> IpcEvent::foreign_record() const {
  const std::uint64_t latest = records_->latest.load(std::memory_order_acquire);
  return latest > latest_known_.load(std::memory_order_acquire) ? std::optional(latest) : std::nullopt;
}

void IpcEvent::hold_up(Stream& stream) {
  const auto number = foreign_record();
  if (!number) return Event::hold_up(stream);
  if (const Branch branch = stream.branch(); branch.capture) {
    branch.capture->invalidate();
    fail(Fault::capture_crossed, "a captured stream cannot wait for an event from outside its capture");
  }
  if (records_->is_reached(*number)) return;
  stream.submit([records = records_, number = *number](Queue& queue) {
    queue.call_and_check([=] { records->await(number); });
  });
}

void IpcEvent::synchronize() const {
  const auto number = foreign_record();
  number ? records_->await(*number) : Event::synchronize();
}

bool IpcEvent::query() const {
  const auto number = foreign_record();
  if (!number) return Event::query();
  if (!records_->is_reached(*number)) records_->require_recorder(*number);
  return records_->is_reached(*number);
}

}  // namespace tutti::compat
