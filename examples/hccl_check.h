// Error checking and device buffers for hccl_threads.cpp and hccl_timed.cpp.
#pragma once

#include <hccl/hccl.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

inline void check(int code) {
  if (code == 0) return;
  std::fprintf(stderr, "failed with code %d\n", code);
  std::_Exit(1);
}

inline void* device_floats(size_t count, float value) {
  const std::vector<float> values(count, value);
  const size_t bytes = count * sizeof(float);
  void* memory = nullptr;
  check(aclrtMalloc(&memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
  check(aclrtMemcpy(memory, bytes, values.data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE));
  return memory;
}

inline float first_float(const void* memory) {
  float value = 0;
  check(aclrtMemcpy(&value, sizeof value, memory, sizeof value, ACL_MEMCPY_DEVICE_TO_HOST));
  return value;
}
