// The files of this folder take the place of the library's blocking calls in a test program, and make each on
// a GPU instead. So the suites that were written for host memory run on device memory as they are.
#pragma once

#include <dlfcn.h>

#include "program.hpp"

namespace tutti::test {

// Of this thread. With TEST_GPUS, threads and processes take turns over so many devices.
const CudaStream& own_stream();

// The library's own function of that name.
#define TUTTI_ORIGINAL(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

// Copies of a call's buffers on the device, which overlap and are aligned as the originals.
class Mirror {
 public:
  struct Range {
    const void* memory;
    std::size_t bytes;
  };

  Mirror(const CudaStream& stream, std::vector<Range> buffers);
  Mirror(const Mirror&) = delete;
  Mirror& operator=(const Mirror&) = delete;
  ~Mirror();

  template <class T>
  T* operator()(T* pointer) const {
    return static_cast<T*>(on_device(pointer));
  }
  // Brings back every byte that has changed on the device, in inputs too.
  void copy_back() const;

 private:
  struct Copy {
    std::byte* original;
    std::size_t bytes;
    std::byte* allocation = nullptr;
    std::byte* mirrored = nullptr;
  };

  void* on_device(const void* pointer) const;

  const CudaStream& stream_;
  std::vector<Copy> copies_;
};

}  // namespace tutti::test
