// These tests are compiled by our nvcc, and some of them by our hipcc too.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#ifdef __HIPCC__
#define GPU(name) hip##name
#else
#define GPU(name) cuda##name
#endif

#define EXPECT_OK(call) EXPECT_EQ(static_cast<int>(call), 0)

namespace tutti::test {

template <class T>
using Values = std::vector<T>;

template <class T, class Make>
Values<T> table(int count, Make make) {
  Values<T> values(count);
  for (int at = 0; at < count; ++at) values[at] = make(at);
  return values;
}

template <class T>
class OnDevice {
 public:
  explicit OnDevice(const Values<T>& values) : count_(values.size()) {
    EXPECT_OK(GPU(Malloc)(&memory_, count_ * sizeof(T)));
    EXPECT_OK(GPU(Memcpy)(memory_, values.data(), count_ * sizeof(T), GPU(MemcpyHostToDevice)));
  }
  explicit OnDevice(int count) : OnDevice(Values<T>(count)) {}
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice() { EXPECT_OK(GPU(Free)(memory_)); }

  operator T*() const { return memory_; }
  T* get() const { return memory_; }
  Values<T> read() const {
    Values<T> values(count_);
    EXPECT_OK(GPU(GetLastError)());
    EXPECT_OK(GPU(Memcpy)(values.data(), memory_, count_ * sizeof(T), GPU(MemcpyDeviceToHost)));
    return values;
  }

 private:
  T* memory_ = nullptr;
  std::size_t count_;
};

using Ints = Values<int>;

// `launch` must fail the device with this error, and print these words.
template <class Launch>
void expect_failure(Launch launch, int error, const std::string& words) {
  testing::internal::CaptureStderr();
  launch();
  EXPECT_EQ(GPU(DeviceSynchronize)(), error);
  const std::string printed = testing::internal::GetCapturedStderr();
  EXPECT_NE(printed.find(words), std::string::npos) << printed;
  EXPECT_EQ(GPU(GetLastError)(), error);
}

}  // namespace tutti::test
