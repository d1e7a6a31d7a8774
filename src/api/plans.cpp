#include "api/boundary.hpp"
#include "api/handles.hpp"
#include "base/document.hpp"
#include "comm/plan_adoption.hpp"
#include "plan/plan_file.hpp"

using namespace tutti::api;
using namespace tutti::core;

struct tutti_plan {
  Blueprint blueprint;
};

struct tutti_proved_plan {
  std::shared_ptr<const ProvedPlan> proof;
};

tutti_status tutti_plan_create(tutti_plan** plan, const char* name, const char* collective, int ranks,
                               int chunks, int root) {
  return guard([&] {
    tutti_plan*& handle = result(plan, "plan");
    handle = new tutti_plan{
        {&require(name, "name"), collective_named(&require(collective, "collective")), ranks, chunks, root}};
  });
}

tutti_status tutti_plan_load(tutti_plan** plan, const char* file) {
  return guard([&] {
    tutti_plan*& handle = result(plan, "plan");
    Blueprint blueprint = load_blueprint(&require(file, "file"));
    blueprint.set_origin({});
    handle = new tutti_plan{std::move(blueprint)};
  });
}

tutti_status tutti_plan_save(const tutti_plan* plan, const char* file) {
  return guard([&] {
    const std::string text = to_json(require(plan, "plan").blueprint);
    if (text.size() > kMaxPlanFileBytes)
      fail(TUTTI_UNSUPPORTED, "the file would have {} bytes; the limit is {} MiB", text.size(),
           kMaxPlanFileBytes / kMiB);
    write_document(&require(file, "file"), text);
  });
}

tutti_status tutti_plan_destroy(tutti_plan* plan) {
  delete plan;
  return TUTTI_OK;
}

tutti_status tutti_plan_input(tutti_plan* plan, int* step, int rank, int chunk) {
  return guard([&] {
    int& made = require(step, "step");
    made = require(plan, "plan").blueprint.take(rank, chunk);
  });
}

tutti_status tutti_plan_copy(tutti_plan* plan, int* step, int rank, int from) {
  return guard([&] {
    int& made = require(step, "step");
    made = require(plan, "plan").blueprint.copy(from, rank);
  });
}

tutti_status tutti_plan_reduce(tutti_plan* plan, int* step, int rank, const int* from, int count) {
  return guard([&] {
    int& made = require(step, "step");
    if (count < 1) fail(TUTTI_INVALID_ARGUMENT, "there are {} operands; give at least one", count);
    made = require(plan, "plan")
               .blueprint.reduce({&require(from, "from"), static_cast<std::size_t>(count)}, rank);
  });
}

tutti_status tutti_plan_output(tutti_plan* plan, int step, int chunk) {
  return guard([&] { require(plan, "plan").blueprint.deliver(step, chunk); });
}

tutti_status tutti_plan_prove(tutti_proved_plan** proved, const tutti_plan* plan, tutti_comm* comm) {
  return guard([&] {
    tutti_proved_plan*& handle = result(proved, "proved");
    const Topology& topology = require(comm, "comm").state->topology;
    handle = new tutti_proved_plan{
        std::make_shared<const ProvedPlan>(ProvedPlan::prove(require(plan, "plan").blueprint, topology))};
  });
}

tutti_status tutti_proved_plan_destroy(tutti_proved_plan* proved) {
  delete proved;
  return TUTTI_OK;
}

tutti_status tutti_comm_use_plan(tutti_comm* comm, const tutti_proved_plan* proved) {
  return guard([&] { adopt_plan(*require_own(comm).state, proved == nullptr ? nullptr : proved->proof); });
}
