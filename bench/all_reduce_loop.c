/* The C call, for versus_gloo.py to time in the same processes. */
#include <tutti/tutti.h>

int all_reduce_repeatedly(float* data, size_t count, int repeats) {
  static tutti_comm* comm = NULL;
  tutti_status status = comm == NULL ? tutti_comm_from_env(&comm, NULL) : TUTTI_OK;
  while (status == TUTTI_OK && repeats-- > 0)
    status = tutti_all_reduce(comm, data, data, count, TUTTI_F32, TUTTI_SUM);
  return status;
}
