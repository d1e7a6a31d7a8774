// Where the calls of a rank run. host_platform.cpp gives these for the host runtime, and cuda/platform.cpp
// for real GPUs, together with the few functions for devices and memory that this folder and NCCL's API use.
#pragma once

#include "collective/group.hpp"

#pragma GCC visibility push(default)
namespace tutti::compat {

bool has_real_devices();
// Also takes the special handles.
std::shared_ptr<Stream> stream_of(void* handle, Rank& rank);
// Whether a call that is submitted now would be made only later.
bool defers_calls(const Stream& stream);
// The calls of one group.
void submit(std::vector<Call> calls);
// What records an event of the program's runtime on the stream.
std::function<void()> recorder_of(void* event, std::shared_ptr<Stream> stream);
// Keeps it for as long as a kernel that has been launched on the CPU may run.
void keep_for_kernels(const std::shared_ptr<void>& object);

}  // namespace tutti::compat
#pragma GCC visibility pop
