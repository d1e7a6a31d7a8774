/* Shows mixture-of-experts dispatch and combine in C. Each rank sends one token to two experts, which return
 * it unchanged, and gets back the weighted sum.
 *
 *   cc examples/experts.c $(pkg-config --cflags --libs tutti) -o experts
 *   tutti run -n 3 -- ./experts
 */
#include <stdio.h>
#include <stdlib.h>
#include <tutti/moe.h>

static void check(tutti_status status) {
  if (status == TUTTI_OK) return;
  (void)fprintf(stderr, "%s\n", tutti_last_error());
  exit(1);
}

int main(void) {
  tutti_comm* comm = NULL;
  check(tutti_comm_from_env(&comm, NULL));
  const float x[] = {1, 2};
  const int32_t ids[] = {3, 0};
  const float weights[] = {2, 8};
  float out[2];

  tutti_moe* moe = NULL;
  const tutti_moe_config config = {
      .size = sizeof config, .experts = 4, .top_k = 2, .hidden = 2, .max_tokens = 1, .type = TUTTI_F32};
  check(tutti_moe_create(&moe, comm, &config));

  tutti_moe_batch* batch = NULL;
  const tutti_moe_tokens tokens = {
      .size = sizeof tokens, .count = 1, .rows = x, .expert_ids = ids, .id_type = TUTTI_I32};
  check(tutti_moe_dispatch(moe, &batch, &tokens));
  tutti_moe_view view = {.size = sizeof view};
  check(tutti_moe_batch_view(batch, &view));

  const tutti_moe_results results = {
      .size = sizeof results, .rows = view.rows, .out = out, .weights = weights};
  check(tutti_moe_combine(batch, &results));
  check(tutti_moe_batch_destroy(batch));

  printf("rank %d got %zu rows, and has %g %g\n", tutti_comm_rank(comm), view.row_count, out[0], out[1]);
  check(tutti_moe_destroy(moe));
  check(tutti_comm_destroy(comm));
  return 0;
}
