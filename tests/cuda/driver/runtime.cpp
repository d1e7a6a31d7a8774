// The functions of CUDA's runtime that the examples call. NVIDIA's own would need far more of a driver.
#include "fake.hpp"

using namespace tutti::fake;

#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

Result cudaSetDevice(int device) {
  Context context = nullptr;
  const Result result = cuDevicePrimaryCtxRetain(&context, device);
  return result != Result::success ? result : cuCtxSetCurrent(context);
}

Result cudaMalloc(DeviceAddress* memory, std::size_t bytes) { return cuMemAlloc_v2(memory, bytes); }
Result cudaFree(DeviceAddress memory) { return cuMemFree_v2(memory); }
Result cudaStreamCreate(StreamHandle* stream) { return cuStreamCreate(stream, 0); }
Result cudaStreamSynchronize(StreamHandle stream) { return cuStreamSynchronize(stream); }
Result cudaStreamDestroy(StreamHandle stream) { return cuStreamDestroy_v2(stream); }
Result cudaMemcpyAsync(DeviceAddress to, DeviceAddress from, std::size_t bytes, int /*kind*/,
                       StreamHandle stream) {
  return cuMemcpyAsync(to, from, bytes, stream);
}

const char* cudaGetErrorString(Result result) {
  const char* text = nullptr;
  cuGetErrorString(result, &text);
  return text;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
#pragma GCC visibility pop
