#pragma once

#include "program.hpp"
#include "support/conformance.hpp"

namespace tutti::test {

using DeviceWords = DeviceArray<Word>;

// Holds up a stream, as a long kernel would, until it is opened or ends.
class Gate {
 public:
  explicit Gate(const CudaStream& stream) {
    must(cu().allocate_pinned(&word_, sizeof(std::uint64_t), kPortableAndMapped));
    word().store(0);
    must(cu().wait_for_word(stream.handle(), address_of(word_), 1, kWaitUntilAtLeast));
  }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() { open(); }

  void open() const { word().store(1); }

 private:
  std::atomic_ref<std::uint64_t> word() const { return std::atomic_ref(*static_cast<std::uint64_t*>(word_)); }

  void* word_ = nullptr;
};

inline void* allocate_a_little() {
  void* memory = nullptr;
  check(tutti_cuda_alloc(&memory, 1, 0));
  return memory;
}

inline void expect_usable_on(const Comm& comm, const CudaStream& stream, std::size_t count = 1001) {
  const DeviceWords values(stream, words_of(comm.rank(), count));
  comm.on(stream.queue()).all_reduce(values.span()).wait();
  EXPECT_TRUE(same(values.read(), sums_of(comm.size(), count)));
}

// Each rank has a stream, on which it has made its first call.
inline Body with_stream(const std::function<void(Comm&, const CudaStream&)>& body) {
  return [body](Comm& comm) {
    const CudaStream stream;
    expect_usable_on(comm, stream);
    body(comm, stream);
  };
}

}  // namespace tutti::test
