#include "detour/mirror.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace tutti::test {
namespace {

constexpr std::size_t kKeptAlignment = 256;

// A forked child must leave its parent's stream alone.
struct OwnStream {
  ~OwnStream() {
    if (pid == getpid()) delete stream;
  }

  pid_t pid = 0;
  CudaStream* stream = nullptr;
};

}  // namespace

const CudaStream& own_stream() {
  thread_local OwnStream own;
  if (own.pid != getpid()) {
    const char* const gpus = std::getenv("TEST_GPUS");
    own.stream = new CudaStream(gpus == nullptr ? 0 : gettid() % std::stoi(gpus));
    own.pid = getpid();
  }
  return *own.stream;
}

Mirror::Mirror(const CudaStream& stream, std::vector<Range> buffers) : stream_(stream) {
  std::erase_if(buffers, [](Range buffer) { return buffer.memory == nullptr || buffer.bytes == 0; });
  std::ranges::sort(buffers, {}, &Range::memory);
  for (const auto [memory, bytes] : buffers) {
    auto* const first = static_cast<std::byte*>(const_cast<void*>(memory));
    if (copies_.empty() || first >= copies_.back().original + copies_.back().bytes)
      copies_.push_back({first, 0});
    copies_.back().bytes =
        std::max<std::size_t>(copies_.back().bytes, first + bytes - copies_.back().original);
  }
  for (Copy& copy : copies_) {
    const std::size_t lead = address_of(copy.original) % kKeptAlignment;
    copy.allocation = stream.allocate(lead + copy.bytes);
    copy.mirrored = copy.allocation + lead;
    stream.copy(copy.mirrored, copy.original, copy.bytes);
  }
}

Mirror::~Mirror() {
  for (const Copy& copy : copies_) stream_.free(copy.allocation);
}

// A buffer of no bytes stays where it is.
void* Mirror::on_device(const void* pointer) const {
  for (const Copy& copy : copies_)
    if (const std::size_t offset = address_of(pointer) - address_of(copy.original); offset < copy.bytes)
      return copy.mirrored + offset;
  return const_cast<void*>(pointer);
}

void Mirror::copy_back() const {
  for (const Copy& copy : copies_) {
    std::vector<std::byte> found(copy.bytes);
    stream_.copy(found.data(), copy.mirrored, copy.bytes);
    stream_.synchronize();
    if (std::memcmp(copy.original, found.data(), copy.bytes) != 0)
      std::memcpy(copy.original, found.data(), copy.bytes);
  }
  stream_.synchronize();
}

}  // namespace tutti::test
