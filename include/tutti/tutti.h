/**
 * @file
 * Tutti's C99 interface. docs/api.md is a guide to it.
 */
#ifndef TUTTI_TUTTI_H
#define TUTTI_TUTTI_H

#include <stddef.h>
#include <stdint.h>

/**
 * The major version of this header. tutti_version() gives the version of the library.
 * @ingroup library
 */
#define TUTTI_VERSION_MAJOR 0

/**
 * The minor version of this header.
 * @ingroup library
 */
#define TUTTI_VERSION_MINOR 1

/**
 * The patch level of this header.
 * @ingroup library
 */
#define TUTTI_VERSION_PATCH 0

/**
 * Marks the functions that the library exports.
 * @ingroup library
 */
#define TUTTI_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/**
 * The result of a call.
 * @ingroup errors
 */
typedef enum tutti_status {
  /** The call succeeded. */
  TUTTI_OK = 0,
  /** An argument or a setting was refused. Nothing has changed, and peers wait for a corrected call. */
  TUTTI_INVALID_ARGUMENT = 1,
  /** Tutti cannot do what was asked. Nothing has changed, and peers wait for a corrected call. */
  TUTTI_UNSUPPORTED = 2,
  /**
   * The ranks disagree about a call, the size or type of a message, or a setting. The communicator has
   * failed.
   */
  TUTTI_MISMATCH = 3,
  /**
   * A rank that was needed was killed, exited, aborted or destroyed its communicator, or its connection
   * broke. The communicator has failed, except in the case that tutti_recv_async() describes.
   */
  TUTTI_PEER_LOST = 4,
  /** A call made no progress for the length of the timeout. The communicator has failed. */
  TUTTI_TIMEOUT = 5,
  /**
   * This rank called tutti_comm_abort() or was interrupted in a blocking call, and the communicator has
   * failed. A stream also reports this status when a callback throws an exception, which fails no
   * communicator.
   */
  TUTTI_ABORTED = 6,
  /**
   * The operating system refused memory, a file descriptor or a thread. The communicator has failed if the
   * call had begun.
   */
  TUTTI_SYSTEM_ERROR = 7,
  /** Tutti itself has a fault. The communicator has failed if the call had begun. */
  TUTTI_INTERNAL_ERROR = 8,
  /** The thread's interrupt check ended a wait for a stream, request or event. The work goes on. */
  TUTTI_INTERRUPTED = 9,
  /** The checker has found a fault in a plan. Nothing has changed. */
  TUTTI_REFUTED = 10,
  /** Keeps the enumeration as wide as an `int` when later releases extend it. */
  TUTTI_STATUS_MAX_ENUM = 0x7fffffff
} tutti_status;

/**
 * Identifies the refusals that a layer on top of this interface may want to handle itself.
 * @ingroup errors
 */
typedef enum tutti_cause {
  /** The error has none of the causes below. */
  TUTTI_CAUSE_OTHER = 0,
  /** A collective's input and output overlap, but not in the way that means "in place". */
  TUTTI_CAUSE_OVERLAP = 1,
  /** Memory that was to be registered is not from tutti_mem_alloc(). */
  TUTTI_CAUSE_FOREIGN_MEMORY = 2,
  /** This rank is in no group of that name. */
  TUTTI_CAUSE_UNKNOWN_GROUP = 3,
  /** This rank is not in the list of a group's members. */
  TUTTI_CAUSE_NOT_A_MEMBER = 4,
  /** Keeps the enumeration as wide as an `int`. */
  TUTTI_CAUSE_MAX_ENUM = 0x7fffffff
} tutti_cause;

/**
 * The type of a buffer's elements. tutti_type_named() makes further values.
 * @ingroup types
 */
typedef enum tutti_type {
  /** A signed 8-bit integer. */
  TUTTI_I8 = 0,
  /** An unsigned 8-bit integer. */
  TUTTI_U8 = 1,
  /** A signed 16-bit integer. */
  TUTTI_I16 = 2,
  /** An unsigned 16-bit integer. */
  TUTTI_U16 = 3,
  /** A signed 32-bit integer. */
  TUTTI_I32 = 4,
  /** An unsigned 32-bit integer. */
  TUTTI_U32 = 5,
  /** A signed 64-bit integer. */
  TUTTI_I64 = 6,
  /** An unsigned 64-bit integer. */
  TUTTI_U64 = 7,
  /** IEEE half precision. */
  TUTTI_F16 = 8,
  /** The bfloat16 format. */
  TUTTI_BF16 = 9,
  /** IEEE single precision. */
  TUTTI_F32 = 10,
  /** IEEE double precision. */
  TUTTI_F64 = 11,
  /** An 8-bit float with 4 exponent bits. It has no infinity, and saturates at -448 and 448. */
  TUTTI_F8_E4M3 = 12,
  /** An 8-bit float with 5 exponent bits. */
  TUTTI_F8_E5M2 = 13,
  /** Keeps the enumeration as wide as an `int`. */
  TUTTI_TYPE_MAX_ENUM = 0x7fffffff
} tutti_type;

/**
 * The operator of a reduction. tutti_op_create_premul_sum() makes further values.
 * @ingroup types
 */
typedef enum tutti_op {
  /** The sum. Integers wrap. */
  TUTTI_SUM = 0,
  /** The product. Integers wrap. */
  TUTTI_PROD = 1,
  /** The minimum. A NaN on any rank gives NaN, and -0 is below +0. */
  TUTTI_MIN = 2,
  /** The maximum. A NaN on any rank gives NaN, and +0 is above -0. */
  TUTTI_MAX = 3,
  /**
   * The sum divided by the number of ranks. For integers the sum is exact, and the quotient is rounded toward
   * zero.
   */
  TUTTI_AVG = 4,
  /** Bitwise AND, for integers only. */
  TUTTI_AND = 5,
  /** Bitwise OR, for integers only. */
  TUTTI_OR = 6,
  /** Bitwise exclusive OR, for integers only. */
  TUTTI_XOR = 7,
  /** NCCL's average, in which a sum of integers wraps before it is divided. */
  TUTTI_WRAPPING_AVG = 16,
  /** Keeps the enumeration as wide as an `int`. */
  TUTTI_OP_MAX_ENUM = 0x7fffffff
} tutti_op;

/**
 * The vocabulary in which error messages, traces and `tutti status` describe a communicator and its calls.
 * @ingroup communicators
 */
typedef enum tutti_words {
  /** The default: `communicator "3" (mesh_tp)` and `all_reduce(count 5, f32, sum)`. */
  TUTTI_WORDS_OWN = 0,
  /** PyTorch's: `group "3" (mesh_tp)` and `all_reduce(numel=5, dtype=torch.float32, op=ReduceOp.SUM)`. */
  TUTTI_WORDS_TORCH = 1,
  /** Keeps the enumeration as wide as an `int`. */
  TUTTI_WORDS_MAX_ENUM = 0x7fffffff
} tutti_words;

/**
 * The largest number of ranks in a communicator.
 * @ingroup joining
 */
#define TUTTI_MAX_RANKS 16384

/**
 * The largest number of a communicator's ranks on one host.
 * @ingroup joining
 */
#define TUTTI_MAX_LOCAL_RANKS 256

/**
 * As the peer of tutti_recv(), accepts a message from any rank.
 * @ingroup point_to_point
 */
#define TUTTI_ANY_SOURCE (-1)

/**
 * As the color of tutti_comm_split(), leaves this rank out of all the new communicators.
 * @ingroup subcommunicators
 */
#define TUTTI_NO_COLOR (-1)

/**
 * Stands for a rank that does not exist or is not known.
 * @ingroup subcommunicators
 */
#define TUTTI_NO_RANK (-1)

/**
 * The number of different signals that one rank can send to another.
 * @ingroup one_sided
 */
#define TUTTI_SIGNALS 16

/**
 * The longest name of a named group, in bytes without the final zero.
 * @ingroup subcommunicators
 */
#define TUTTI_MAX_GROUP_NAME 127

/**
 * The number of bytes that tutti_comm_set_name() keeps of a name, and of a description.
 * @ingroup communicators
 */
#define TUTTI_MAX_COMM_NAME 48

/**
 * One rank's handle of a communicator.
 * @ingroup communicators
 */
typedef struct tutti_comm tutti_comm;

/**
 * The named groups that one rank of a job belongs to.
 * @ingroup group_tables
 */
typedef struct tutti_group_table tutti_group_table;

/**
 * A range of shareable memory that every rank of a communicator has registered.
 * @ingroup memory
 */
typedef struct tutti_window tutti_window;

/**
 * A queue of asynchronous calls.
 * @ingroup streams
 */
typedef struct tutti_stream tutti_stream;

/**
 * The handle of one asynchronous call or group.
 * @ingroup streams
 */
typedef struct tutti_request tutti_request;

/**
 * A mark of a point in a stream.
 * @ingroup streams
 */
typedef struct tutti_event tutti_event;

/**
 * A plan that is being built. It cannot run until it has been proved.
 * @ingroup plans
 */
typedef struct tutti_plan tutti_plan;

/**
 * A plan that the checker has accepted for one host layout.
 * @ingroup plans
 */
typedef struct tutti_proved_plan tutti_proved_plan;

/**
 * Identifies a communicator that is to be made. An id holds a secret, so give it to the ranks and to nobody
 * else. A process gets the communicator's shared memory only if it runs as the same user and proves that it
 * knows the secret.
 * @ingroup joining
 */
typedef struct tutti_id {
  /** Plain bytes, which may be copied and sent in any way. */
  unsigned char bytes[128];
} tutti_id;

/**
 * The secret that lets another process import an exported allocation.
 * @ingroup memory
 */
typedef struct tutti_mem_key {
  /** Plain bytes, which may be copied and sent in any way. */
  unsigned char bytes[16];
} tutti_mem_key;

/**
 * One axis of an array. A matrix that is stored by columns has the axes `{rows, 1}` and `{columns, rows}`.
 * @ingroup permuted
 */
typedef struct tutti_axis {
  /** The number of indices along the axis. */
  size_t length;
  /** The distance between neighbours along the axis, in elements. */
  size_t stride;
} tutti_axis;

/**
 * Settings for a new communicator. Start from #TUTTI_OPTIONS_INIT. A field that is left at zero takes its
 * value from `variables`, or else from the environment.
 * @ingroup joining
 */
typedef struct tutti_options {
  /** Must be `sizeof(tutti_options)`, so that later releases can add fields. */
  size_t size;
  /** How long a call may make no progress. It overrides `TUTTI_TIMEOUT`. */
  double timeout_seconds;
  /** The size of each rank's staging buffer. It overrides `TUTTI_BUFFSIZE`. */
  size_t staging_bytes;
  /** The algorithms to use in place of the cost model's choice. It overrides `TUTTI_ALGO`. */
  const char* algorithm;
  /** What carries the data. It overrides `TUTTI_TRANSPORT`. */
  const char* transport;
  /** A label that makes ranks with different labels act as different hosts. It overrides `TUTTI_HOST`. */
  const char* host;
  /** A label that the hosts of one pod share. It overrides `TUTTI_POD`. */
  const char* pod;
  /**
   * Strings such as `TUTTI_WAIT=awake`, followed by `NULL`. They override the environment, and may use NCCL's
   * and HCCL's aliases.
   */
  const char* const* variables;
  /** What error messages call this rank, beside its number and pid. It overrides `TUTTI_NICKNAME`. */
  const char* nickname;
} tutti_options;

/**
 * Initialises a #tutti_options that overrides nothing.
 * @ingroup joining
 */
#define TUTTI_OPTIONS_INIT \
  { sizeof(tutti_options), 0, 0, NULL, NULL, NULL, NULL, NULL, NULL }

/**
 * Describes a job and this rank's place in it. A number that the launcher does not give is #TUTTI_NO_RANK.
 * @ingroup joining
 */
typedef struct tutti_job {
  /** Set this to `sizeof(tutti_job)` before any call. */
  size_t size;
  /** This rank's number. */
  int rank;
  /** The number of ranks in the job. */
  int ranks;
  /** This rank's number among the ranks on its host. */
  int local_rank;
  /** The number of ranks on this host. */
  int local_ranks;
  /** A number that is equal on the job's ranks of one host, and differs for other jobs on that host. */
  uint64_t identity;
  /** For each rank, the lowest rank on the same host. */
  int hosts[TUTTI_MAX_RANKS];
} tutti_job;

/**
 * A key-value store of your own that all ranks can reach. Start from #TUTTI_STORE_INIT. Both functions return
 * 0 on success. Any other value makes tutti_comm_from_store() return #TUTTI_SYSTEM_ERROR.
 * @ingroup joining
 */
typedef struct tutti_store {
  /** Must be `sizeof(tutti_store)`. */
  size_t size;
  /** The first argument of both functions. */
  void* context;
  /** Stores `value` under `key`. */
  int (*set)(void* context, const char* key, const void* value, size_t bytes);
  /**
   * If the key exists, fills `value` and sets `*found` to 1. It must fail if the stored value has another
   * length. It may wait for the key. If it does not, Tutti calls it again.
   */
  int (*get)(void* context, const char* key, void* value, size_t bytes, int* found);
} tutti_store;

/**
 * Initialises a #tutti_store that has no functions yet.
 * @ingroup joining
 */
#define TUTTI_STORE_INIT \
  { sizeof(tutti_store), NULL, NULL, NULL }

/**
 * @defgroup library Version and hooks
 * These functions need no communicator.
 */

/**
 * @defgroup errors Errors
 * Nearly every function returns a #tutti_status. The library never exits or aborts the process, and it prints
 * only what `TUTTI_LOG` allows.
 *
 * A refused call changes nothing. When a communicator fails, the failure reaches all its ranks with the same
 * message, and every later call returns it. An abort reaches the other ranks as a lost peer. The output of a
 * failed call is undefined. Mismatches and lost peers are reported within a second, except in very large
 * jobs. A thread that ends without destroying its communicator is found only by the timeout.
 *
 * Success means that this rank's output is right for the call that this rank made. A rank that only sends,
 * such as the root of a broadcast, may learn of a fault at a later call, or from tutti_comm_destroy().
 */

/**
 * @defgroup types Types and operators
 * For a given host layout, a reduction is bit-identical on every rank and in every run. The result does not
 * depend on the message size, the element's position, the transport or the instruction set. Only a forced
 * algorithm or `TUTTI_REPRODUCIBLE=0` changes the order of the operands.
 *
 * - The operands of each host are combined in rank order. The hosts are then combined in the order of their
 *   lowest ranks.
 * - A list of n operands is split at the largest power of two below n. Six operands are combined as
 *   `((0 + 1) + (2 + 3)) + (4 + 5)`.
 * - Floating-point types narrower than fp32 are pre-multiplied and summed in fp32. The result is rounded
 *   once, to nearest even.
 * - The calling thread's rounding and flush-to-zero modes have no effect.
 * - A NaN result is the positive quiet NaN.
 * - Every floating-point format except #TUTTI_F8_E4M3 overflows to infinity.
 */

/**
 * Returns the library's version, such as `0.1.0`.
 * @ingroup library
 */
TUTTI_API const char* tutti_version(void);

/**
 * Returns a short name for a status, such as `peer lost`.
 * @ingroup errors
 */
TUTTI_API const char* tutti_status_name(tutti_status status);

/**
 * Returns the message of this thread's latest failed call. The string is valid until this thread's next
 * failure. The wording may change, so programs should test the status and tutti_last_cause() instead.
 * @ingroup errors
 */
TUTTI_API const char* tutti_last_error(void);

/**
 * Returns the cause of this thread's latest failed call.
 * @ingroup errors
 */
TUTTI_API tutti_cause tutti_last_cause(void);

/**
 * Returns the size of an element in bytes, or 0 for an unknown type.
 * @ingroup types
 */
TUTTI_API size_t tutti_type_size(tutti_type type);

/**
 * Makes a type that is stored, counted and reduced like `base`, but that matches a peer's call only if the
 * peer uses the same name. This keeps `bool` from being taken for #TUTTI_U8, for example. `base` is one of
 * the constants of #tutti_type, and the name must not be empty.
 *
 * Error messages print the names of NumPy's and PyTorch's number types. Other names are hashed to a number,
 * and about one pair of names in 2,000 gets the same number.
 * @ingroup types
 */
TUTTI_API tutti_status tutti_type_named(tutti_type* type, const char* name, tutti_type base);

/**
 * Writes a line to standard error if `TUTTI_LOG` allows warnings. It is meant for layers on top of this
 * interface.
 * @ingroup errors
 */
TUTTI_API tutti_status tutti_warn(const char* text);

/**
 * Combines `in` into `out` on this rank alone, with the arithmetic of a collective. The two buffers must be
 * the same or must not overlap. `op` is one of the constants of #tutti_op.
 * @ingroup types
 */
TUTTI_API tutti_status tutti_reduce_local(const void* in, void* out, size_t count, tutti_type type,
                                          tutti_op op);

/**
 * Sets a function that can end this thread's waits. While the thread waits in a call, `check` runs about 20
 * times a second, and ends the wait by returning a value other than 0. A blocking call then aborts its
 * communicator. A wait for a stream, request or event returns #TUTTI_INTERRUPTED. The function must not wait
 * in Tutti itself. `NULL` removes the check.
 *
 * Use this function or tutti_comm_abort() to stop a thread. Never use `pthread_cancel` on a thread that is in
 * a call.
 * @ingroup library
 */
TUTTI_API tutti_status tutti_set_interrupt_check(int (*check)(void*), void* argument);

/**
 * Sets a function that advances the messages of another communication library while this thread waits in
 * Tutti. `hook` runs every few microseconds, and must not call Tutti. `NULL` removes the hook.
 *
 * A thread with a hook keeps its core during a long wait. If other work needs the core, or with
 * `TUTTI_WAIT=sleepy`, the thread sleeps for 0.1 ms at a time instead.
 * @ingroup library
 */
TUTTI_API tutti_status tutti_set_progress_hook(void (*hook)(void*), void* argument);

/**
 * @defgroup joining Creating communicators
 * Ranks may be processes or threads, and a process may hold many communicators. Each rank holds two file
 * descriptors, and a few more if the communicator spans hosts. Every `options` argument may be `NULL`.
 *
 * A forked child cannot use its parent's communicators or streams. It may destroy them, which does not affect
 * the parent, and it may make new ones.
 * @{
 */

/**
 * Makes an id with a random secret, which you send to all ranks for tutti_comm_create(). The calling process
 * need not be a rank. Ranks of different hosts hold their rendezvous in that process, so it must live until
 * they have joined. If `TUTTI_MEETING` is set, the function acts like tutti_id_from_address() with that
 * address.
 */
TUTTI_API tutti_status tutti_id_create(tutti_id* id);

/**
 * Gives the same id to all of this user's processes that pass the same name and have the same `TUTTI_TOKEN`,
 * so that nothing needs to be sent. The id works on one host only. Whoever knows the name and the token knows
 * the id's secret.
 */
TUTTI_API tutti_status tutti_id_from_name(tutti_id* id, const char* name);

/**
 * Gives the same id to all processes, on any host, that pass the same `HOST:PORT` and have the same
 * `TUTTI_TOKEN`. Rank 0 holds the rendezvous at that address. If it is the address in `TUTTI_MEETING` or
 * `NCCL_COMM_ID`, the processes must also have the same job name or belong to the same batch job.
 */
TUTTI_API tutti_status tutti_id_from_address(tutti_id* id, const char* address);

/**
 * Refuses the settings that making a communicator would refuse, without contacting a peer. Ranks that have
 * another channel can share the result, so that they do not wait for a rank that will never join.
 */
TUTTI_API tutti_status tutti_options_check(const tutti_options* options);

/**
 * Joins the communicator that `id` identifies, as rank `rank` of `size`. Returns when all ranks have joined.
 */
TUTTI_API tutti_status tutti_comm_create(tutti_comm** comm, const tutti_id* id, int rank, int size,
                                         const tutti_options* options);

/**
 * Joins the job that the launcher has started. Without a launcher, the communicator has one rank. Each call
 * makes a new communicator, so all ranks must make their calls in the same order.
 *
 * Across hosts, an id with a random secret is passed through the launcher's channel. On one host, or if the
 * launcher has no channel, the secret is derived from the job's identity and `TUTTI_TOKEN`. `tutti run` sets
 * that variable at random.
 */
TUTTI_API tutti_status tutti_comm_from_env(tutti_comm** comm, const tutti_options* options);

/**
 * Describes the job that tutti_comm_from_env() would join, without waiting for a peer. The result says which
 * ranks share a host only if the launcher or a rank table does.
 */
TUTTI_API tutti_status tutti_job_from_env(tutti_job* job);

/**
 * Joins the job that an HCCL rank table describes, as tutti_comm_from_env() does with `RANK_TABLE_FILE` and
 * `RANK_ID`. The rank is an argument, so ranks may be threads.
 */
TUTTI_API tutti_status tutti_comm_from_rank_table(tutti_comm** comm, const char* file, int rank,
                                                  const tutti_options* options);

/** Describes the job that tutti_comm_from_rank_table() would join, without waiting for a peer. */
TUTTI_API tutti_status tutti_job_from_rank_table(tutti_job* job, const char* file, int rank);

/**
 * Joins through your own key-value store. Rank 0 stores an id under `key`, and the other ranks ask for it
 * until it is there. Use each key for one communicator only.
 */
TUTTI_API tutti_status tutti_comm_from_store(tutti_comm** comm, const tutti_store* store, const char* key,
                                             int rank, int size, const tutti_options* options);

/**
 * Makes all `size` ranks of a new communicator in this process, and writes their handles to `comms`. Drive
 * them from one thread each, or from one thread with tutti_group_begin().
 */
TUTTI_API tutti_status tutti_comm_create_all(tutti_comm** comms, int size, const tutti_options* options);

/** @} */

/**
 * @defgroup communicators Managing communicators
 * These functions inspect, adjust and end a communicator.
 * @{
 */

/**
 * Leaves the communicator, and frees the handle with its named groups and windows, even if it returns an
 * error. Calls that are already on a stream still run. `NULL` is ignored, and the handle of a named group is
 * refused.
 *
 * A rank may also leave by calling `exit`. Both ways wait until the peers' hosts have received all that this
 * rank has sent. That needs no call by the peers, so only a frozen peer causes a delay, of at most the
 * timeout. A process that calls `_exit` without destroying its communicator looks to its peers as if it had
 * crashed.
 *
 * Both ways also look for errors that would otherwise go unnoticed:
 *
 * - The ranks disagree about one of the last calls, for example about its root.
 * - A rank has left without joining a collective that another rank has called. Whichever of the two leaves
 *   last reports this.
 * - A call on a stream has failed, and no function has returned the error. A receive that was merely pending
 *   when its peer left does not count.
 * - The process exits while a send or a one-sided call is on a stream, and the call does not complete within
 *   half a second.
 *
 * Such an error is printed, and this function also returns it. Under `tutti run` the job then ends with
 * status 1, whatever the ranks' exit codes are. After tutti_comm_abort(), leaving neither delivers data nor
 * looks for errors.
 */
TUTTI_API tutti_status tutti_comm_destroy(tutti_comm* comm);

/**
 * Makes this rank's current and later calls fail, on the communicator and on its named groups. The peers get
 * #TUTTI_PEER_LOST. Any thread may call it, and it does not wait. The rank can still call
 * tutti_comm_shrink(), and a further abort ends a shrink that is under way.
 */
TUTTI_API tutti_status tutti_comm_abort(tutti_comm* comm);

/**
 * Returns the error with which the communicator has failed, or #TUTTI_OK. It first looks for peers that were
 * killed or have aborted, and for calls that disagree, and fails the communicator if it finds any. It is
 * meant for watchdogs.
 */
TUTTI_API tutti_status tutti_comm_status(tutti_comm* comm);

/**
 * Writes a message that says which ranks hold up this rank's current collective, without failing the
 * collective. The message is empty if no collective is under way. It is cut to fit `capacity` bytes,
 * including the final zero.
 */
TUTTI_API tutti_status tutti_comm_blame(tutti_comm* comm, char* text, size_t capacity);

/**
 * Replaces the timeout with `seconds`, which is above 0 and may be infinite. The new value also applies to
 * calls under way, except that it never shortens the timeout of a point-to-point call. Sub-communicators
 * inherit the timeout with which their parent was made, not this one. Any thread may call it.
 */
TUTTI_API tutti_status tutti_comm_set_timeout(tutti_comm* comm, double seconds);

/**
 * Gives the communicator a name and a description, either of which may be empty or `NULL`. Its error messages
 * then begin with them, and `tutti status` and reports of who waits for whom show them in place of its
 * number. The first #TUTTI_MAX_COMM_NAME bytes of each are kept, and unprintable characters become question
 * marks.
 *
 * Any thread may call it at any time, and it involves no peer. It applies to all ranks on this host, so give
 * every rank the same values. An earlier failure keeps its message, and sub-communicators do not inherit the
 * name.
 */
TUTTI_API tutti_status tutti_comm_set_name(tutti_comm* comm, const char* name, const char* description);

/**
 * Chooses the vocabulary for the communicator and its calls. The rules for threads, hosts and
 * sub-communicators are those of tutti_comm_set_name().
 */
TUTTI_API tutti_status tutti_comm_set_words(tutti_comm* comm, tutti_words words);

/** Writes, for each rank, the lowest rank on the same host. `hosts` has room for one entry per rank. */
TUTTI_API tutti_status tutti_comm_hosts(tutti_comm* comm, int* hosts);

/**
 * Sets `*shares` to 1 if the ranks of each host map each other's memory, and to 0 if they use the network.
 */
TUTTI_API tutti_status tutti_comm_shares_memory(tutti_comm* comm, int* shares);

/** Returns this rank's number, or -1 for `NULL`. */
TUTTI_API int tutti_comm_rank(tutti_comm* comm);

/** Returns the number of ranks, or -1 for `NULL`. */
TUTTI_API int tutti_comm_size(tutti_comm* comm);

/**
 * Returns this rank's position among the communicator's ranks on this host, in rank order, or -1 for `NULL`.
 */
TUTTI_API int tutti_comm_local_rank(tutti_comm* comm);

/** Returns the number of the communicator's ranks on this host, or -1 for `NULL`. */
TUTTI_API int tutti_comm_local_size(tutti_comm* comm);

/** @} */

/**
 * Makes an operator that multiplies this rank's input by this rank's scalar, and then sums over the ranks.
 * `scalar` points to one element of `type`, which is copied. The operator works only with this communicator
 * and this type.
 * @ingroup types
 */
TUTTI_API tutti_status tutti_op_create_premul_sum(tutti_comm* comm, tutti_op* op, const void* scalar,
                                                  tutti_type type);

/**
 * Acts like tutti_op_create_premul_sum(), but each collective reads `*scalar` when it begins to run. The
 * scalar must stay valid until then.
 * @ingroup types
 */
TUTTI_API tutti_status tutti_op_create_premul_sum_deferred(tutti_comm* comm, tutti_op* op, const void* scalar,
                                                           tutti_type type);

/**
 * Acts like tutti_op_create_premul_sum(), but rounds the scalar only to the type in which the elements are
 * summed, such as fp32 for bfloat16. It refuses a scalar outside that type's range, and a fraction for an
 * integer type.
 * @ingroup types
 */
TUTTI_API tutti_status tutti_op_create_premul_sum_double(tutti_comm* comm, tutti_op* op, double scalar,
                                                         tutti_type type);

/**
 * Frees an operator that was made for this communicator. Calls that were already issued with it are not
 * affected, even if they have not run yet.
 * @ingroup types
 */
TUTTI_API tutti_status tutti_op_destroy(tutti_comm* comm, tutti_op op);

/**
 * @defgroup subcommunicators Sub-communicators
 * A sub-communicator is a full communicator with its own staging buffers. Its error messages use its own rank
 * numbers, and add each rank's number in the original communicator. Splits and subsets may outlive their
 * parent.
 *
 * It inherits its parent's settings, amended by `options`, which may be `NULL` and cannot change the host or
 * the pod. A timeout in `options` also limits the start-up, unless the options give `TUTTI_CONNECT_TIMEOUT`
 * too.
 *
 * Making a sub-communicator waits for the other members, so ranks that share several must make them in the
 * same order. It fails independently of its parent, with one exception. A member that runs out of memory or
 * file descriptors during the creation fails the parent, so that the other members learn of it.
 * @{
 */

/**
 * Divides the ranks by color. All ranks of `parent` call it. The ranks of one color form a communicator, in
 * which they are ordered by `key` and then by their rank in the parent. A color is 0 or more. A rank that
 * passes #TUTTI_NO_COLOR gets `NULL`.
 */
TUTTI_API tutti_status tutti_comm_split(tutti_comm* parent, tutti_comm** comm, int color, int key,
                                        const tutti_options* options);

/**
 * Makes a communicator of the listed ranks, in which `ranks[i]` becomes rank i. Only those ranks call it,
 * with equal lists and tags. The tag tells apart calls with the same list that run at the same time.
 */
TUTTI_API tutti_status tutti_comm_subset(tutti_comm* parent, tutti_comm** comm, const int* ranks, int count,
                                         int tag, const tutti_options* options);

/**
 * Finds the number in `to` of a rank of `from`. The result is #TUTTI_NO_RANK if that rank is no member of
 * `to`. The two communicators must have a common ancestor, which may be one of them.
 */
TUTTI_API tutti_status tutti_comm_translate_rank(tutti_comm* from, int rank, tutti_comm* to, int* translated);

/**
 * Makes a subset that `world` keeps under a name, until the group or the world is destroyed. Only the listed
 * ranks call it. The name has 1 to #TUTTI_MAX_GROUP_NAME bytes, and disjoint groups may have the same name.
 * Unless `group` is `NULL`, it receives a borrowed handle, as from tutti_named_group_find().
 */
TUTTI_API tutti_status tutti_named_group_create(tutti_comm* world, tutti_comm** group, const char* name,
                                                const int* ranks, int count, const tutti_options* options);

/**
 * Lends the handle of a named group. Every function except tutti_comm_destroy() accepts the handle. The name
 * `NULL` gives the world itself.
 */
TUTTI_API tutti_status tutti_named_group_find(tutti_comm* world, tutti_comm** group, const char* name);

/** Frees a named group, as tutti_comm_destroy() frees a communicator. */
TUTTI_API tutti_status tutti_named_group_destroy(tutti_comm* world, const char* name);

/** @} */

/**
 * @defgroup group_tables Group tables
 * A group table keeps the named groups of a job that need not have been joined yet. None of these functions
 * waits for a peer. The members of a group join later with tutti_comm_subset(), or with tutti_id_from_name()
 * if they share a host, and attach the communicator to the table. HCCL's Hcom functions and `tutticcl.groups`
 * are built on it.
 * @{
 */

/** Makes an empty table for a job, such as the one that tutti_job_from_env() describes. */
TUTTI_API tutti_status tutti_group_table_create(tutti_group_table** table, const tutti_job* job);

/** Frees the table. The caller must free the attachments. */
TUTTI_API tutti_status tutti_group_table_destroy(tutti_group_table* table);

/** Adds a group, in which `ranks[i]` becomes rank i. Only the members declare it. */
TUTTI_API tutti_status tutti_group_table_declare(tutti_group_table* table, const char* name, const int* ranks,
                                                 int count);

/** Removes a group from the table, without freeing its attachment. */
TUTTI_API tutti_status tutti_group_table_remove(tutti_group_table* table, const char* name);

/**
 * Describes a group as a job of its own, in `group`. The name `NULL` stands for the whole job. A group's
 * identity is equal on all its members, and changes when the group is declared again.
 *
 * If the launcher does not say which ranks share a host, pass the result of tutti_comm_hosts() as `hosts`.
 * Otherwise `hosts` may be `NULL`. Unless `members` is `NULL`, it must have room for all ranks of the job,
 * and receives the ranks of the group.
 */
TUTTI_API tutti_status tutti_group_table_describe(tutti_group_table* table, const char* name,
                                                  const int* hosts, tutti_job* group, int* members);

/** Sets the one pointer that a group keeps for the caller, usually the group's communicator. */
TUTTI_API tutti_status tutti_group_table_attach(tutti_group_table* table, const char* name, void* attachment);

/** Gets the pointer that was attached to a group, or `NULL` if there is none. */
TUTTI_API tutti_status tutti_group_table_attachment(tutti_group_table* table, const char* name,
                                                    void** attachment);

/**
 * Sets `*count` to the number of groups, and writes the attachments of the first `capacity` groups in the
 * order of their names.
 */
TUTTI_API tutti_status tutti_group_table_list(tutti_group_table* table, void** attachments, int capacity,
                                              int* count);

/** @} */

/**
 * @defgroup recovery Recovery
 * A communicator that has failed stays failed, but the survivors can make a new one from it. The new
 * communicator inherits its parent's settings, amended by `options`, and may outlive the parent.
 * @{
 */

/**
 * Lists the ranks that are known to have died, left or caused a timeout, in ascending order. `ranks` has room
 * for the communicator's size. The list may include this rank. A deadlock or a mismatch puts no rank on the
 * list. A rank that was late on another communicator, or for a shrink, is listed until it has made two more
 * collective calls on this communicator.
 */
TUTTI_API tutti_status tutti_comm_failed_ranks(tutti_comm* comm, int* ranks, int* count);

/**
 * Makes a communicator without the excluded ranks. Only the remaining ranks call it, with equal lists, and
 * they keep their order. The parent may be failed or healthy, and the list may be empty.
 *
 * The call fails without harm if the lists differ, or if another rank dies or stays away until the start-up
 * timeout. Ask tutti_comm_failed_ranks() again and retry.
 */
TUTTI_API tutti_status tutti_comm_shrink(tutti_comm* parent, tutti_comm** comm, const int* excluded,
                                         int count, const tutti_options* options);

/**
 * Makes a communicator of `size` ranks from a healthy one. All ranks of `parent` call it, and keep their
 * numbers. One rank passes a new id, and the others may pass `NULL`. The newcomers call tutti_comm_create()
 * with that id and the remaining numbers.
 */
TUTTI_API tutti_status tutti_comm_grow(tutti_comm* parent, tutti_comm** comm, const tutti_id* id, int size,
                                       const tutti_options* options);

/** @} */

/**
 * @defgroup collectives Collectives
 * Every rank makes the same collective calls in the same order, with the same count, type, operator and root.
 * If several threads use one communicator, the program must fix the order of their collectives. Counts are in
 * elements.
 *
 * - Each rank decides for itself whether to work in place. Any other overlap of `in` and `out` is refused.
 * - A separate input is never written.
 * - A buffer that a rank does not need is never touched, and may be `NULL`. An empty buffer may be `NULL`
 *   too.
 * - A buffer needs only the alignment of its elements, and holds at most 128 TiB.
 * @{
 */

/**
 * Combines the `count` elements of every rank's `in` with `op`, and writes the result to every rank's `out`.
 * To work in place, pass the same pointer twice.
 */
TUTTI_API tutti_status tutti_all_reduce(tutti_comm* comm, const void* in, void* out, size_t count,
                                        tutti_type type, tutti_op op);

/**
 * Combines the `count` elements of every rank's `in` with `op`, and writes the result to the root's `out`.
 * Only the root needs `out`. To work in place, pass the same pointer twice.
 */
TUTTI_API tutti_status tutti_reduce(tutti_comm* comm, const void* in, void* out, size_t count,
                                    tutti_type type, tutti_op op, int root);

/**
 * Copies `count` elements from the root's `in` to every rank's `out`. Only the root needs `in`. To work in
 * place, pass the same pointer twice.
 */
TUTTI_API tutti_status tutti_broadcast(tutti_comm* comm, const void* in, void* out, size_t count,
                                       tutti_type type, int root);

/**
 * Combines every rank's `in` with `op`, and writes block r of the result to the `out` of rank r. `in` holds
 * one block of `count_per_rank` elements for each rank. To work in place, pass this rank's block of `in` as
 * `out`.
 */
TUTTI_API tutti_status tutti_reduce_scatter(tutti_comm* comm, const void* in, void* out,
                                            size_t count_per_rank, tutti_type type, tutti_op op);

/**
 * Copies the `in` of rank r to block r of every rank's `out`. `out` holds one block of `count_per_rank`
 * elements for each rank. To work in place, pass this rank's block of `out` as `in`.
 */
TUTTI_API tutti_status tutti_all_gather(tutti_comm* comm, const void* in, void* out, size_t count_per_rank,
                                        tutti_type type);

/**
 * Copies the `in` of rank r to block r of the root's `out`. Only the root needs `out`, which holds one block
 * of `count_per_rank` elements for each rank. To work in place, the root passes its own block of `out` as
 * `in`.
 */
TUTTI_API tutti_status tutti_gather(tutti_comm* comm, const void* in, void* out, size_t count_per_rank,
                                    tutti_type type, int root);

/**
 * Copies block r of the root's `in` to the `out` of rank r. Only the root needs `in`, which holds one block
 * of `count_per_rank` elements for each rank. To work in place, the root passes its own block of `in` as
 * `out`.
 */
TUTTI_API tutti_status tutti_scatter(tutti_comm* comm, const void* in, void* out, size_t count_per_rank,
                                     tutti_type type, int root);

/**
 * Copies block j of the `in` of rank i to block i of the `out` of rank j. Both buffers hold one block of
 * `count_per_pair` elements for each rank. To work in place, pass the same pointer twice.
 */
TUTTI_API tutti_status tutti_all_to_all(tutti_comm* comm, const void* in, void* out, size_t count_per_pair,
                                        tutti_type type);

/** Returns when every rank has called it. */
TUTTI_API tutti_status tutti_barrier(tutti_comm* comm);

/** @} */

/**
 * @defgroup uneven Uneven collectives
 * In these collectives the blocks may differ in size. An array of counts or offsets has one entry per rank,
 * in elements. `NULL` offsets mean that the blocks are packed in rank order. Output blocks must not overlap
 * each other. The rules of the other collectives apply too.
 * @{
 */

/**
 * Acts like tutti_reduce_scatter(), but rank r receives `counts[r]` elements, whose operands start at
 * `offsets[r]` in `in`. The counts are equal on all ranks, and the offsets may differ.
 */
TUTTI_API tutti_status tutti_reduce_scatter_v(tutti_comm* comm, const void* in, const size_t* counts,
                                              const size_t* offsets, void* out, tutti_type type, tutti_op op);

/**
 * Acts like tutti_all_gather(), but rank r contributes `counts[r]` elements, which are written at
 * `offsets[r]` in `out`. The counts are equal on all ranks, and the offsets may differ.
 */
TUTTI_API tutti_status tutti_all_gather_v(tutti_comm* comm, const void* in, void* out, const size_t* counts,
                                          const size_t* offsets, tutti_type type);

/**
 * Acts like tutti_gather(), but each rank contributes its own `count` of elements. Only the root's `counts`
 * and `offsets` are read. The call begins with a small exchange that compares the counts, so every rank waits
 * for all others.
 */
TUTTI_API tutti_status tutti_gather_v(tutti_comm* comm, const void* in, size_t count, void* out,
                                      const size_t* counts, const size_t* offsets, tutti_type type, int root);

/**
 * Acts like tutti_scatter(), but each rank receives its own `count` of elements. Only the root's `counts` and
 * `offsets` are read. The call begins with a small exchange that compares the counts, so every rank waits for
 * all others.
 */
TUTTI_API tutti_status tutti_scatter_v(tutti_comm* comm, const void* in, const size_t* counts,
                                       const size_t* offsets, void* out, size_t count, tutti_type type,
                                       int root);

/**
 * Sends `in_counts[r]` elements to rank r, and receives `out_counts[r]` elements from it. The call begins
 * with a small exchange that compares each pair's counts, so every rank waits for all others.
 *
 * `in` and `out` may overlap in any way. If they do, the input is first copied to the heap, unless each block
 * is replaced exactly where it lies.
 */
TUTTI_API tutti_status tutti_all_to_all_v(tutti_comm* comm, const void* in, const size_t* in_counts,
                                          const size_t* in_offsets, void* out, const size_t* out_counts,
                                          const size_t* out_offsets, tutti_type type);

/**
 * Sends `matrix[i * size + j]` elements from rank i to rank j. The matrix is equal on all ranks, so no counts
 * are exchanged. Both buffers are packed, and may overlap as in tutti_all_to_all_v().
 */
TUTTI_API tutti_status tutti_all_to_all_matrix(tutti_comm* comm, const void* in, void* out,
                                               const size_t* matrix, tutti_type type);

/** @} */

/**
 * @defgroup permuted Permuted arrays
 * These collectives work in place on a dense array whose axes lie in memory in any order, such as a
 * transposed matrix. Strides that leave gaps or overlap are refused, and so are CUDA streams.
 *
 * Each call is equivalent to the plain collective on the elements in row-major order, so a peer may make the
 * plain call or have other strides. The result is bit-identical too, unless you force another order of sums.
 *
 * If all ranks keep their elements in the same order, the call runs directly on their memory. Otherwise each
 * rank with a permuted array works on a copy on the heap. To compare the orders, every rank waits for all
 * others, even the root of a broadcast. A small array is copied without a comparison.
 *
 * Across hosts, it can take a tenth of a second to find that a peer has made the plain call. After any
 * difference, calls with the same count, type, operator and root are therefore copied without a comparison.
 * This lasts until the communicator's number of collectives reaches a multiple of 4,096, and also affects one
 * in 64 of the other permuted calls.
 * @{
 */

/** Acts like tutti_all_reduce() in place, on an array with `axis_count` axes. */
TUTTI_API tutti_status tutti_all_reduce_permuted(tutti_comm* comm, void* data, const tutti_axis* axes,
                                                 int axis_count, tutti_type type, tutti_op op);

/** Acts like tutti_reduce() in place, on an array with `axis_count` axes. */
TUTTI_API tutti_status tutti_reduce_permuted(tutti_comm* comm, void* data, const tutti_axis* axes,
                                             int axis_count, tutti_type type, tutti_op op, int root);

/** Acts like tutti_broadcast() in place, on an array with `axis_count` axes. */
TUTTI_API tutti_status tutti_broadcast_permuted(tutti_comm* comm, void* data, const tutti_axis* axes,
                                                int axis_count, tutti_type type, int root);

/** @} */

/**
 * @defgroup point_to_point Point-to-point messages
 * A send matches a receive by peer and tag. Tags are 0 or more. Messages between two ranks with the same tag
 * match in the order of their calls, whichever threads and streams run them. Any threads may send and receive
 * at the same time, also during collectives.
 *
 * A receive must have the count and the type of its send, or both ranks get #TUTTI_MISMATCH. Empty messages
 * are matched like any others.
 * @{
 */

/**
 * Sends `count` elements to `peer`. It may return before the receive is posted, or it may wait for the
 * receive, so put exchanges in a group. A send to this rank itself never waits: if no receive is posted yet,
 * the data is copied to the heap.
 */
TUTTI_API tutti_status tutti_send(tutti_comm* comm, const void* in, size_t count, tutti_type type, int peer,
                                  int tag);

/**
 * Receives `count` elements from `peer`, which may be #TUTTI_ANY_SOURCE. Unless `sender` is `NULL`, it
 * receives the rank that sent the message.
 */
TUTTI_API tutti_status tutti_recv(tutti_comm* comm, void* out, size_t count, tutti_type type, int peer,
                                  int tag, int* sender);

/** @} */

/**
 * @defgroup groups Groups of calls
 * Inside a group, this thread's blocking collectives, point-to-point calls and one-sided calls are checked
 * and recorded instead of run. The end of the outermost group runs them together, so that none can block
 * another. The calls may belong to different communicators, or to different ranks of one communicator.
 *
 * The collectives of a communicator keep their order, and so do messages with the same peer and tag. Making a
 * communicator is never recorded, and blocks inside a group too. Asynchronous calls are refused inside a
 * group. A forked child starts outside any group that its parent had open.
 * @{
 */

/** Opens a group on this thread. Groups may be nested. */
TUTTI_API tutti_status tutti_group_begin(void);

/**
 * Closes the innermost group. If that is the outermost group, it runs the recorded calls and waits for them.
 * If some calls fail, the others still finish, however long they take, and the first error is returned.
 */
TUTTI_API tutti_status tutti_group_end(void);

/**
 * Closes the outermost group, and puts its calls on `stream` with one request for all of them. `request` may
 * be `NULL`. A nested group and a CUDA stream are refused.
 */
TUTTI_API tutti_status tutti_group_end_async(tutti_stream* stream, tutti_request** request);

/** Closes the innermost group and discards its calls. It does nothing if no group is open. */
TUTTI_API tutti_status tutti_group_cancel(void);

/** @} */

/**
 * @defgroup memory Shareable memory and windows
 * The data of a collective normally passes through a staging buffer. If the buffers of all ranks are from
 * tutti_mem_alloc(), the peers can read the data where it lies. They do so when the cost model expects a
 * gain. That is the case for messages that exceed the shared cache, or that exceed a core's own cache while
 * the ranks measure that their cores share a cache.
 *
 * A collective without a root needs no window for this, from a size of 256 KiB. A collective with a root
 * needs some window to be registered. Only the input must be shareable, except in an all-reduce. The buffers
 * may lie at different offsets on different ranks.
 *
 * The first such call maps the whole allocation into the peers, and gives the buffer huge pages where it can.
 * An all-to-all in place, point-to-point messages and communicators that use a network gain nothing.
 * @{
 */

/**
 * Allocates zeroed, page-aligned, shareable memory, which any communicator can use. An allocation holds one
 * file descriptor. A forked child shares the memory instead of copying it.
 */
TUTTI_API tutti_status tutti_mem_alloc(void** memory, size_t bytes);

/**
 * Frees memory from tutti_mem_alloc(), and withdraws its export. `NULL` is ignored. The pages stay until
 * their windows are gone. If peers have read them in a collective, they also stay for another 50 ms.
 */
TUTTI_API tutti_status tutti_mem_free(void* memory);

/**
 * Lets this user's other processes on this host map the allocation that contains `memory`. No communicator is
 * needed. The key is a secret, and stays the same until the allocation is withdrawn or freed. An export holds
 * a thread and three file descriptors.
 */
TUTTI_API tutti_status tutti_mem_export(void* memory, tutti_mem_key* key);

/**
 * Makes the allocation's key invalid. Processes that have already imported the memory keep it. It does
 * nothing if the allocation is not exported.
 */
TUTTI_API tutti_status tutti_mem_withdraw(void* memory);

/**
 * Maps a whole exported allocation at a new address. `bytes` receives its size, rounded up to whole pages.
 * The call returns #TUTTI_TIMEOUT if the exporting process is suspended for 10 s.
 */
TUTTI_API tutti_status tutti_mem_import(void** memory, size_t* bytes, const tutti_mem_key* key);

/** Unmaps memory from tutti_mem_import(). `NULL` is ignored. */
TUTTI_API tutti_status tutti_mem_close(void* memory);

/**
 * Registers a range of memory as a window. All ranks call it, with the same number of bytes. The range must
 * lie within one allocation from tutti_mem_alloc(). Inside a group, `*window` is set when the group runs.
 */
TUTTI_API tutti_status tutti_window_register(tutti_comm* comm, tutti_window** window, void* memory,
                                             size_t bytes);

/**
 * Ends a window. All ranks call it, and earlier one-sided calls take effect first. Destroying the
 * communicator also ends its windows.
 */
TUTTI_API tutti_status tutti_window_deregister(tutti_comm* comm, tutti_window* window);

/**
 * Gives the address of the window of `peer` in this process, or `NULL` if the two ranks share no memory. The
 * peer's whole allocation is mapped until the window ends.
 */
TUTTI_API tutti_status tutti_window_address(tutti_comm* comm, tutti_window* window, int peer, void** memory);

/**
 * Adds fault detection to a loop of your own that polls until `peer` raises `*counter` to `least`. Call it
 * every few milliseconds, with the time waited so far in `seconds`. It never waits. If the peer is gone or
 * the timeout has passed, it fails the communicator with a message that names the peer and `purpose`.
 */
TUTTI_API tutti_status tutti_inspect_wait(tutti_comm* comm, const uint64_t* counter, uint64_t least, int peer,
                                          double seconds, const char* purpose);

/** @} */

/**
 * @defgroup one_sided One-sided calls
 * A rank can write and read its peers' windows, on any transport, while the peers make no call. `offset`
 * counts elements from the start of the peer's window, and a range that passes the window's end is refused.
 * Any threads may make these calls at the same time, and the calls can be grouped.
 *
 * What a rank does to one peer takes effect in the order of the calls, whichever threads and streams run
 * them. Only signals and other calls order it against the peer's own use of the memory, or against a third
 * rank's.
 *
 * Over a network, a service thread of the target moves the data while the target is not in a one-sided call
 * itself. Even a transfer by RMA needs that thread. With libfabric, the thread may take 50 ms to notice the
 * first request after a pause.
 * @{
 */

/**
 * Writes `count` elements to the peer's window. It returns when the data is in the window, so a later barrier
 * or message can tell the peer that the data is there.
 */
TUTTI_API tutti_status tutti_put(tutti_comm* comm, const void* in, size_t count, tutti_type type, int peer,
                                 tutti_window* window, size_t offset);

/** Reads `count` elements from the peer's window, and returns when they are in `out`. */
TUTTI_API tutti_status tutti_get(tutti_comm* comm, void* out, size_t count, tutti_type type, int peer,
                                 tutti_window* window, size_t offset);

/**
 * Writes `count` elements to the peer's window, and then sends a signal as tutti_signal() does. It returns
 * when `in` may be reused. The data is in the window by the time that the signal arrives.
 */
TUTTI_API tutti_status tutti_put_signal(tutti_comm* comm, const void* in, size_t count, tutti_type type,
                                        int peer, tutti_window* window, size_t offset, int signal);

/**
 * Sends a signal to `peer`, and returns when the signal is on its way. `signal` is 0 or more and below
 * #TUTTI_SIGNALS. Each pair of ranks counts each signal separately in each direction. The counters belong to
 * the communicator, and need no window.
 */
TUTTI_API tutti_status tutti_signal(tutti_comm* comm, int peer, int signal);

/** Waits until `peer` has sent this signal `count` more times than earlier calls have waited for. */
TUTTI_API tutti_status tutti_wait_signal(tutti_comm* comm, int peer, int signal, size_t count);

/** @} */

/**
 * @defgroup plans Plans
 * These functions build, prove and run an algorithm of your own. A buffer consists of one block, or of one
 * block per rank. Each block is cut into the same number of chunks, and the chunks are numbered through the
 * whole buffer.
 *
 * A step makes one chunk on one rank from earlier steps. The functions that add a step write its number to
 * `*step`. A step that is out of range is refused, and changes nothing.
 * @{
 */

/**
 * Makes an empty plan for one collective, number of ranks and root. `collective` is a name such as
 * `all_reduce`, and cannot be the barrier. `chunks` is the number of chunks in a block. Pass 0 as the root of
 * a collective that has none.
 */
TUTTI_API tutti_status tutti_plan_create(tutti_plan** plan, const char* name, const char* collective,
                                         int ranks, int chunks, int root);

/** Adds a step that stands for a chunk of the input of `rank`. */
TUTTI_API tutti_status tutti_plan_input(tutti_plan* plan, int* step, int rank, int chunk);

/** Adds a step that copies the result of step `from` to `rank`. */
TUTTI_API tutti_status tutti_plan_copy(tutti_plan* plan, int* step, int rank, int from);

/**
 * Adds a step that combines the results of `count` earlier steps on `rank`. The operands may lie on any
 * ranks.
 */
TUTTI_API tutti_status tutti_plan_reduce(tutti_plan* plan, int* step, int rank, const int* from, int count);

/** Makes the result of `step` a chunk of the output, on the rank that holds the result. */
TUTTI_API tutti_status tutti_plan_output(tutti_plan* plan, int step, int chunk);

/** Writes the plan to a JSON file. */
TUTTI_API tutti_status tutti_plan_save(const tutti_plan* plan, const char* file);

/** Reads a plan from a file that tutti_plan_save() has written, or from MSCCL's XML. */
TUTTI_API tutti_status tutti_plan_load(tutti_plan** plan, const char* file);

/** Frees a plan. */
TUTTI_API tutti_status tutti_plan_destroy(tutti_plan* plan);

/**
 * Lowers the plan for the host layout of `comm` and runs the checker, on this rank alone. It returns
 * #TUTTI_REFUTED if the checker finds a fault.
 */
TUTTI_API tutti_status tutti_plan_prove(tutti_proved_plan** proved, const tutti_plan* plan, tutti_comm* comm);

/** Frees a proved plan. Communicators that use the plan keep it. */
TUTTI_API tutti_status tutti_proved_plan_destroy(tutti_proved_plan* proved);

/**
 * Makes the communicator use the plan for its collective and root, at all sizes and in preference to
 * `TUTTI_ALGO`. All ranks call it. If their plans differ, none is adopted. `NULL` drops all such plans.
 * Sub-communicators do not inherit them.
 *
 * A built-in plan runs instead for uneven counts that the plan cannot carry, and where `TUTTI_REPRODUCIBLE=1`
 * forbids the plan's order of sums. An all-reduce whose ranks sum in different orders is used only for
 * integers, minima and maxima. Other calls then get a built-in plan, and rank 0 warns once. If a plan is
 * correct only with separate buffers, a call in place first copies the input.
 */
TUTTI_API tutti_status tutti_comm_use_plan(tutti_comm* comm, const tutti_proved_plan* proved);

/** @} */

/**
 * @defgroup streams Streams, requests and events
 * A stream runs its work in order on a thread of its own, so calls make progress while nobody waits for them.
 * On an idle stream, a call whose buffers hold up to 128 KiB runs on the caller's thread until it first has
 * to wait, and may be complete when it returns. A thread that waits for a call runs the call itself if it
 * can, which saves two context switches.
 *
 * The collectives of a communicator run in the order of their calls, whichever streams they are on.
 * @{
 */

/** Makes a stream for host memory. A stream belongs to no communicator. */
TUTTI_API tutti_status tutti_stream_create(tutti_stream** stream);

/**
 * Makes a stream whose calls advance together, as in a group, but complete and time out one by one. Callbacks
 * and events still wait for all earlier work, and hold up later work.
 */
TUTTI_API tutti_status tutti_stream_create_unordered(tutti_stream** stream);

/**
 * Waits for the stream's work, and returns the first error since the last synchronization. An error does not
 * stop later work on the stream.
 */
TUTTI_API tutti_status tutti_stream_synchronize(tutti_stream* stream);

/**
 * Sets `*done` to 1 if all work of the stream is done, and to 0 otherwise. If the work is done, it returns
 * the error that the next tutti_stream_synchronize() will return too.
 */
TUTTI_API tutti_status tutti_stream_test(tutti_stream* stream, int* done);

/** Synchronizes the stream, and then frees it. */
TUTTI_API tutti_status tutti_stream_destroy(tutti_stream* stream);

/**
 * Enqueues a function, which runs on the stream's thread. The function must not wait for later work of its
 * stream. A CUDA stream is refused.
 */
TUTTI_API tutti_status tutti_stream_callback(tutti_stream* stream, void (*function)(void*), void* argument);

/**
 * Makes later work on the stream wait for the point that the event marks at the time of this call. A CUDA
 * stream is refused.
 */
TUTTI_API tutti_status tutti_stream_wait_event(tutti_stream* stream, tutti_event* event);

/** Waits for the call, and returns the call's own status. It does not free the request. */
TUTTI_API tutti_status tutti_request_wait(tutti_request* request);

/**
 * Waits for at most `seconds`. If the call is done by then, it sets `*done` to 1 and returns the call's
 * status. Otherwise it sets `*done` to 0, and the call goes on.
 */
TUTTI_API tutti_status tutti_request_wait_for(tutti_request* request, double seconds, int* done);

/** Acts like tutti_request_wait_for(), but does not wait. */
TUTTI_API tutti_status tutti_request_test(tutti_request* request, int* done);

/** Frees the request. The call goes on if it has not finished. */
TUTTI_API tutti_status tutti_request_destroy(tutti_request* request);

/** Makes an event. An event that was never recorded counts as reached. */
TUTTI_API tutti_status tutti_event_create(tutti_event** event);

/**
 * Makes the event mark the current end of the stream. Whoever waits for the event gets the stream's first
 * error since its last synchronization.
 */
TUTTI_API tutti_status tutti_event_record(tutti_event* event, tutti_stream* stream);

/** Waits for the point that the event marks at the time of this call. */
TUTTI_API tutti_status tutti_event_wait(tutti_event* event);

/**
 * Sets `*done` to 1 if the point that the event marks has been reached, and to 0 otherwise. If it has, the
 * function returns what tutti_event_wait() would.
 */
TUTTI_API tutti_status tutti_event_test(tutti_event* event, int* done);

/** Frees the event. */
TUTTI_API tutti_status tutti_event_destroy(tutti_event* event);

/** @} */

/**
 * @defgroup asynchronous Asynchronous calls
 * Each of these functions checks its arguments, puts the call on `stream` and returns. Unless `request` is
 * `NULL`, it receives a request, which you must free with tutti_request_destroy(). Buffers must stay valid
 * until the call completes. Arrays of counts, offsets and axes are copied. Inside a group these functions are
 * refused.
 * @{
 */

/** Enqueues tutti_all_reduce(). */
TUTTI_API tutti_status tutti_all_reduce_async(tutti_comm* comm, const void* in, void* out, size_t count,
                                              tutti_type type, tutti_op op, tutti_stream* stream,
                                              tutti_request** request);

/** Enqueues tutti_reduce(). */
TUTTI_API tutti_status tutti_reduce_async(tutti_comm* comm, const void* in, void* out, size_t count,
                                          tutti_type type, tutti_op op, int root, tutti_stream* stream,
                                          tutti_request** request);

/** Enqueues tutti_broadcast(). */
TUTTI_API tutti_status tutti_broadcast_async(tutti_comm* comm, const void* in, void* out, size_t count,
                                             tutti_type type, int root, tutti_stream* stream,
                                             tutti_request** request);

/** Enqueues tutti_reduce_scatter(). */
TUTTI_API tutti_status tutti_reduce_scatter_async(tutti_comm* comm, const void* in, void* out,
                                                  size_t count_per_rank, tutti_type type, tutti_op op,
                                                  tutti_stream* stream, tutti_request** request);

/** Enqueues tutti_all_gather(). */
TUTTI_API tutti_status tutti_all_gather_async(tutti_comm* comm, const void* in, void* out,
                                              size_t count_per_rank, tutti_type type, tutti_stream* stream,
                                              tutti_request** request);

/** Enqueues tutti_gather(). */
TUTTI_API tutti_status tutti_gather_async(tutti_comm* comm, const void* in, void* out, size_t count_per_rank,
                                          tutti_type type, int root, tutti_stream* stream,
                                          tutti_request** request);

/** Enqueues tutti_scatter(). */
TUTTI_API tutti_status tutti_scatter_async(tutti_comm* comm, const void* in, void* out, size_t count_per_rank,
                                           tutti_type type, int root, tutti_stream* stream,
                                           tutti_request** request);

/** Enqueues tutti_all_to_all(). */
TUTTI_API tutti_status tutti_all_to_all_async(tutti_comm* comm, const void* in, void* out,
                                              size_t count_per_pair, tutti_type type, tutti_stream* stream,
                                              tutti_request** request);

/** Enqueues tutti_barrier(). */
TUTTI_API tutti_status tutti_barrier_async(tutti_comm* comm, tutti_stream* stream, tutti_request** request);

/** Enqueues tutti_reduce_scatter_v(). */
TUTTI_API tutti_status tutti_reduce_scatter_v_async(tutti_comm* comm, const void* in, const size_t* counts,
                                                    const size_t* offsets, void* out, tutti_type type,
                                                    tutti_op op, tutti_stream* stream,
                                                    tutti_request** request);

/** Enqueues tutti_all_gather_v(). */
TUTTI_API tutti_status tutti_all_gather_v_async(tutti_comm* comm, const void* in, void* out,
                                                const size_t* counts, const size_t* offsets, tutti_type type,
                                                tutti_stream* stream, tutti_request** request);

/** Enqueues tutti_gather_v(). */
TUTTI_API tutti_status tutti_gather_v_async(tutti_comm* comm, const void* in, size_t count, void* out,
                                            const size_t* counts, const size_t* offsets, tutti_type type,
                                            int root, tutti_stream* stream, tutti_request** request);

/** Enqueues tutti_scatter_v(). */
TUTTI_API tutti_status tutti_scatter_v_async(tutti_comm* comm, const void* in, const size_t* counts,
                                             const size_t* offsets, void* out, size_t count, tutti_type type,
                                             int root, tutti_stream* stream, tutti_request** request);

/** Enqueues tutti_all_to_all_v(). */
TUTTI_API tutti_status tutti_all_to_all_v_async(tutti_comm* comm, const void* in, const size_t* in_counts,
                                                const size_t* in_offsets, void* out, const size_t* out_counts,
                                                const size_t* out_offsets, tutti_type type,
                                                tutti_stream* stream, tutti_request** request);

/** Enqueues tutti_all_to_all_matrix(). */
TUTTI_API tutti_status tutti_all_to_all_matrix_async(tutti_comm* comm, const void* in, void* out,
                                                     const size_t* matrix, tutti_type type,
                                                     tutti_stream* stream, tutti_request** request);

/** Enqueues tutti_all_reduce_permuted(). */
TUTTI_API tutti_status tutti_all_reduce_permuted_async(tutti_comm* comm, void* data, const tutti_axis* axes,
                                                       int axis_count, tutti_type type, tutti_op op,
                                                       tutti_stream* stream, tutti_request** request);

/** Enqueues tutti_reduce_permuted(). */
TUTTI_API tutti_status tutti_reduce_permuted_async(tutti_comm* comm, void* data, const tutti_axis* axes,
                                                   int axis_count, tutti_type type, tutti_op op, int root,
                                                   tutti_stream* stream, tutti_request** request);

/** Enqueues tutti_broadcast_permuted(). */
TUTTI_API tutti_status tutti_broadcast_permuted_async(tutti_comm* comm, void* data, const tutti_axis* axes,
                                                      int axis_count, tutti_type type, int root,
                                                      tutti_stream* stream, tutti_request** request);

/** Enqueues tutti_send(). The timeout counts as for tutti_recv_async(). */
TUTTI_API tutti_status tutti_send_async(tutti_comm* comm, const void* in, size_t count, tutti_type type,
                                        int peer, int tag, tutti_stream* stream, tutti_request** request);

/**
 * Enqueues tutti_recv(). `sender` must stay valid until the call completes.
 *
 * The call may stay on the stream for any length of time. Its timeout counts only while a thread waits for it
 * without a break, through its request, its stream or an event. On a CUDA stream the timeout always counts.
 * If the peer leaves in good order while nobody waits, the call fails but the communicator does not.
 */
TUTTI_API tutti_status tutti_recv_async(tutti_comm* comm, void* out, size_t count, tutti_type type, int peer,
                                        int tag, int* sender, tutti_stream* stream, tutti_request** request);

/** Enqueues tutti_put(). */
TUTTI_API tutti_status tutti_put_async(tutti_comm* comm, const void* in, size_t count, tutti_type type,
                                       int peer, tutti_window* window, size_t offset, tutti_stream* stream,
                                       tutti_request** request);

/** Enqueues tutti_get(). */
TUTTI_API tutti_status tutti_get_async(tutti_comm* comm, void* out, size_t count, tutti_type type, int peer,
                                       tutti_window* window, size_t offset, tutti_stream* stream,
                                       tutti_request** request);

/** Enqueues tutti_put_signal(). */
TUTTI_API tutti_status tutti_put_signal_async(tutti_comm* comm, const void* in, size_t count, tutti_type type,
                                              int peer, tutti_window* window, size_t offset, int signal,
                                              tutti_stream* stream, tutti_request** request);

/** Enqueues tutti_signal(). */
TUTTI_API tutti_status tutti_signal_async(tutti_comm* comm, int peer, int signal, tutti_stream* stream,
                                          tutti_request** request);

/** Enqueues tutti_wait_signal(). The timeout and a peer that leaves are treated as in tutti_recv_async(). */
TUTTI_API tutti_status tutti_wait_signal_async(tutti_comm* comm, int peer, int signal, size_t count,
                                               tutti_stream* stream, tutti_request** request);

/** @} */

#ifdef __cplusplus
}
#endif

#endif
