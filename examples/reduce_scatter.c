/* Runs a reduce-scatter in C. Every rank contributes four numbers for each rank, and receives the four sums
 * that are meant for it.
 *
 *   cc examples/reduce_scatter.c $(pkg-config --cflags --libs tutti) -o reduce_scatter
 *   tutti run -n 8 -- ./reduce_scatter
 */
#include <stdio.h>
#include <stdlib.h>
#include <tutti/tutti.h>

enum { kCount = 4 };

static void check(tutti_status status) {
  if (status == TUTTI_OK) return;
  fprintf(stderr, "%s\n", tutti_last_error());
  exit(EXIT_FAILURE);
}

int main(void) {
  tutti_comm* comm = NULL;
  check(tutti_comm_from_env(&comm, NULL));
  const int rank = tutti_comm_rank(comm);
  const int size = tutti_comm_size(comm);

  int in[kCount * TUTTI_MAX_RANKS];
  int out[kCount];
  for (int i = 0; i < kCount * size; ++i) in[i] = 100 * rank + i;
  check(tutti_reduce_scatter(comm, in, out, kCount, TUTTI_I32, TUTTI_SUM));
  printf("rank %d of %d: %d %d %d %d\n", rank, size, out[0], out[1], out[2], out[3]);

  check(tutti_comm_destroy(comm));
  return EXIT_SUCCESS;
}
