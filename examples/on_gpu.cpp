// Runs an all-reduce of GPU memory on a CUDA stream. All ranks share GPU 0. It needs NVIDIA's nvcc and a GPU.
//
//   nvcc -std=c++20 examples/on_gpu.cpp $(pkg-config --cflags --libs tutti) -o on_gpu
//   tutti run -n 3 -- ./on_gpu
#include <cuda_runtime.h>

#include <array>
#include <cstdio>
#include <tutti/tutti.hpp>

static void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

int main() try {
  const auto comm = tutti::Communicator::from_env();
  std::array values{1.0F, static_cast<float>(comm.rank())};
  float* data = nullptr;
  cudaStream_t cuda_stream = nullptr;
  check(cudaSetDevice(0));
  check(cudaStreamCreate(&cuda_stream));
  check(cudaMalloc(&data, sizeof values));
  {
    const auto stream = tutti::Stream::cuda(0, cuda_stream);
    check(cudaMemcpyAsync(data, values.data(), sizeof values, cudaMemcpyHostToDevice, cuda_stream));
    comm.on(stream).all_reduce(std::span(data, values.size()));
    check(cudaMemcpyAsync(values.data(), data, sizeof values, cudaMemcpyDeviceToHost, cuda_stream));
    check(cudaStreamSynchronize(cuda_stream));
    stream.synchronize();  // throws if the call has failed
  }
  std::printf("rank %d: %g %g\n", comm.rank(), values[0], values[1]);
  check(cudaFree(data));
  check(cudaStreamDestroy(cuda_stream));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
