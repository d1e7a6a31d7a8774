#include "api/boundary.hpp"
#include "api/handles.hpp"

using namespace tutti::api;
using namespace tutti::core;

tutti_status tutti_op_create_premul_sum_double(tutti_comm* comm, tutti_op* op, double scalar,
                                               tutti_type type) {
  return guard([&] {
    tutti_op& handle = require(op, "op");
    handle = require_own(comm).state->operators.create(scalar, type);
  });
}
