/* Tutti: dispatch and combine for mixtures of experts. docs/moe.md is the manual. */
#ifndef TUTTI_MOE_H
#define TUTTI_MOE_H

#include <tutti/tutti.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TUTTI_MOE_MAX_EXPERTS 65535
/* Of top_k, and of shared_experts. */
#define TUTTI_MOE_MAX_CHOICES 64
/* Of hidden, max_tokens and alignment. */
#define TUTTI_MOE_MAX_LENGTH 16777215
/* Columns that share a scale in fp8. */
#define TUTTI_MOE_FP8_GROUP 128
#define TUTTI_MOE_NO_EXPERT (-1)

typedef struct tutti_moe tutti_moe;
typedef struct tutti_moe_batch tutti_moe_batch;

typedef enum tutti_moe_layout {
  /* A row for each choice, ordered by local expert, source rank, token and k. */
  TUTTI_MOE_PACKED = 0,
  /* The same, but each expert begins at a multiple of max_rows, and zeros fill the gaps. */
  TUTTI_MOE_BATCHED = 1,
  /* A row for each token that chose any local expert, ordered by source rank and token. */
  TUTTI_MOE_DEDUPLICATED = 2,
  TUTTI_MOE_LAYOUT_MAX_ENUM = 0x7fffffff
} tutti_moe_layout;

typedef enum tutti_moe_quantization {
  TUTTI_MOE_UNQUANTIZED = 0,
  /* One scale for each token. */
  TUTTI_MOE_INT8 = 1,
  /* e4m3, with one scale for each TUTTI_MOE_FP8_GROUP columns. */
  TUTTI_MOE_FP8 = 2,
  TUTTI_MOE_QUANTIZATION_MAX_ENUM = 0x7fffffff
} tutti_moe_quantization;

/* Zero each of these structs, and set `size` to its sizeof. Fields after the empty line may stay zero. */

/* Equal on all ranks. */
typedef struct tutti_moe_config {
  size_t size;
  int experts;
  int top_k;
  size_t hidden;
  size_t max_tokens; /* of one rank, in one dispatch */
  tutti_type type;   /* TUTTI_F32, TUTTI_BF16 or TUTTI_F16 */

  tutti_moe_layout layout;
  size_t alignment; /* packed: each expert begins at a multiple of this many rows */
  size_t max_rows;  /* that a rank may receive, or in the batched layout an expert */
  /* Every token visits these too. They live on the first shared_ranks ranks, which hold nothing else. */
  int shared_experts;
  int shared_ranks;
  /* Copy i is of expert copy_experts[i] and lives on rank copy_ranks[i]. Without a map, each rank gets a run
   * of experts. */
  size_t copies;
  const int* copy_experts;
  const int* copy_ranks;
} tutti_moe_config;

typedef struct tutti_moe_tokens {
  size_t size;
  size_t count;
  const void* rows;       /* [count][hidden] */
  const void* expert_ids; /* [count][top_k] */
  tutti_type id_type;     /* TUTTI_I32 or TUTTI_I64 */

  tutti_moe_quantization quantization; /* equal on all ranks */
  const float* weights;                /* [count][top_k] */
  const uint8_t* active_tokens;        /* [count]; 0 leaves the token out */
  const uint8_t* active_choices;       /* [count][top_k] */
  const float* scales;                 /* [count][scales_per_row], if the rows are quantized already */
  const tutti_moe_batch* like;         /* takes the place of the ids and masks: send the rows the same way */
  size_t power_of_two_scales;          /* 1 rounds each scale up to a power of two */
  size_t
      max_tokens; /* lowers the exchange's for this dispatch, and so its batched rows; equal on all ranks */
} tutti_moe_tokens;

typedef struct tutti_moe_origin {
  int32_t rank;
  int32_t token;
  int32_t k;
} tutti_moe_origin;

/* What a dispatch has brought. The memory belongs to the batch. */
typedef struct tutti_moe_view {
  size_t size;
  size_t tokens;    /* that this rank has sent */
  size_t row_count; /* with the gaps between experts */
  void* rows;       /* [row_count][hidden] of `type` */
  tutti_type type;
  int local_experts;
  const size_t* counts;  /* [local_experts] */
  const size_t* offsets; /* [local_experts + 1]: first rows, which are running sums unless there are gaps */
  const tutti_moe_origin* origins; /* [row_count] */
  size_t choices_per_row;          /* 1, or top_k + shared_experts if deduplicated */
  const int32_t* local_ids;        /* [row_count][choices_per_row] */
  const float* weights;            /* [row_count][choices_per_row] */
  size_t scales_per_row;
  const float* scales; /* [row_count][scales_per_row] */
} tutti_moe_view;

/* `out` must last until the combine has been received. The inputs are free once it has been sent. */
typedef struct tutti_moe_results {
  size_t size;
  const void* rows; /* [row_count][hidden]: the experts' outputs */
  void* out;        /* [tokens][hidden] */

  const float* weights; /* [tokens][top_k]; else those of the dispatch; else ones */
  const void* shared;   /* [tokens][hidden], added last */
  size_t presum; /* 1 sums on the experts' ranks first, with the dispatch's weights; equal on all ranks */
  const void* second_shared; /* like `shared`, and added after it */
} tutti_moe_results;

/* Collective. */
TUTTI_API tutti_status tutti_moe_create(tutti_moe** moe, tutti_comm* comm, const tutti_moe_config* config);
/* Waits for no peer. Batches stay readable. */
TUTTI_API tutti_status tutti_moe_destroy(tutti_moe* moe);
/* Lends the ids of a rank's experts, in their local order. Shared expert j has the id experts + j. */
TUTTI_API tutti_status tutti_moe_local_experts(const tutti_moe* moe, int rank, const int** ids, int* count);
/* Fills choices[0..experts) with how often the tokens of all ranks have chosen each expert, and if `reset` is
 * not 0 starts afresh. It waits for no peer. */
TUTTI_API tutti_status tutti_moe_load(tutti_moe* moe, uint64_t* choices, int reset);

/* Dispatch and combine are collective, and each is its two halves in turn. Two of either may be between their
 * halves, and are received in the order in which they were sent. */

TUTTI_API tutti_status tutti_moe_dispatch(tutti_moe* moe, tutti_moe_batch** batch,
                                          const tutti_moe_tokens* tokens);
/* The tokens' memory is free once it returns. */
TUTTI_API tutti_status tutti_moe_dispatch_send(tutti_moe* moe, tutti_moe_batch** batch,
                                               const tutti_moe_tokens* tokens);
TUTTI_API tutti_status tutti_moe_dispatch_receive(tutti_moe_batch* batch);

TUTTI_API tutti_status tutti_moe_batch_view(const tutti_moe_batch* batch, tutti_moe_view* view);
/* Lends room for the batch's outputs, in the memory from which the next combine takes them soonest. */
TUTTI_API tutti_status tutti_moe_batch_outputs(tutti_moe_batch* batch, void** rows);
/* Any thread may call it. */
TUTTI_API tutti_status tutti_moe_batch_destroy(tutti_moe_batch* batch);

TUTTI_API tutti_status tutti_moe_combine(tutti_moe_batch* batch, const tutti_moe_results* results);
TUTTI_API tutti_status tutti_moe_combine_send(tutti_moe_batch* batch, const tutti_moe_results* results);
TUTTI_API tutti_status tutti_moe_combine_receive(tutti_moe_batch* batch);

#ifdef __cplusplus
}
#endif

#endif
