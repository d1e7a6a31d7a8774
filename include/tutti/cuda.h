/* Tutti: device memory and CUDA streams. It needs no header of CUDA's. docs/cuda.md is the manual. */
#ifndef TUTTI_CUDA_H
#define TUTTI_CUDA_H

#include <tutti/moe.h>
#include <tutti/tutti.h>

#ifdef __cplusplus
extern "C" {
#endif

/* All of these return TUTTI_UNSUPPORTED where there is no GPU. */

TUTTI_API tutti_status tutti_cuda_device_count(int* count);
/* What cudaGetDevice gives on this thread. */
TUTTI_API tutti_status tutti_cuda_current_device(int* device);

/* Stands for `cuda_stream`, a cudaStream_t of that device, which must outlive it. Collectives and messages
 * that are enqueued on it take device memory, and have their place in the CUDA stream. */
TUTTI_API tutti_status tutti_stream_create_cuda(tutti_stream** stream, int device, void* cuda_stream);
/* For programs that may use a call's output before they ask whether it has failed. From now on, a call on
 * `stream` that fails keeps the CUDA stream from going on, until the communicator is aborted or destroyed. If
 * the program does not learn of the error within 5 s, or do either within the communicator's timeout, the
 * call's kernel traps, and all later CUDA calls of the process fail. */
TUTTI_API tutti_status tutti_stream_hold_on_failure(tutti_stream* stream);
/* What this thread's open group records from now on goes on `stream`, which is from tutti_stream_create_cuda
 * and lasts until tutti_group_end. NULL goes back to host memory, as does the end of the innermost group. */
TUTTI_API tutti_status tutti_group_use_stream(tutti_stream* stream);
/* Tells the other ranks in this process which device this one will use, as its first call would. Until they
 * know that it is not theirs, their calls wait for their peers. */
TUTTI_API tutti_status tutti_comm_announce_cuda_device(tutti_comm* comm, int device);
/* Like tutti_moe_create, for rows on the device of `stream`, whose CUDA stream all its calls use. */
TUTTI_API tutti_status tutti_moe_create_cuda(tutti_moe** moe, tutti_comm* comm,
                                             const tutti_moe_config* config, tutti_stream* stream);

/* As cudaMalloc and cudaFree, for layers on top of this interface. Calls take any device memory. */
TUTTI_API tutti_status tutti_cuda_alloc(void** memory, size_t bytes, int device);
TUTTI_API tutti_status tutti_cuda_free(void* memory);
/* As cudaEventRecord, on the CUDA stream that `stream` stands for. */
TUTTI_API tutti_status tutti_cuda_record_event(tutti_stream* stream, void* cuda_event);

#ifdef __cplusplus
}
#endif

#endif
