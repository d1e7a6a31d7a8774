#include "host/transfers.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "host/capture.hpp"

namespace tutti::compat {
namespace {

// Moving this much takes about as long as waking a stream's thread.
constexpr std::size_t kWorthAThread = 256 << 10;

template <class Transfer>
void run_or_enqueue(const Transfer& transfer, std::size_t bytes, Stream& stream) {
  if (bytes < kWorthAThread && stream.is_free()) return transfer.run();
  stream.call([transfer] { transfer.run(); });
}

}  // namespace

Copy::Copy(void* to, const void* from, std::size_t bytes, Direction direction)
    : to_(accessible(to, bytes, "the destination")),
      from_(accessible(from, bytes, "the source")),
      bytes_(bytes) {
  constexpr std::array kNames{"host to host", "host to device", "device to host", "device to device"};
  if (direction < Direction::host_to_host || direction > Direction::inferred)
    fail(Fault::bad_value, "the direction {} is unknown", static_cast<int>(direction));
  const auto target = block_at(to);
  const auto source = block_at(from);
  to_is_ordinary_ = !target;
  from_is_ordinary_ = !source;
  to_on_device_ = target && target->is_on_device();
  from_on_device_ = source && source->is_on_device();

  const auto stated = static_cast<std::size_t>(direction);
  const std::size_t actual = (from_on_device_ ? 2 : 0) + (to_on_device_ ? 1 : 0);
  const bool is_managed =
      (target && target->place == Place::managed) || (source && source->place == Place::managed);
  if (bytes != 0 && direction != Direction::inferred && !is_managed && stated != actual)
    warn(fmt::format("a copy from {} is said to go from {}; it works here, but may fail on a real device",
                     kNames[actual], kNames[stated]));
}

void Copy::run() const {
  if (bytes_ != 0) std::memmove(to_, from_, bytes_);
}

void Copy::enqueue(Stream& stream) const {
  if (stream.branch().capture || (!to_is_ordinary_ && !from_is_ordinary_))
    return run_or_enqueue(*this, bytes_, stream);
  if (to_is_ordinary_) {
    // This makes the stream wait for the default stream, if it has to.
    stream.submit([](Queue& /*queue*/) {});
    stream.synchronize();
    return run();
  }
  if (stream.is_free()) return run();
  const auto* const first = static_cast<const std::byte*>(from_);
  stream.call([to = to_, kept = std::make_shared<std::vector<std::byte>>(first, first + bytes_)] {
    std::ranges::copy(*kept, static_cast<std::byte*>(to));
  });
}

void Fill::run() const {
  if (bytes_ != 0) std::memset(memory_, byte_, bytes_);
}

void Fill::enqueue(Stream& stream) const { run_or_enqueue(*this, bytes_, stream); }

void release_later(void* memory, Place place, Place other_place) {
  if (memory != nullptr) release_when_unused(remove_block(memory, place, other_place));
}

void release(void* memory, Place place, Place other_place) {
  if (memory == nullptr) return;
  Capture::forbid_on_this_thread("free memory");
  const Device device = block_at(memory).value_or(Block{}).device;
  const std::shared_ptr<void> pages = remove_block(memory, place, other_place);
  try {
    synchronize_device(device);
  } catch (...) {
    release_when_unused(pages);
    throw;
  }
  release_when_unused(pages);
}

}  // namespace tutti::compat
