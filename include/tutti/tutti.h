/* Tutti: collective communication. This is the C99 interface; docs/api.md is its manual. */
#ifndef TUTTI_TUTTI_H
#define TUTTI_TUTTI_H

#include <stddef.h>
#include <stdint.h>

#define TUTTI_VERSION_MAJOR 0
#define TUTTI_VERSION_MINOR 1
#define TUTTI_VERSION_PATCH 0

#define TUTTI_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* Each enumeration ends in a large value so that it stays an int as later releases extend it. */

typedef enum tutti_status {
  TUTTI_OK = 0,
  /* The call was refused and had no effect. */
  TUTTI_INVALID_ARGUMENT = 1,
  TUTTI_UNSUPPORTED = 2,
  /* The communicator has failed: every later call on it returns the same error. Only a receive that nobody
   * waits for fails alone, if its peer leaves in good order. */
  TUTTI_MISMATCH = 3,
  TUTTI_PEER_LOST = 4,
  TUTTI_TIMEOUT = 5,
  TUTTI_ABORTED = 6,
  /* The operating system refused memory, a descriptor or a thread. */
  TUTTI_SYSTEM_ERROR = 7,
  /* A fault in Tutti itself. */
  TUTTI_INTERNAL_ERROR = 8,
  /* The thread's interrupt check ended a wait for a stream, whose work goes on. */
  TUTTI_INTERRUPTED = 9,
  /* The checker has found a fault in a plan. */
  TUTTI_REFUTED = 10,
  TUTTI_STATUS_MAX_ENUM = 0x7fffffff
} tutti_status;

/* Tells apart those refusals that a layer on top of this interface may answer by itself. */
typedef enum tutti_cause {
  TUTTI_CAUSE_OTHER = 0,
  /* A collective's input and output overlap, and not in the way that means "in place". */
  TUTTI_CAUSE_OVERLAP = 1,
  /* Memory that was to be registered is not from tutti_mem_alloc. */
  TUTTI_CAUSE_FOREIGN_MEMORY = 2,
  TUTTI_CAUSE_UNKNOWN_GROUP = 3,
  /* This rank is not in the list of a group's members. */
  TUTTI_CAUSE_NOT_A_MEMBER = 4,
  TUTTI_CAUSE_MAX_ENUM = 0x7fffffff
} tutti_cause;

/* tutti_type_named makes further values. */
typedef enum tutti_type {
  TUTTI_I8 = 0,
  TUTTI_U8 = 1,
  TUTTI_I16 = 2,
  TUTTI_U16 = 3,
  TUTTI_I32 = 4,
  TUTTI_U32 = 5,
  TUTTI_I64 = 6,
  TUTTI_U64 = 7,
  TUTTI_F16 = 8,
  TUTTI_BF16 = 9,
  TUTTI_F32 = 10,
  TUTTI_F64 = 11,
  TUTTI_F8_E4M3 = 12,
  TUTTI_F8_E5M2 = 13,
  TUTTI_TYPE_MAX_ENUM = 0x7fffffff
} tutti_type;

/* tutti_op_create_premul_sum makes further values. */
typedef enum tutti_op {
  TUTTI_SUM = 0,
  TUTTI_PROD = 1,
  TUTTI_MIN = 2,
  TUTTI_MAX = 3,
  TUTTI_AVG = 4,
  TUTTI_AND = 5,
  TUTTI_OR = 6,
  TUTTI_XOR = 7,
  /* NCCL's average, in which a sum of integers wraps before it is divided. */
  TUTTI_WRAPPING_AVG = 16,
  TUTTI_OP_MAX_ENUM = 0x7fffffff
} tutti_op;

#define TUTTI_MAX_RANKS 16384
/* Of those, how many may share a host. */
#define TUTTI_MAX_LOCAL_RANKS 256
#define TUTTI_ANY_SOURCE (-1)
#define TUTTI_NO_COLOR (-1)
#define TUTTI_NO_RANK (-1)
/* How many different signals one rank can send to another. */
#define TUTTI_SIGNALS 16
/* In bytes, without the final zero. */
#define TUTTI_MAX_GROUP_NAME 127

typedef struct tutti_comm tutti_comm;
typedef struct tutti_group_table tutti_group_table;
typedef struct tutti_window tutti_window;
typedef struct tutti_stream tutti_stream;
typedef struct tutti_request tutti_request;
typedef struct tutti_event tutti_event;
typedef struct tutti_plan tutti_plan;
typedef struct tutti_proved_plan tutti_proved_plan;

/* Plain bytes that hold a secret: copy them to every rank, and to nobody else. */
typedef struct tutti_id {
  unsigned char bytes[128];
} tutti_id;

/* Plain bytes that hold the secret of one exported block of memory. */
typedef struct tutti_mem_key {
  unsigned char bytes[16];
} tutti_mem_key;

/* Start from TUTTI_OPTIONS_INIT. A field left at zero takes its value from the environment. */
typedef struct tutti_options {
  size_t size;            /* sizeof(tutti_options) */
  double timeout_seconds; /* TUTTI_TIMEOUT */
  size_t staging_bytes;   /* TUTTI_BUFFSIZE */
  const char* algorithm;  /* TUTTI_ALGO */
  const char* transport;  /* TUTTI_TRANSPORT */
  const char* host;       /* TUTTI_HOST */
  const char* pod;        /* TUTTI_POD */
  /* Texts like "TUTTI_WAIT=awake" or "HCCL_ALGO=...", then NULL. They come before the environment. */
  const char* const* variables;
  const char* nickname; /* TUTTI_NICKNAME */
} tutti_options;

#define TUTTI_OPTIONS_INIT \
  { sizeof(tutti_options), 0, 0, NULL, NULL, NULL, NULL, NULL, NULL }

/* Set `size` first. What the launcher does not say is TUTTI_NO_RANK. */
typedef struct tutti_job {
  size_t size; /* sizeof(tutti_job) */
  int rank;
  int ranks;
  int local_rank;
  int local_ranks;
  uint64_t identity;          /* equal on its ranks of one host, and different for other jobs there */
  int hosts[TUTTI_MAX_RANKS]; /* the lowest rank on each rank's host */
} tutti_job;

/* A key-value store that all ranks can reach. Both functions return 0 unless they fail. */
typedef struct tutti_store {
  size_t size; /* sizeof(tutti_store) */
  void* context;
  int (*set)(void* context, const char* key, const void* value, size_t bytes);
  /* Fills `value` and sets `*found` to 1 if the key exists, and fails if its value has another length.
   * It may wait for the key, or else is asked again. */
  int (*get)(void* context, const char* key, void* value, size_t bytes, int* found);
} tutti_store;

#define TUTTI_STORE_INIT \
  { sizeof(tutti_store), NULL, NULL, NULL }

/* Library */

TUTTI_API const char* tutti_version(void);
TUTTI_API const char* tutti_status_name(tutti_status status);
/* Describes this thread's latest failed call. The text lasts until this thread's next failure. */
TUTTI_API const char* tutti_last_error(void);
TUTTI_API tutti_cause tutti_last_cause(void);
/* Bytes per element, or 0 for an unknown type. */
TUTTI_API size_t tutti_type_size(tutti_type type);
/* A type that is stored and reduced like `base`, but that a peer's call matches only with the same name. */
TUTTI_API tutti_status tutti_type_named(tutti_type* type, const char* name, tutti_type base);
/* Writes a line to standard error if TUTTI_LOG allows warnings. For layers on top of this interface. */
TUTTI_API tutti_status tutti_warn(const char* text);
/* Combines `in` into `out` on this rank alone, with the arithmetic of a collective. */
TUTTI_API tutti_status tutti_reduce_local(const void* in, void* out, size_t count, tutti_type type,
                                          tutti_op op);
/* While this thread waits in a call, `check` runs about 20 times a second, and ends the wait by returning
 * other than 0. A blocking call then aborts its communicator. NULL removes the check. */
TUTTI_API tutti_status tutti_set_interrupt_check(int (*check)(void*), void* argument);
/* While this thread waits in a call, `hook` runs every few microseconds, so that another library can advance
 * its messages. It must not call Tutti. NULL removes the hook. */
TUTTI_API tutti_status tutti_set_progress_hook(void (*hook)(void*), void* argument);

/* Communicators */

TUTTI_API tutti_status tutti_id_create(tutti_id* id);
/* The same id in all of this user's processes that give this name and TUTTI_TOKEN. It serves one host. */
TUTTI_API tutti_status tutti_id_from_name(tutti_id* id, const char* name);
/* The same id in all processes that give this "HOST:PORT" and TUTTI_TOKEN. Rank 0 awaits other hosts there.
 */
TUTTI_API tutti_status tutti_id_from_address(tutti_id* id, const char* address);
/* Refuses the settings that making a communicator would refuse, and involves no peer. `options` may be NULL.
 */
TUTTI_API tutti_status tutti_options_check(const tutti_options* options);
/* Returns once all `size` ranks have joined. `options` may be NULL. */
TUTTI_API tutti_status tutti_comm_create(tutti_comm** comm, const tutti_id* id, int rank, int size,
                                         const tutti_options* options);
/* Takes rank and size from the launcher. With no launcher the communicator has one rank. */
TUTTI_API tutti_status tutti_comm_from_env(tutti_comm** comm, const tutti_options* options);
/* What tutti_comm_from_env would join. It waits for no peer. */
TUTTI_API tutti_status tutti_job_from_env(tutti_job* job);
/* Joins the ranks of one of HCCL's rank tables, as RANK_TABLE_FILE and RANK_ID would. */
TUTTI_API tutti_status tutti_comm_from_rank_table(tutti_comm** comm, const char* file, int rank,
                                                  const tutti_options* options);
TUTTI_API tutti_status tutti_job_from_rank_table(tutti_job* job, const char* file, int rank);
/* Rank 0 puts an id in the store, and the others read it. Use each key for one communicator only. */
TUTTI_API tutti_status tutti_comm_from_store(tutti_comm** comm, const tutti_store* store, const char* key,
                                             int rank, int size, const tutti_options* options);
/* Fills comms[0..size) with all ranks of a new communicator, for threads or groups to drive. */
TUTTI_API tutti_status tutti_comm_create_all(tutti_comm** comms, int size, const tutti_options* options);
/* Frees the handle and its named groups, even if it returns an error that no call has returned yet. It waits
 * until what was sent has reached the peers' hosts, but never for a peer's call. Enqueued calls still run. A
 * borrowed handle is refused. */
TUTTI_API tutti_status tutti_comm_destroy(tutti_comm* comm);
/* Makes this rank's current and later calls fail, in the named groups too. Any thread may call it. */
TUTTI_API tutti_status tutti_comm_abort(tutti_comm* comm);
/* Looks for dead peers and mismatches. Returns the error that the communicator has failed with, if any. */
TUTTI_API tutti_status tutti_comm_status(tutti_comm* comm);
/* Writes which ranks hold up this rank's current collective, or an empty text. Nothing fails by it. */
TUTTI_API tutti_status tutti_comm_blame(tutti_comm* comm, char* text, size_t capacity);
/* Replaces the timeout, also for calls under way, but never shortens that of a message. Any thread may call
 * it. */
TUTTI_API tutti_status tutti_comm_set_timeout(tutti_comm* comm, double seconds);
/* Fills hosts[0..size) with the lowest rank on each rank's host. */
TUTTI_API tutti_status tutti_comm_hosts(tutti_comm* comm, int* hosts);
/* Sets `*shares` to 1 if the ranks of each host map each other's memory, and to 0 if they use the network. */
TUTTI_API tutti_status tutti_comm_shares_memory(tutti_comm* comm, int* shares);
/* These four return -1 for NULL. The local forms count the ranks on this rank's host. */
TUTTI_API int tutti_comm_rank(tutti_comm* comm);
TUTTI_API int tutti_comm_size(tutti_comm* comm);
TUTTI_API int tutti_comm_local_rank(tutti_comm* comm);
TUTTI_API int tutti_comm_local_size(tutti_comm* comm);

/* A sum in which this rank's input is first multiplied by `*scalar`, one element of `type`. */
TUTTI_API tutti_status tutti_op_create_premul_sum(tutti_comm* comm, tutti_op* op, const void* scalar,
                                                  tutti_type type);
/* The same, but each call reads `*scalar` only when it begins to run. */
TUTTI_API tutti_status tutti_op_create_premul_sum_deferred(tutti_comm* comm, tutti_op* op, const void* scalar,
                                                           tutti_type type);
/* The scalar keeps the precision in which `type` is summed. One that does not fit there is refused. */
TUTTI_API tutti_status tutti_op_create_premul_sum_double(tutti_comm* comm, tutti_op* op, double scalar,
                                                         tutti_type type);
TUTTI_API tutti_status tutti_op_destroy(tutti_comm* comm, tutti_op op);

/* Sub-communicators. They take their parent's settings, amended by `options`, and may outlive it. */

/* Collective. Ranks of one color form a communicator, ordered by key and then by rank.
 * TUTTI_NO_COLOR gives NULL. */
TUTTI_API tutti_status tutti_comm_split(tutti_comm* parent, tutti_comm** comm, int color, int key,
                                        const tutti_options* options);
/* Only the listed ranks call it, with equal lists and tags. ranks[i] becomes rank i. Tags tell apart calls
 * with one list that run at the same time. */
TUTTI_API tutti_status tutti_comm_subset(tutti_comm* parent, tutti_comm** comm, const int* ranks, int count,
                                         int tag, const tutti_options* options);
/* The number in `to` of a rank of `from`, or TUTTI_NO_RANK. Both descend from one communicator, or are it. */
TUTTI_API tutti_status tutti_comm_translate_rank(tutti_comm* from, int rank, tutti_comm* to, int* translated);

/* A subset that `world` keeps under a name, until the group or the world is destroyed. `group`, unless NULL,
 * borrows its handle. */
TUTTI_API tutti_status tutti_named_group_create(tutti_comm* world, tutti_comm** group, const char* name,
                                                const int* ranks, int count, const tutti_options* options);
/* Lends the group's handle. The name NULL stands for the world itself. */
TUTTI_API tutti_status tutti_named_group_find(tutti_comm* world, tutti_comm** group, const char* name);
TUTTI_API tutti_status tutti_named_group_destroy(tutti_comm* world, const char* name);

/* Named groups of a job that need not have been joined. None of these calls waits for a peer. */
TUTTI_API tutti_status tutti_group_table_create(tutti_group_table** table, const tutti_job* job);
/* It does not free the attachments. */
TUTTI_API tutti_status tutti_group_table_destroy(tutti_group_table* table);
/* Only the members call it. `ranks[i]` becomes rank i. */
TUTTI_API tutti_status tutti_group_table_declare(tutti_group_table* table, const char* name, const int* ranks,
                                                 int count);
TUTTI_API tutti_status tutti_group_table_remove(tutti_group_table* table, const char* name);
/* Describes a group as a job of its own; the name NULL stands for the whole job. A group's identity is equal
 * on all its members, and changes when it is declared again. `members`, unless NULL, has room for the job's
 * ranks and gets the group's. `hosts`, unless NULL, is from tutti_comm_hosts and replaces what the launcher
 * said. */
TUTTI_API tutti_status tutti_group_table_describe(tutti_group_table* table, const char* name,
                                                  const int* hosts, tutti_job* group, int* members);
/* Each group keeps one pointer of the caller's, at first NULL: its communicator, once the members have
 * joined. */
TUTTI_API tutti_status tutti_group_table_attach(tutti_group_table* table, const char* name, void* attachment);
TUTTI_API tutti_status tutti_group_table_attachment(tutti_group_table* table, const char* name,
                                                    void** attachment);
/* Counts the groups, and gives the attachments of the first `capacity`, in the order of their names. */
TUTTI_API tutti_status tutti_group_table_list(tutti_group_table* table, void** attachments, int capacity,
                                              int* count);

/* Recovery. The new communicators take their parent's settings, amended by `options`, and may outlive it. */

/* Fills `ranks`, which has room for the communicator's size, with the ranks that are known to have died, left
 * or caused a timeout, in ascending order. It may hold this rank. */
TUTTI_API tutti_status tutti_comm_failed_ranks(tutti_comm* comm, int* ranks, int* count);
/* Only the ranks that are not excluded call it, with equal lists, and they keep their order. The parent may
 * have failed. If the call fails, it can be repeated with a new list. */
TUTTI_API tutti_status tutti_comm_shrink(tutti_comm* parent, tutti_comm** comm, const int* excluded,
                                         int count, const tutti_options* options);
/* Collective. The ranks keep their numbers, and newcomers take those up to `size` with tutti_comm_create. One
 * rank gives their id, and the others may give NULL. */
TUTTI_API tutti_status tutti_comm_grow(tutti_comm* parent, tutti_comm** comm, const tutti_id* id, int size,
                                       const tutti_options* options);

/* Blocking collectives. Counts and offsets are in elements. */

TUTTI_API tutti_status tutti_all_reduce(tutti_comm* comm, const void* in, void* out, size_t count,
                                        tutti_type type, tutti_op op);
TUTTI_API tutti_status tutti_reduce(tutti_comm* comm, const void* in, void* out, size_t count,
                                    tutti_type type, tutti_op op, int root);
TUTTI_API tutti_status tutti_broadcast(tutti_comm* comm, const void* in, void* out, size_t count,
                                       tutti_type type, int root);
TUTTI_API tutti_status tutti_reduce_scatter(tutti_comm* comm, const void* in, void* out,
                                            size_t count_per_rank, tutti_type type, tutti_op op);
TUTTI_API tutti_status tutti_all_gather(tutti_comm* comm, const void* in, void* out, size_t count_per_rank,
                                        tutti_type type);
TUTTI_API tutti_status tutti_gather(tutti_comm* comm, const void* in, void* out, size_t count_per_rank,
                                    tutti_type type, int root);
TUTTI_API tutti_status tutti_scatter(tutti_comm* comm, const void* in, void* out, size_t count_per_rank,
                                     tutti_type type, int root);
TUTTI_API tutti_status tutti_all_to_all(tutti_comm* comm, const void* in, void* out, size_t count_per_pair,
                                        tutti_type type);
TUTTI_API tutti_status tutti_barrier(tutti_comm* comm);

/* Uneven forms. Arrays have one entry per rank; NULL offsets mean packed in rank order. */

/* `counts` is the same on every rank. */
TUTTI_API tutti_status tutti_reduce_scatter_v(tutti_comm* comm, const void* in, const size_t* counts,
                                              const size_t* offsets, void* out, tutti_type type, tutti_op op);
TUTTI_API tutti_status tutti_all_gather_v(tutti_comm* comm, const void* in, void* out, const size_t* counts,
                                          const size_t* offsets, tutti_type type);
/* Only the root's `counts` and `offsets` are read. */
TUTTI_API tutti_status tutti_gather_v(tutti_comm* comm, const void* in, size_t count, void* out,
                                      const size_t* counts, const size_t* offsets, tutti_type type, int root);
TUTTI_API tutti_status tutti_scatter_v(tutti_comm* comm, const void* in, const size_t* counts,
                                       const size_t* offsets, void* out, size_t count, tutti_type type,
                                       int root);
TUTTI_API tutti_status tutti_all_to_all_v(tutti_comm* comm, const void* in, const size_t* in_counts,
                                          const size_t* in_offsets, void* out, const size_t* out_counts,
                                          const size_t* out_offsets, tutti_type type);
/* matrix[i * size + j] elements go from rank i to rank j. Both buffers are packed. */
TUTTI_API tutti_status tutti_all_to_all_matrix(tutti_comm* comm, const void* in, void* out,
                                               const size_t* matrix, tutti_type type);

/* Messages. A receive has the count and the type of its send. Tags are not negative.
 * `sender`, unless NULL, gets the rank that sent the message. */

TUTTI_API tutti_status tutti_send(tutti_comm* comm, const void* in, size_t count, tutti_type type, int peer,
                                  int tag);
TUTTI_API tutti_status tutti_recv(tutti_comm* comm, void* out, size_t count, tutti_type type, int peer,
                                  int tag, int* sender);

/* Groups. Between begin and end, this thread's blocking collectives, messages and one-sided calls, on any
 * communicators, are only recorded. The outermost end runs them so that none can block another. */

TUTTI_API tutti_status tutti_group_begin(void);
TUTTI_API tutti_status tutti_group_end(void);
TUTTI_API tutti_status tutti_group_end_async(tutti_stream* stream, tutti_request** request);
/* Closes this thread's innermost group and forgets its calls. */
TUTTI_API tutti_status tutti_group_cancel(void);

/* Shareable memory and windows */

/* Zeroed, page-aligned memory that can be registered with any communicator. */
TUTTI_API tutti_status tutti_mem_alloc(void** memory, size_t bytes);
TUTTI_API tutti_status tutti_mem_free(void* memory);
/* Lets this user's processes on this host map the block that holds `memory`, if they have the key. The key
 * stays the same until the block is withdrawn or freed. */
TUTTI_API tutti_status tutti_mem_export(void* memory, tutti_mem_key* key);
/* Those who have imported the block keep it. It does nothing if the block is not exported. */
TUTTI_API tutti_status tutti_mem_withdraw(void* memory);
/* Maps the whole block at a new address, until tutti_mem_close. `bytes` gets its length in whole pages. */
TUTTI_API tutti_status tutti_mem_import(void** memory, size_t* bytes, const tutti_mem_key* key);
TUTTI_API tutti_status tutti_mem_close(void* memory);
/* Collective. The range lies in one tutti_mem_alloc block; `bytes` is the same on every rank. */
TUTTI_API tutti_status tutti_window_register(tutti_comm* comm, tutti_window** window, void* memory,
                                             size_t bytes);
/* Collective. Destroying the communicator also frees its windows. */
TUTTI_API tutti_status tutti_window_deregister(tutti_comm* comm, tutti_window* window);
/* Where the window of `peer` lies in this process, or NULL if the two share no memory. All of the peer's
 * block is mapped, until the window ends. */
TUTTI_API tutti_status tutti_window_address(tutti_comm* comm, tutti_window* window, int peer, void** memory);
/* For a loop that has polled for `seconds` until `peer` raises `*counter` to `least`. It never waits, but
 * fails the communicator if the peer is gone or the timeout has passed. The message calls the wait `purpose`.
 */
TUTTI_API tutti_status tutti_inspect_wait(tutti_comm* comm, const uint64_t* counter, uint64_t least, int peer,
                                          double seconds, const char* purpose);

/* One-sided calls, which the peer takes no part in. `offset` counts elements from the start of its window.
 * What a rank does to one peer takes effect in the order of the calls. */

/* Returns once the data lies in the peer's window. */
TUTTI_API tutti_status tutti_put(tutti_comm* comm, const void* in, size_t count, tutti_type type, int peer,
                                 tutti_window* window, size_t offset);
TUTTI_API tutti_status tutti_get(tutti_comm* comm, void* out, size_t count, tutti_type type, int peer,
                                 tutti_window* window, size_t offset);
/* Returns once `in` may be reused. The data lies in the window by the time that the signal arrives. */
TUTTI_API tutti_status tutti_put_signal(tutti_comm* comm, const void* in, size_t count, tutti_type type,
                                        int peer, tutti_window* window, size_t offset, int signal);
TUTTI_API tutti_status tutti_signal(tutti_comm* comm, int peer, int signal);
/* Waits for `count` more of this signal from `peer` than earlier calls have waited for. */
TUTTI_API tutti_status tutti_wait_signal(tutti_comm* comm, int peer, int signal, size_t count);

/* Algorithms of your own. Each block of a buffer is cut into `chunks`, which are numbered through the buffer.
 * A step makes one chunk on one rank from earlier steps, and `step` gets its number. */

TUTTI_API tutti_status tutti_plan_create(tutti_plan** plan, const char* name, const char* collective,
                                         int ranks, int chunks, int root);
TUTTI_API tutti_status tutti_plan_input(tutti_plan* plan, int* step, int rank, int chunk);
TUTTI_API tutti_status tutti_plan_copy(tutti_plan* plan, int* step, int rank, int from);
TUTTI_API tutti_status tutti_plan_reduce(tutti_plan* plan, int* step, int rank, const int* from, int count);
/* Makes what a step has made an output chunk of its rank. */
TUTTI_API tutti_status tutti_plan_output(tutti_plan* plan, int step, int chunk);
TUTTI_API tutti_status tutti_plan_save(const tutti_plan* plan, const char* file);
/* Takes what tutti_plan_save writes, or MSCCL's XML. */
TUTTI_API tutti_status tutti_plan_load(tutti_plan** plan, const char* file);
TUTTI_API tutti_status tutti_plan_destroy(tutti_plan* plan);
/* Proves it for the hosts of `comm`, on this rank alone. */
TUTTI_API tutti_status tutti_plan_prove(tutti_proved_plan** proved, const tutti_plan* plan, tutti_comm* comm);
TUTTI_API tutti_status tutti_proved_plan_destroy(tutti_proved_plan* proved);
/* Collective. From now on the plan serves its collective and root. NULL drops all such plans. */
TUTTI_API tutti_status tutti_comm_use_plan(tutti_comm* comm, const tutti_proved_plan* proved);

/* Streams run their work in order, with nobody waiting. Every `request` argument may be NULL. */

TUTTI_API tutti_status tutti_stream_create(tutti_stream** stream);
/* Its calls advance together, as in a group, but each completes by itself. */
TUTTI_API tutti_status tutti_stream_create_unordered(tutti_stream** stream);
/* Waits for the enqueued work, and returns its first error since the last synchronize. */
TUTTI_API tutti_status tutti_stream_synchronize(tutti_stream* stream);
/* Says whether all enqueued work is done, and then returns the error that synchronize will also return. */
TUTTI_API tutti_status tutti_stream_test(tutti_stream* stream, int* done);
/* Synchronizes, then frees the stream. */
TUTTI_API tutti_status tutti_stream_destroy(tutti_stream* stream);
TUTTI_API tutti_status tutti_stream_callback(tutti_stream* stream, void (*function)(void*), void* argument);
/* Later work on `stream` waits for the event's latest record. */
TUTTI_API tutti_status tutti_stream_wait_event(tutti_stream* stream, tutti_event* event);

/* Once the call is done, these return its own status. None frees the request. */
TUTTI_API tutti_status tutti_request_wait(tutti_request* request);
TUTTI_API tutti_status tutti_request_wait_for(tutti_request* request, double seconds, int* done);
TUTTI_API tutti_status tutti_request_test(tutti_request* request, int* done);
/* The call goes on if it has not finished. */
TUTTI_API tutti_status tutti_request_destroy(tutti_request* request);

/* An event marks a point in a stream, and carries the stream's first error since its last synchronize.
 * One that was never recorded counts as reached. */
TUTTI_API tutti_status tutti_event_create(tutti_event** event);
TUTTI_API tutti_status tutti_event_record(tutti_event* event, tutti_stream* stream);
TUTTI_API tutti_status tutti_event_wait(tutti_event* event);
TUTTI_API tutti_status tutti_event_test(tutti_event* event, int* done);
TUTTI_API tutti_status tutti_event_destroy(tutti_event* event);

/* Asynchronous forms. Count arrays are copied; buffers and `sender` must last until completion. */

TUTTI_API tutti_status tutti_all_reduce_async(tutti_comm* comm, const void* in, void* out, size_t count,
                                              tutti_type type, tutti_op op, tutti_stream* stream,
                                              tutti_request** request);
TUTTI_API tutti_status tutti_reduce_async(tutti_comm* comm, const void* in, void* out, size_t count,
                                          tutti_type type, tutti_op op, int root, tutti_stream* stream,
                                          tutti_request** request);
TUTTI_API tutti_status tutti_broadcast_async(tutti_comm* comm, const void* in, void* out, size_t count,
                                             tutti_type type, int root, tutti_stream* stream,
                                             tutti_request** request);
TUTTI_API tutti_status tutti_reduce_scatter_async(tutti_comm* comm, const void* in, void* out,
                                                  size_t count_per_rank, tutti_type type, tutti_op op,
                                                  tutti_stream* stream, tutti_request** request);
TUTTI_API tutti_status tutti_all_gather_async(tutti_comm* comm, const void* in, void* out,
                                              size_t count_per_rank, tutti_type type, tutti_stream* stream,
                                              tutti_request** request);
TUTTI_API tutti_status tutti_gather_async(tutti_comm* comm, const void* in, void* out, size_t count_per_rank,
                                          tutti_type type, int root, tutti_stream* stream,
                                          tutti_request** request);
TUTTI_API tutti_status tutti_scatter_async(tutti_comm* comm, const void* in, void* out, size_t count_per_rank,
                                           tutti_type type, int root, tutti_stream* stream,
                                           tutti_request** request);
TUTTI_API tutti_status tutti_all_to_all_async(tutti_comm* comm, const void* in, void* out,
                                              size_t count_per_pair, tutti_type type, tutti_stream* stream,
                                              tutti_request** request);
TUTTI_API tutti_status tutti_barrier_async(tutti_comm* comm, tutti_stream* stream, tutti_request** request);
TUTTI_API tutti_status tutti_reduce_scatter_v_async(tutti_comm* comm, const void* in, const size_t* counts,
                                                    const size_t* offsets, void* out, tutti_type type,
                                                    tutti_op op, tutti_stream* stream,
                                                    tutti_request** request);
TUTTI_API tutti_status tutti_all_gather_v_async(tutti_comm* comm, const void* in, void* out,
                                                const size_t* counts, const size_t* offsets, tutti_type type,
                                                tutti_stream* stream, tutti_request** request);
TUTTI_API tutti_status tutti_gather_v_async(tutti_comm* comm, const void* in, size_t count, void* out,
                                            const size_t* counts, const size_t* offsets, tutti_type type,
                                            int root, tutti_stream* stream, tutti_request** request);
TUTTI_API tutti_status tutti_scatter_v_async(tutti_comm* comm, const void* in, const size_t* counts,
                                             const size_t* offsets, void* out, size_t count, tutti_type type,
                                             int root, tutti_stream* stream, tutti_request** request);
TUTTI_API tutti_status tutti_all_to_all_v_async(tutti_comm* comm, const void* in, const size_t* in_counts,
                                                const size_t* in_offsets, void* out, const size_t* out_counts,
                                                const size_t* out_offsets, tutti_type type,
                                                tutti_stream* stream, tutti_request** request);
TUTTI_API tutti_status tutti_all_to_all_matrix_async(tutti_comm* comm, const void* in, void* out,
                                                     const size_t* matrix, tutti_type type,
                                                     tutti_stream* stream, tutti_request** request);
TUTTI_API tutti_status tutti_send_async(tutti_comm* comm, const void* in, size_t count, tutti_type type,
                                        int peer, int tag, tutti_stream* stream, tutti_request** request);
TUTTI_API tutti_status tutti_recv_async(tutti_comm* comm, void* out, size_t count, tutti_type type, int peer,
                                        int tag, int* sender, tutti_stream* stream, tutti_request** request);
TUTTI_API tutti_status tutti_put_async(tutti_comm* comm, const void* in, size_t count, tutti_type type,
                                       int peer, tutti_window* window, size_t offset, tutti_stream* stream,
                                       tutti_request** request);
TUTTI_API tutti_status tutti_get_async(tutti_comm* comm, void* out, size_t count, tutti_type type, int peer,
                                       tutti_window* window, size_t offset, tutti_stream* stream,
                                       tutti_request** request);
TUTTI_API tutti_status tutti_put_signal_async(tutti_comm* comm, const void* in, size_t count, tutti_type type,
                                              int peer, tutti_window* window, size_t offset, int signal,
                                              tutti_stream* stream, tutti_request** request);
TUTTI_API tutti_status tutti_signal_async(tutti_comm* comm, int peer, int signal, tutti_stream* stream,
                                          tutti_request** request);
TUTTI_API tutti_status tutti_wait_signal_async(tutti_comm* comm, int peer, int signal, size_t count,
                                               tutti_stream* stream, tutti_request** request);

#ifdef __cplusplus
}
#endif

#endif
