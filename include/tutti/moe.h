#ifndef TUTTI_MOE_H
#define TUTTI_MOE_H

#include <tutti/tutti.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * @defgroup moe Mixtures of experts
 *
 * The header `<tutti/moe.h>` moves tokens to their experts and back. Dispatch sends each token to the ranks
 * of the experts that it has chosen. Combine brings the experts' outputs back and sums them.
 *
 * Both calls are collective, and neither can be grouped or put on a stream. Each also comes as a send half
 * and a receive half, between which a rank may do other work or make other calls. All ranks make the sends in
 * the same order, but each rank receives when it likes. One thread can therefore drive several ranks by
 * calling all the send halves first.
 *
 * Two dispatches and two combines may be pending at a time, and each kind is received in the order in which
 * it was sent. A send waits only until the peers have received the last but one call of its kind. While a
 * call is pending, the next call of its kind must also be made in halves.
 *
 * Before you fill in a struct that has a field `size`, zero the struct and set that field to its `sizeof`.
 * Fields that are marked as optional may stay zero.
 * @{
 */

/** This is the largest number of experts. */
#define TUTTI_MOE_MAX_EXPERTS 65535
/** This is the largest value of `top_k` and of `shared_experts`. */
#define TUTTI_MOE_MAX_CHOICES 64
/** This is the largest value of `hidden`, of `max_tokens` and of `alignment`. */
#define TUTTI_MOE_MAX_LENGTH 16777215
/** This many columns share one scale in fp8. */
#define TUTTI_MOE_FP8_GROUP 128
/** This expert id chooses no expert. */
#define TUTTI_MOE_NO_EXPERT (-1)

/**
 * An exchange holds the buffers through which dispatch and combine move tokens. Only one thread at a time may
 * use it.
 */
typedef struct tutti_moe tutti_moe;
/**
 * A batch holds the rows that one dispatch has brought to this rank, and remembers where they came from. It
 * stays valid however many dispatches follow. It can be combined at any later time, and more than once.
 */
typedef struct tutti_moe_batch tutti_moe_batch;

/** A layout says how the rows of a batch are arranged. */
typedef enum tutti_moe_layout {
  /** There is a row for each choice. Rows are ordered by local expert, source rank, token and k. */
  TUTTI_MOE_PACKED = 0,
  /**
   * Rows are ordered as in the packed layout, but each expert has room for `max_rows` rows, and zeros pad
   * that room. When the exchange reuses the memory of a batch, it clears only the rows that it has written
   * itself. Anything that you write into the padding may therefore reappear in a later batch.
   */
  TUTTI_MOE_BATCHED = 1,
  /**
   * There is one row for each token that chose any local expert. Rows are ordered by source rank and token.
   * Give the weights to dispatch. Before the combine, apply them yourself and sum the outputs of your experts
   * for each row. The bits of the result are the same in every run, but they depend on the placement.
   */
  TUTTI_MOE_DEDUPLICATED = 2,
  /** This value only fixes the size of the type. */
  TUTTI_MOE_LAYOUT_MAX_ENUM = 0x7fffffff
} tutti_moe_layout;

/**
 * A quantization says in which format dispatch sends the tokens. The rows arrive in that format, and the
 * value of an element is its code times its scale. Columns that share a scale with an infinity or a NaN get
 * the scale NaN. The experts' outputs always have the type of the exchange.
 */
typedef enum tutti_moe_quantization {
  /** Tokens travel in the type of the exchange. */
  TUTTI_MOE_UNQUANTIZED = 0,
  /** Tokens travel as int8. Each token has one scale, which is its largest magnitude divided by 127. */
  TUTTI_MOE_INT8 = 1,
  /**
   * Tokens travel as e4m3, with one scale for each group of `TUTTI_MOE_FP8_GROUP` columns. The scale is the
   * group's largest magnitude, or 1e-4 if that is larger, divided by 448.
   */
  TUTTI_MOE_FP8 = 2,
  /** This value only fixes the size of the type. */
  TUTTI_MOE_QUANTIZATION_MAX_ENUM = 0x7fffffff
} tutti_moe_quantization;

/** This struct describes an exchange. All ranks must give the same values. */
typedef struct tutti_moe_config {
  /** Set this to the `sizeof` of the struct. */
  size_t size;
  /** This is the number of experts on all ranks together, without the shared experts. */
  int experts;
  /** Each token chooses this many experts. */
  int top_k;
  /** Each token has this many columns. */
  size_t hidden;
  /** One rank dispatches at most this many tokens at once. */
  size_t max_tokens;
  /** The type of the tokens is `TUTTI_F32`, `TUTTI_BF16` or `TUTTI_F16`. */
  tutti_type type;

  /** The layout is optional, and is packed by default. */
  tutti_moe_layout layout;
  /**
   * With this optional value, each expert of the packed layout begins at a multiple of this many rows. Zeros
   * fill the gaps.
   */
  size_t alignment;
  /**
   * This optional value limits the rows that a rank may receive, and so shrinks the window. The default is
   * the worst case. In the batched layout it limits the rows of each expert instead. The default there is the
   * number of ranks times `max_tokens`, which only repeated ids can exceed.
   */
  size_t max_rows;
  /**
   * This is the optional number of shared experts. Every active token visits them with the weight 1, as its
   * choices from `top_k` on. Shared expert j has the id `experts + j`.
   */
  int shared_experts;
  /**
   * The shared experts live on the ranks below this number, and those ranks hold no other expert. It must be
   * a multiple of `shared_experts`, so that each shared expert gets equally many ranks.
   */
  int shared_ranks;
  /**
   * This is the length of the optional placement in `copy_experts` and `copy_ranks`. Every expert needs at
   * least one copy. If an expert has several, token t of rank r goes to copy `r + t` modulo their number.
   * Without a placement, each rank gets consecutive experts, and the first ranks get one more if the experts
   * do not divide evenly.
   */
  size_t copies;
  /** Entry i is the expert of which copy i is a copy. */
  const int* copy_experts;
  /** Entry i is the rank that holds copy i. */
  const int* copy_ranks;
} tutti_moe_config;

/** This struct holds the arguments of a dispatch. */
typedef struct tutti_moe_tokens {
  /** Set this to the `sizeof` of the struct. */
  size_t size;
  /** This rank sends this many tokens. The number may differ between ranks, and may be zero. */
  size_t count;
  /** The tokens have the shape `[count][hidden]`. */
  const void* rows;
  /**
   * The chosen experts have the shape `[count][top_k]`. The id `TUTTI_MOE_NO_EXPERT` chooses nothing, and a
   * token may choose an expert twice.
   */
  const void* expert_ids;
  /** The type of the ids is `TUTTI_I32` or `TUTTI_I64`. */
  tutti_type id_type;

  /** The quantization is optional. It must be the same on all ranks. */
  tutti_moe_quantization quantization;
  /**
   * The optional weights have the shape `[count][top_k]`. They travel with the tokens, and combine uses them
   * unless it is given others.
   */
  const float* weights;
  /**
   * This optional mask has the shape `[count]`. A token whose entry is 0 is not sent, may have any ids, and
   * gets zeros from the combine.
   */
  const uint8_t* active_tokens;
  /**
   * This optional mask has the shape `[count][top_k]`. A choice whose entry is 0 is not sent and may have any
   * id. A token with no active choice is inactive.
   */
  const uint8_t* active_choices;
  /**
   * These optional scales say that `rows` is already in the format of `quantization`. They have the shape
   * `[count][scales_per_row]`.
   */
  const float* scales;
  /**
   * This optional batch takes the place of the ids and masks: the tokens go where the tokens of that batch
   * went. Such a dispatch does not count towards the load.
   */
  const tutti_moe_batch* like;
  /** The optional value 1 rounds each scale up to a power of two. */
  size_t power_of_two_scales;
  /**
   * This optional value lowers the exchange's `max_tokens` for this dispatch, and must be the same on all
   * ranks. In the batched layout, an expert then has room for at most `ranks * max_tokens` rows.
   */
  size_t max_tokens;
} tutti_moe_tokens;

/** An origin says where a row of a batch came from. In a padding row, all three fields are -1. */
typedef struct tutti_moe_origin {
  /** This rank sent the token. */
  int32_t rank;
  /** This is the index of the token on that rank. */
  int32_t token;
  /** This is the index of the choice among the token's choices. */
  int32_t k;
} tutti_moe_origin;

/** A view shows what a dispatch has brought. Its arrays belong to the batch, and last as long as it does. */
typedef struct tutti_moe_view {
  /** Set this to the `sizeof` of the struct before you ask for the view. */
  size_t size;
  /** This rank sent this many tokens in the dispatch. */
  size_t tokens;
  /** The batch has this many rows, including the padding between experts. */
  size_t row_count;
  /** The received rows have the shape `[row_count][hidden]`. */
  void* rows;
  /** The rows have this type, which is that of the exchange unless they are quantized. */
  tutti_type type;
  /** This rank holds this many experts. */
  int local_experts;
  /** This array has the number of rows of each local expert. */
  const size_t* counts;
  /**
   * This array has the first row of each local expert, and one more entry for the end. Without padding, these
   * are the running sums of `counts`. They do not locate rows in the deduplicated layout.
   */
  const size_t* offsets;
  /** This array has the origin of each row. */
  const tutti_moe_origin* origins;
  /** This is `top_k + shared_experts` in the deduplicated layout, and 1 in the others. */
  size_t choices_per_row;
  /**
   * This array has the shape `[row_count][choices_per_row]`, and gives the local expert of each choice. It is
   * -1 for padding and for the experts of other ranks.
   */
  const int32_t* local_ids;
  /**
   * This array has the shape of `local_ids`, and gives the weight of each choice, or 1 if the dispatch had no
   * weights. It is 0 wherever the local id is -1.
   */
  const float* weights;
  /** Each row has this many scales. The number is 0 unless the rows are quantized. */
  size_t scales_per_row;
  /** The scales have the shape `[row_count][scales_per_row]`. */
  const float* scales;
} tutti_moe_view;

/** This struct holds the arguments of a combine. All its rows have the type of the exchange. */
typedef struct tutti_moe_results {
  /** Set this to the `sizeof` of the struct. */
  size_t size;
  /** The experts' outputs have the shape `[row_count][hidden]`, and are arranged like the batch's rows. */
  const void* rows;
  /**
   * The result has the shape `[tokens][hidden]`. It may be the same memory as `shared` or `second_shared`,
   * but must not overlap the experts' outputs.
   */
  void* out;

  /**
   * The optional weights have the shape `[tokens][top_k]`. Without them, combine uses the weights of the
   * dispatch, or 1 if that had none. The deduplicated layout refuses them.
   */
  const float* weights;
  /**
   * These optional rows have the shape `[tokens][hidden]`, and are added last to each active token. They are
   * meant for the output of a shared expert that ran on this rank, and give the same bits as a shared expert
   * on a rank of its own.
   */
  const void* shared;
  /**
   * With the optional value 1, each rank first sums and rounds its outputs for a token, so that one row
   * travels instead of several. The value must be the same on all ranks, and the weights must have been given
   * to dispatch. The bits are then the same in every run, but they depend on the placement.
   */
  size_t presum;
  /** These optional rows are like `shared`, and are added after it with no rounding in between. */
  const void* second_shared;
} tutti_moe_results;

/**
 * Creates an exchange. The call is collective, and can be grouped.
 *
 * The exchange's window is sized for the worst case, in which all choices of all ranks go to one rank. That
 * is about `2 * ranks * max_tokens * top_k` rows, however many experts there are. Only the pages that are
 * used cost memory, but a window that is larger than the host's memory is refused.
 */
TUTTI_API tutti_status tutti_moe_create(tutti_moe** moe, tutti_comm* comm, const tutti_moe_config* config);
/** Destroys an exchange without waiting for any peer. Its batches stay readable until they are destroyed. */
TUTTI_API tutti_status tutti_moe_destroy(tutti_moe* moe);
/** Gives the ids of the experts on any rank, in their local order. The array belongs to the exchange. */
TUTTI_API tutti_status tutti_moe_local_experts(const tutti_moe* moe, int rank, const int** ids, int* count);
/**
 * Writes into `choices`, which has an entry for each expert, how often the tokens of all ranks have chosen
 * that expert. If `reset` is not 0, the counts then start again from zero. The call waits for no peer.
 */
TUTTI_API tutti_status tutti_moe_load(tutti_moe* moe, uint64_t* choices, int reset);

/**
 * Sends each token to the ranks of its experts, and returns a batch with the rows for this rank's experts.
 *
 * If any rank has an id out of range or too many tokens, or would get more than `max_rows` rows, all ranks
 * get `TUTTI_INVALID_ARGUMENT` with the same error message, and the exchange stays usable. Any other bad
 * argument is refused only on the rank that gave it.
 */
TUTTI_API tutti_status tutti_moe_dispatch(tutti_moe* moe, tutti_moe_batch** batch,
                                          const tutti_moe_tokens* tokens);
/**
 * Makes the send half of tutti_moe_dispatch(), and returns a batch that has not been received yet. You may
 * reuse all the input arrays once it returns.
 */
TUTTI_API tutti_status tutti_moe_dispatch_send(tutti_moe* moe, tutti_moe_batch** batch,
                                               const tutti_moe_tokens* tokens);
/** Waits for the peers' tokens and fills the batch, whose dispatch must be the oldest that is pending. */
TUTTI_API tutti_status tutti_moe_dispatch_receive(tutti_moe_batch* batch);

/** Fills in `view` for a batch that has been received. */
TUTTI_API tutti_status tutti_moe_batch_view(const tutti_moe_batch* batch, tutti_moe_view* view);
/**
 * Lends a buffer for the experts' outputs, from which combine takes them fastest. The buffer usually lies in
 * the window, where peers read it without a copy. It serves only one combine, which must be the next that is
 * sent, and from then on it belongs to the exchange again.
 *
 * The call waits for the peers as the send half of that combine would. It returns `TUTTI_UNSUPPORTED` in the
 * batched layout, whose size grows with the number of experts.
 */
TUTTI_API tutti_status tutti_moe_batch_outputs(tutti_moe_batch* batch, void** rows);
/**
 * Destroys a batch, whose memory then serves a later dispatch. Any thread may call it, even while a dispatch
 * or combine of the batch is pending.
 */
TUTTI_API tutti_status tutti_moe_batch_destroy(tutti_moe_batch* batch);

/**
 * Sends the experts' outputs back, and gives each of this rank's tokens the sum of weight times output.
 *
 * The sum starts from zero and runs in the order of k. It is computed in fp32 without fused multiply-adds,
 * and is rounded once. Its bits therefore do not depend on the number of ranks or on the placement, except
 * with `presum` or in the deduplicated layout.
 */
TUTTI_API tutti_status tutti_moe_combine(tutti_moe_batch* batch, const tutti_moe_results* results);
/**
 * Makes the send half of tutti_moe_combine(). You may reuse all the input arrays once it returns, but `out`
 * must stay valid until the combine has been received.
 */
TUTTI_API tutti_status tutti_moe_combine_send(tutti_moe_batch* batch, const tutti_moe_results* results);
/**
 * Waits for the peers' outputs and writes `out`. It finishes the oldest pending combine, which must be a
 * combine of this batch.
 */
TUTTI_API tutti_status tutti_moe_combine_receive(tutti_moe_batch* batch);

/** @} */

#ifdef __cplusplus
}
#endif

#endif
