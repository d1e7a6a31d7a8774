// What a CUDA program has: streams and device memory, from whichever driver the loader finds.
#pragma once

#include <span>
#include <tutti/tutti.hpp>
#include <vector>

#include "program_calls.hpp"
#include "usage.hpp"

namespace tutti::test {

using namespace core::cuda;

struct ProgramCalls : Driver {
#define TUTTI_MEMBER(member, symbol, ...) Result (*member)(__VA_ARGS__);
  TUTTI_FOR_EACH_PROGRAM_FUNCTION(TUTTI_MEMBER)
#undef TUTTI_MEMBER
};

const ProgramCalls& cu();
// Only the fake driver has it.
const Usage& usage();
// Throws unless it is a success.
void must(Result result);
// Makes it this thread's, like cudaSetDevice.
void set_device(int device);

class CudaStream {
 public:
  explicit CudaStream(int device = 0, unsigned flags = kNonBlockingStream);
  CudaStream(const CudaStream&) = delete;
  CudaStream& operator=(const CudaStream&) = delete;
  ~CudaStream();

  StreamHandle handle() const { return handle_; }
  const Stream& queue() const { return queue_; }
  // Sets the device too.
  std::byte* allocate(std::size_t bytes) const;
  void free(void* memory) const;
  void copy(void* to, const void* from, std::size_t bytes) const;
  void synchronize() const { must(cu().synchronize(handle_)); }

 private:
  int device_;
  StreamHandle handle_;
  Stream queue_;
};

// Its elements come and go in the stream's order.
template <class T>
class DeviceArray {
 public:
  DeviceArray(const CudaStream& stream, const std::vector<T>& values)
      : stream_(stream),
        elements_(reinterpret_cast<T*>(stream.allocate(values.size() * sizeof(T))), values.size()) {
    stream.copy(elements_.data(), values.data(), elements_.size_bytes());
  }
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): a failure here should end the test program.
  ~DeviceArray() { stream_.free(elements_.data()); }

  std::span<T> span() const { return elements_; }
  T* data() const { return elements_.data(); }
  std::vector<T> read() const {
    std::vector<T> values(elements_.size());
    stream_.copy(values.data(), elements_.data(), elements_.size_bytes());
    stream_.synchronize();
    return values;
  }

 private:
  const CudaStream& stream_;
  std::span<T> elements_;
};

}  // namespace tutti::test
