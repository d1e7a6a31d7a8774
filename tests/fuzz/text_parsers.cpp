#include <sys/mman.h>
#include <unistd.h>

#include <sstream>

#include "base/json_file.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "bootstrap/placement.hpp"
#include "bootstrap/rank_table.hpp"
#include "check/proved_plan.hpp"
#include "cli/trace/trace_file.hpp"
#include "fuzz/parser.hpp"
#include "plan/plan_file.hpp"
#include "select/tuning.hpp"

namespace tutti::test {
namespace {

using namespace core;

// A proof's time grows with the plan, and says nothing about its parsing.
constexpr int kMostRanksProved = 8;

class FileInMemory {
 public:
  explicit FileInMemory(std::string_view text) {
    if (write(file_.get(), text.data(), text.size()) != std::ssize(text)) fail_system("write the input");
  }
  std::string path() const { return fmt::format("/proc/self/fd/{}", file_.get()); }

 private:
  Descriptor file_ = Descriptor::open("create a file", [] { return memfd_create("input", MFD_CLOEXEC); });
};

std::string example(std::string_view name) {
  return read_text_file(fmt::format("{}/{}", TUTTI_EXAMPLES, name));
}

Topology one_host(int ranks) {
  const std::vector<std::uint64_t> same(ranks);
  return {.cluster = {same, same}, .caches = {kMiB, 32 * kMiB}, .staging_bytes = kDefaultStagingBytes};
}

// A line for each variable.
void parse_settings(std::string_view input) {
  std::vector<std::string> assignments;
  for (const std::string_view line : split(input, '\n'))
    if (!line.starts_with("RANK_TABLE_FILE")) assignments.emplace_back(line);
  std::vector<char*> variables;
  variables.reserve(assignments.size() + 1);
  for (std::string& assignment : assignments) variables.push_back(assignment.data());
  variables.push_back(nullptr);

  const auto restore = [](char** earlier) { environ = earlier; };
  const std::unique_ptr<char*, decltype(restore)> earlier(std::exchange(environ, variables.data()), restore);
  const Settings settings = load_settings(nullptr);
  parse_preferences(settings.algorithm);
  // The input may name any host as its launcher's, and none is to be contacted.
  placement_from_environment(settings, [](ChannelKind) { return JobSize{3}; }).firsts_on_hosts();
}

std::vector<std::string> settings_samples() {
  std::vector<std::string> samples{
      "TUTTI_ALGO=ring+nhr/pipelined,broadcast:binomial\nTUTTI_BUFFSIZE=8M\nTUTTI_TRANSPORT=tcp",
      "TUTTI_SOCKET_IFNAME=^lo,docker\nTUTTI_MEETING=[::1]:29500\nTUTTI_TIMEOUT=1.5",
      "HCCL_ALGO=level0:NA;level1:H-D_R\nHCCL_BUFFSIZE=200\nHCCL_IF_BASE_PORT=50000",
      "NCCL_ALGO=allreduce:ring\nNCCL_COMM_ID=localhost:4000\nNCCL_DEBUG=WARN",
      "TUTTI_RANK=1\nTUTTI_WORLD_SIZE=3\nTUTTI_LOCAL_WORLD_SIZE=3\nTUTTI_JOB=job",
      "RANK=1\nWORLD_SIZE=4\nLOCAL_RANK=1\nLOCAL_WORLD_SIZE=2\nMASTER_ADDR=localhost\nMASTER_PORT=29500",
      "OMPI_COMM_WORLD_RANK=0\nOMPI_COMM_WORLD_SIZE=2\nOMPI_COMM_WORLD_LOCAL_SIZE=2",
      "PMI_RANK=0\nPMI_SIZE=2\nMPI_LOCALNRANKS=2\nMPI_LOCALRANKID=0",
      "SLURM_PROCID=2\nSLURM_STEP_NUM_TASKS=3\nSLURM_STEP_NUM_NODES=1\nSLURM_LOCALID=2"};
  for (const SettingInfo& setting : setting_table()) {
    samples.push_back(fmt::format("{}={}", setting.variable, setting.fallback));
    for (const SettingAlias& alias : setting.aliases) samples.push_back(fmt::format("{}=", alias.variable));
  }
  return samples;
}

void parse_rank_table(std::string_view input) {
  placement_from_rank_table(FileInMemory(input).path(), 0, {}).firsts_on_hosts();
}

std::vector<std::string> rank_table_samples() {
  return {example("rank_table.json"),
          R"({"version": "2.0", "rank_count": 1, "rank_list": [{"rank_id": 0, "device_id": 0, "local_id": 0,
              "level_list": [{"net_layer": 0, "net_instance_id": "a"}]}]})",
          R"({"status": "completed", "group_list": [{"instance_list": [{"server_id": "a",
              "devices": [{"device_id": "0"}]}]}]})"};
}

void parse_plan(std::string_view input) {
  const Blueprint blueprint = load_blueprint(FileInMemory(input).path());
  if (blueprint_from_json(JsonValue::parse(to_json(blueprint), "the copy")).hash() != blueprint.hash())
    throw std::logic_error("a plan changes when it is saved");
  if (blueprint.ranks() <= kMostRanksProved) ProvedPlan::prove(blueprint, one_host(blueprint.ranks()));
}

std::vector<std::string> plan_samples() { return {example("pair_plan.json"), example("pair_plan.xml")}; }

void parse_tuning(std::string_view input) {
  Settings settings;
  const FileInMemory file(input);
  settings.tuning_file = file.path();
  const Tuning tuning = read_tuning(settings).value_or(Tuning{});
  tuning.difference_from(one_host(2));
  tuning.find(Collective::all_reduce, kKiB);
  tuning.to_json();
}

std::vector<std::string> tuning_samples() {
  Tuning tuning{.shape = shape_of(one_host(2)), .model = {}, .choices = {}};
  tuning.choices[0] = {{0, {"auto", {}}}, {kMiB, {"ring/pipelined", {}}}};
  return {tuning.to_json()};
}

void parse_trace(std::string_view input) {
  std::istringstream text{std::string(input)};
  for (cli::TraceReader reader(text, "the trace"); reader.next();) {
  }
}

std::vector<std::string> trace_samples() {
  return {R"({"format":"tutti-trace","version":1,"world":"a","communicator":"b","ranks":2,"world_rank":1,)"
          R"("host":"h","pid":7})"
          "\n"
          R"x({"call":"barrier() #1","start":5,"length":9,"waits":[{"peer":0,"time":4}],"failed":0})x"
          "\n"};
}

}  // namespace

std::vector<Parser> text_parsers() {
  return {{"settings", parse_settings, settings_samples},
          {"rank_table", parse_rank_table, rank_table_samples},
          {"plan", parse_plan, plan_samples},
          {"tuning", parse_tuning, tuning_samples},
          {"trace", parse_trace, trace_samples}};
}

}  // namespace tutti::test
