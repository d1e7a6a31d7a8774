#include "api/boundary.hpp"
#include "api/handles.hpp"

using namespace tutti::api;
using namespace tutti::core;

namespace {

void create_operator(tutti_comm* comm, tutti_op* op, const void* scalar, tutti_type type, bool deferred) {
  tutti_op& handle = require(op, "op");
  handle = require_own(comm).state->collectives.operators.create(
      &require(static_cast<const char*>(scalar), "scalar"), type, deferred);
}

}  // namespace

tutti_status tutti_op_create_premul_sum(tutti_comm* comm, tutti_op* op, const void* scalar, tutti_type type) {
  return guard([&] { create_operator(comm, op, scalar, type, false); });
}

tutti_status tutti_op_create_premul_sum_deferred(tutti_comm* comm, tutti_op* op, const void* scalar,
                                                 tutti_type type) {
  return guard([&] { create_operator(comm, op, scalar, type, true); });
}

tutti_status tutti_op_create_premul_sum_double(tutti_comm* comm, tutti_op* op, double scalar,
                                               tutti_type type) {
  return guard([&] {
    tutti_op& handle = require(op, "op");
    handle = require_own(comm).state->collectives.operators.create(scalar, type);
  });
}

tutti_status tutti_op_destroy(tutti_comm* comm, tutti_op op) {
  return guard([&] { require_own(comm).state->collectives.operators.destroy(op); });
}
