#ifndef TUTTI_CUDA_H
#define TUTTI_CUDA_H

#include <tutti/moe.h>
#include <tutti/tutti.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * @defgroup cuda CUDA
 *
 * The header `<tutti/cuda.h>` runs calls on device memory and CUDA streams. It includes no header of CUDA's.
 * Functions that need a GPU return `TUTTI_UNSUPPORTED` where there is none. No job has used several GPUs.
 *
 * A call launches one kernel and returns, whether or not its peers have made their calls. The kernel waits
 * for the peers, so a call holds up its own stream and no other. A send that is larger than a 192nd of
 * `TUTTI_BUFFSIZE`, which is 32 KiB by default, holds up its stream until it is received. The calls of a
 * group run side by side.
 *
 * In four cases, a waiting kernel could block work that it depends on. A call then launches its work in
 * parts, and returns only once the peers have made their calls:
 *
 * - Another rank of the communicator is in this process, and uses the same GPU or has not yet announced its
 *   GPU. A thread that drives several such ranks must use a group.
 * - A group uses the legacy default stream and another stream of the same GPU.
 * - A group has more than 16 communicators on one stream. A communicator with both collectives and
 *   point-to-point calls counts twice.
 * - `CUDA_LAUNCH_BLOCKING` is set.
 *
 * Such a call also waits for the streams if `CUDA_LAUNCH_BLOCKING` is set, or if it is a point-to-point call,
 * a collective that goes through host memory, or a group of several communicators.
 *
 * A process can have at least 340 calls under way on a GPU. Beyond that, a call waits for an earlier call to
 * end. A group may use 170 pairs of communicator and stream on a GPU.
 *
 * A large collective uses up to 64 thread blocks, and a point-to-point call up to 16. Beside calls on other
 * streams they use fewer, because all blocks must run at once. Calls that wait for each other may use half as
 * many streams as the GPU has multiprocessors.
 *
 * CUDA's streams share a few hardware queues. A waiting call does not block a queue, but any work behind the
 * call on its stream does. That includes the event that follows a call from Python, and the freeing of
 * scratch memory. Put calls that depend on each other into a group, or make them all before such work.
 *
 * The device memory and pinned memory that a rank takes do not grow with the size or the number of its calls.
 * These are the amounts with the default `TUTTI_BUFFSIZE` of 6 MiB:
 *
 * - The first use of a GPU in a process takes 1 MiB on the device, and pins 4 MiB.
 * - A communicator's first collective takes 32 MiB on the device, which is 16/3 of `TUTTI_BUFFSIZE` and never
 *   more than 512 MiB. It takes none if the ranks are on several hosts. It also pins up to 16 MiB, which
 *   other communicators may use once the ranks have mapped each other's device memory.
 * - A communicator's first point-to-point call takes 16 MiB on the device, which is 8/3 of `TUTTI_BUFFSIZE`
 *   and never more than 64 MiB. It also pins 8.25 MiB.
 *
 * Tutti frees this memory in tutti_cuda_free(), or when a communicator, an exchange or the last Tutti stream
 * on CUDA is destroyed, provided that the peers have let go of it and no call is under way.
 *
 * Some calls need more while they run. A call with a plan or an algorithm that you chose needs as much device
 * memory again as the first collective. A call needs a copy of its input if its buffers overlap other than in
 * place, or if it works in place with a plan of yours. This memory and the batches of an exchange come from
 * Tutti's own memory pool, which keeps up to 128 MiB. A GPU without memory pools refuses these calls. A send
 * from a rank to itself that finds no receive is copied to the heap.
 * @{
 */

/** Gives the number of GPUs that this process can see. */
TUTTI_API tutti_status tutti_cuda_device_count(int* count);
/** Gives the device that `cudaGetDevice` would give on this thread. */
TUTTI_API tutti_status tutti_cuda_current_device(int* device);

/**
 * Creates a Tutti stream that wraps `cuda_stream`. That must be a `cudaStream_t` of the device's primary
 * context, and must outlive the Tutti stream. Collectives and point-to-point calls on the Tutti stream run in
 * the order of the CUDA stream. Requests, events and tutti_stream_synchronize() wait only for Tutti's calls,
 * and not for other work on the CUDA stream.
 *
 * Buffers must be device, managed or pinned memory, while arrays of counts stay on the host. Either all ranks
 * make a collective on CUDA streams, or none does. A point-to-point message may have device memory at only
 * one end. The collectives of one communicator must use one GPU on each rank. Tutti cannot see who waits for
 * a CUDA stream, so the timeout of a receive counts from its call.
 *
 * When a call fails, its request, the Tutti stream and all later calls on the communicator give the error. By
 * default the CUDA stream goes on with undefined data in the output, so check for the error before you keep a
 * result.
 *
 * One-sided calls, callbacks, tutti_stream_wait_event() and calls during a graph capture return
 * `TUTTI_UNSUPPORTED`. The capture stays intact.
 */
TUTTI_API tutti_status tutti_stream_create_cuda(tutti_stream** stream, int device, void* cuda_stream);
/**
 * Makes the CUDA stream stop at a failed call until the communicator is aborted or destroyed, so that later
 * work never sees the call's output. This is for programs that may use an output before they check for
 * errors.
 *
 * The stream does not hang for ever. The program must ask for the error within five seconds, and must abort
 * or destroy the communicator within the communicator's timeout. Otherwise the call's kernel traps, and all
 * later CUDA calls of the process fail.
 */
TUTTI_API tutti_status tutti_stream_hold_on_failure(tutti_stream* stream);
/**
 * Puts the blocking calls that this thread's open group records from now on onto `stream`. The stream must
 * come from tutti_stream_create_cuda(), and must last until you end the group with tutti_group_end(). Passing
 * NULL goes back to host memory, and so does the end of the innermost group.
 */
TUTTI_API tutti_status tutti_group_use_stream(tutti_stream* stream);
/**
 * Tells the other ranks in this process which GPU this rank will use, as its first call on a CUDA stream
 * would. Until those ranks know that it is not their GPU, their calls return only once their peers have made
 * the matching calls.
 */
TUTTI_API tutti_status tutti_comm_announce_cuda_device(tutti_comm* comm, int device);
/**
 * Creates an exchange like tutti_moe_create(), but for rows on the device of `stream`. All calls of the
 * exchange use that CUDA stream.
 *
 * Tokens, scales and outputs lie on the device. Ids, masks and weights may lie on the device or on the host,
 * and are read by the send half. In a batch's view, only `rows` and `scales` are device memory. The host
 * works out the routes, so each half of a call waits for the stream, and its results are ready when it
 * returns.
 *
 * The exchange takes device memory as it needs it, in steps that at least double. After such a step, a
 * receive half waits up to two seconds for the ranks of other processes to begin their receive halves. If a
 * peer is later than that, do not destroy the exchange until that peer has received.
 */
TUTTI_API tutti_status tutti_moe_create_cuda(tutti_moe** moe, tutti_comm* comm,
                                             const tutti_moe_config* config, tutti_stream* stream);

/**
 * Allocates device memory like `cudaMalloc`, for programs that link no CUDA runtime. Tutti's calls also take
 * device memory from any other allocator.
 */
TUTTI_API tutti_status tutti_cuda_alloc(void** memory, size_t bytes, int device);
/** Frees memory from tutti_cuda_alloc(). Like `cudaFree`, it may wait for all streams of the device. */
TUTTI_API tutti_status tutti_cuda_free(void* memory);
/** Records a `cudaEvent_t` like `cudaEventRecord`, on the CUDA stream that `stream` wraps. */
TUTTI_API tutti_status tutti_cuda_record_event(tutti_stream* stream, void* cuda_event);

/** @} */

#ifdef __cplusplus
}
#endif

#endif
