#include "bootstrap/placement.hpp"
#include "bootstrap/unique_id.hpp"
#include "support/environment.hpp"

namespace tutti::test {
namespace {

using namespace core;

// `more` wins where both name a variable.
Placement place(Variables variables, Variables more = {}) {
  more.merge(variables);
  const Environment environment(more);
  return placement_from_environment(load_settings(nullptr),
                                    [](ChannelKind) -> JobSize { throw ChannelUnavailable("no launcher"); });
}

Variables master() { return {{"MASTER_ADDR", "127.0.0.2"}, {"MASTER_PORT", "29500"}}; }
Variables tutti_run(const char* local) {
  return {{"TUTTI_RANK", "1"}, {"TUTTI_WORLD_SIZE", "4"}, {"TUTTI_LOCAL_WORLD_SIZE", local}};
}
Variables torchrun(const char* local) {
  return {{"RANK", "1"}, {"WORLD_SIZE", "4"}, {"LOCAL_WORLD_SIZE", local}};
}

std::vector<Variables> all_launchers(bool spanning) {
  const char* local = spanning ? "2" : "4";
  const char* nodes = spanning ? "2" : "1";
  return {
      torchrun(local),
      {{"OMPI_COMM_WORLD_RANK", "1"}, {"OMPI_COMM_WORLD_SIZE", "4"}, {"OMPI_COMM_WORLD_LOCAL_SIZE", local}},
      {{"PMI_RANK", "1"}, {"PMI_SIZE", "4"}, {"MPI_LOCALNRANKS", local}},
      {{"PMI_RANK", "1"}, {"PMI_SIZE", "4"}, {"SLURM_STEP_NUM_NODES", nodes}},
      {{"SLURM_PROCID", "1"}, {"SLURM_STEP_NUM_TASKS", "4"}, {"SLURM_STEP_NUM_NODES", nodes}}};
}

std::string two_servers(std::string_view first_server, std::string_view first_device = "") {
  return fmt::format(R"({{"server_list": [{{{}, "device": [{{"rank_id": 0{}}}]}},
                                          {{"server_id": "b", "device": [{{"rank_id": 1}}]}}]}})",
                     first_server, first_device);
}

Placement place_by_table(const std::string& table, const Variables& more = {}) {
  return place({{"RANK_TABLE_FILE", TemporaryFile(table).path()}, {"RANK_ID", "1"}}, more);
}

TEST(Placement, NeedsNoMeetingOnOneHost) {
  std::vector<Variables> all = all_launchers(false);
  all.push_back(tutti_run("4"));
  for (const Variables& launcher : all) {
    const Placement placement = place(launcher, master());
    EXPECT_EQ(std::pair(placement.rank, placement.ranks), std::pair(1, 4));
    EXPECT_FALSE(placement.spans_hosts);
    EXPECT_EQ(placement.meeting, "");
    EXPECT_EQ(place(launcher, {{"TUTTI_MEETING", "localhost:5"}}).meeting, "localhost:5");
  }
  EXPECT_EQ(place({}).job, "");
}

TEST(Placement, MeetsAtTheMasterPortOrNamesTheVariable) {
  for (const Variables& launcher : all_launchers(true)) {
    const Placement placement = place(launcher, master());
    EXPECT_TRUE(placement.spans_hosts);
    EXPECT_EQ(placement.meeting, "127.0.0.2:29500");
    expect_refused({"spans hosts", "TUTTI_MEETING"}, [&] { place(launcher); });
  }
  EXPECT_EQ(place(tutti_run("2"), master()).meeting, "127.0.0.2:29500");
  expect_refused({"TUTTI_LOCAL_WORLD_SIZE is 2", "TUTTI_MEETING"}, [] { place(tutti_run("2")); });
}

TEST(Placement, ChecksTheMasterAndPrefersTheSetting) {
  const auto meeting = [](const char* host, const char* port) {
    return place(torchrun("2"), {{"MASTER_ADDR", host}, {"MASTER_PORT", port}}).meeting;
  };
  EXPECT_EQ(meeting("::1", "7"), "[::1]:7");
  EXPECT_EQ(meeting("[::1]", "7"), "[::1]:7");
  EXPECT_EQ(place(torchrun("2"), {{"MASTER_ADDR", "::1"}, {"MASTER_PORT", "65534"}}).spare_ports, 1);
  expect_refused({"MASTER_PORT is '65536'"}, [&] { meeting("::1", "65536"); });
  expect_refused({"MASTER_ADDR is 'localhost:7'"}, [&] { meeting("localhost:7", "7"); });

  Variables both = master();
  both["TUTTI_MEETING"] = "localhost:5";
  EXPECT_EQ(place(torchrun("2"), both).meeting, "localhost:5");
}

TEST(Placement, TurnsToLeftoverAddressesLast) {
  Variables leftover{{"NCCL_COMM_ID", "localhost:5"}};
  EXPECT_EQ(place(torchrun("2"), leftover).meeting_source, "NCCL_COMM_ID");
  EXPECT_EQ(place(torchrun("4"), leftover).meeting, "");
  EXPECT_EQ(place_by_table(two_servers(R"("server_id": "127.0.0.2")"), leftover).meeting, "127.0.0.2:60000");
  EXPECT_EQ(
      place_by_table(R"({"server_list": [{"server_id": "a", "device": [{"rank_id": 0}, {"rank_id": 1}]}]})",
                     {{"TUTTI_MEETING", "localhost:5"}})
          .meeting,
      "");
  leftover.merge(master());
  EXPECT_EQ(place(torchrun("2"), leftover).meeting, "127.0.0.2:29500");
  EXPECT_EQ(place(torchrun(""), {{"MASTER_ADDR", "a:b"}, {"MASTER_PORT", "7"}}).meeting, "");
}

TEST(Placement, MeetsAtTheFirstNodeOfASlurmStep) {
  for (const auto& [list, host] :
       Variables{{"n7", "n7:"}, {"a,b", "a:"}, {"r[1-2]n[03,07],b", "r1n03:"}, {"n[09-11]", "n09:"}})
    EXPECT_THAT(place(all_launchers(true).back(), {{"SLURM_STEP_NODELIST", list}}).meeting,
                testing::StartsWith(host));
}

Variables slurm_step(const char* tasks) {
  return {
      {"SLURM_JOB_ID", "7"}, {"SLURM_STEP_ID", "0"}, {"SLURM_PROCID", "0"}, {"SLURM_STEP_NUM_TASKS", tasks}};
}

TEST(Placement, RefusesToRunAloneBesidePeers) {
  const std::map<std::string, Variables> signs{
      {"PMI_ID is 1", {{"PMI_ID", "1"}}},
      {"MPI_LOCALNRANKS is 2", {{"PMI_ID", "0"}, {"MPI_LOCALNRANKS", "2"}}},
      {"PMIX_RANK is 2", {{"PMIX_RANK", "2"}}},
      {"PALS_RANKID is 3", {{"PALS_RANKID", "3"}}},
      {"PALS_LOCAL_SIZE is 2", {{"PALS_RANKID", "0"}, {"PALS_LOCAL_SIZE", "2"}}},
      {"RANK is 1", {{"RANK", "1"}}},
      {"RANK_ID is 1", {{"RANK_ID", "1"}}},
      {"LOCAL_WORLD_SIZE is 2", {{"LOCAL_RANK", "1"}, {"LOCAL_WORLD_SIZE", "2"}}},
      {"LOCAL_WORLD_SIZE is 3", {{"RANK", "0"}, {"WORLD_SIZE", "1"}, {"LOCAL_WORLD_SIZE", "3"}}},
      {"TUTTI_LOCAL_WORLD_SIZE is 2", {{"TUTTI_LOCAL_WORLD_SIZE", "2"}}},
      {"MPI_LOCALNRANKS is 3", {{"MPI_LOCALRANKID", "1"}, {"MPI_LOCALNRANKS", "3"}}},
      {"set RANK too", {{"WORLD_SIZE", "2"}}},
      {"set RANK_TABLE_FILE too", {{"RANK_SIZE", "2"}}}};
  for (const auto& sign : signs) {
    expect_refused({sign.first}, [&] { place(sign.second); });
    expect_refused({sign.first}, [&] { place(sign.second, slurm_step("1")); });
  }
  EXPECT_THAT(place({{"PMIX_RANK", "0"}}).warning, testing::HasSubstr("runs alone"));
  EXPECT_EQ(place(slurm_step("1"), {{"WORLD_SIZE", "1"}, {"PMIX_RANK", "0"}}).warning, "");
  EXPECT_THAT(place({{"LOCAL_RANK", "1"}}).warning, testing::HasSubstr("runs alone"));
  // A batch script is no task of a step.
  EXPECT_EQ(place({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "4"}}).ranks, 1);
  expect_refused({"SLURM_NTASKS is 4"}, [] { place(slurm_step(""), {{"SLURM_NTASKS", "4"}}); });
}

TEST(Placement, BelievesARealLauncherOfOneRank) {
  EXPECT_EQ(place(slurm_step("3"), {{"RANK", "0"}, {"WORLD_SIZE", "1"}}).ranks, 3);
  EXPECT_EQ(place(slurm_step("3"), {{"RANK", "0"}, {"WORLD_SIZE", "1"}, {"TORCHELASTIC_RUN_ID", "a"}}).ranks,
            1);
  EXPECT_EQ(place(slurm_step("3"),
                  {{"OMPI_COMM_WORLD_RANK", "0"}, {"OMPI_COMM_WORLD_SIZE", "1"}, {"PMIX_NAMESPACE", "a"}})
                .ranks,
            1);
}

TEST(Placement, TellsJobsApartByTheLaunchersAroundThem) {
  const auto differ = [](Variables variables, Variables more, const std::string& name) {
    variables.merge(more);
    return place(variables, {{name, "11"}}).job != place(variables, {{name, "12"}}).job;
  };
  for (const bool spanning : {false, true})
    for (Variables launcher : all_launchers(spanning)) {
      launcher["TUTTI_MEETING"] = "localhost:5";
      for (const char* name : {"SLURM_JOB_ID", "SLURM_STEP_ID", "TUTTI_JOB"}) {
        EXPECT_TRUE(differ(launcher, {}, name)) << name;
        EXPECT_TRUE(differ(launcher, slurm_step("4"), name)) << name;
      }
    }
  EXPECT_TRUE(differ(torchrun(""), {{"NCCL_COMM_ID", "localhost:5"}}, "MASTER_PORT"));
  EXPECT_TRUE(differ(torchrun(""), {{"OMPI_COMM_WORLD_SIZE", "4"}}, "PMIX_NAMESPACE"));

  Variables across_hosts = torchrun("2");
  across_hosts.merge(master());
  EXPECT_FALSE(differ(across_hosts, slurm_step("1"), "SLURM_STEP_ID"));
  EXPECT_FALSE(differ(across_hosts, {{"TUTTI_JOB", "a"}}, "SLURM_JOB_ID"));
  for (const char* name : {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"}) {
    EXPECT_TRUE(differ(across_hosts, {{"TORCHELASTIC_RUN_ID", "a"}}, name));
    EXPECT_FALSE(
        differ(across_hosts, {{"TORCHELASTIC_RUN_ID", "a"}, {"TORCHELASTIC_USE_AGENT_STORE", "True"}}, name));
    EXPECT_FALSE(differ(across_hosts, {{"TUTTI_TOKEN", "a"}, {"TUTTI_MEETING", "localhost:5"}}, name));
  }
}

TEST(Placement, KeepsTheIdsOfJobsWithOneLeftoverAddressApart) {
  const auto secret_in = [](const char* variable, const char* job) {
    const Environment environment({{"NCCL_COMM_ID", "127.0.0.1:5"}, {variable, job}});
    return UniqueId::at_endpoint("127.0.0.1:5", "the address", load_settings(nullptr)).secret.sign("test");
  };
  for (const char* variable : {"TUTTI_JOB", "SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"}) {
    EXPECT_EQ(secret_in(variable, "1"), secret_in(variable, "1"));
    EXPECT_NE(secret_in(variable, "1"), secret_in(variable, "2"));
  }
}

TEST(Placement, UsesTheMasterWhereTheLauncherDoesNotSayHowFarTheJobReaches) {
  EXPECT_EQ(place(torchrun(""), master()).meeting, "127.0.0.2:29500");
  const Placement one_of_two_jobs =
      place(tutti_run(""), {{"SLURM_STEP_NUM_NODES", "2"}, {"SLURM_STEP_NUM_TASKS", "2"}});
  EXPECT_FALSE(one_of_two_jobs.spans_hosts);
}

TEST(Placement, NamesTheJobAlikeOnAllHosts) {
  for (const Variables& launcher : all_launchers(true)) {
    const std::string job = place(launcher, master()).job;
    EXPECT_THAT(job, testing::Not(testing::ContainsRegex("user|process")));
    EXPECT_EQ(
        place(launcher,
              {{"MASTER_ADDR", "localhost"}, {"MASTER_PORT", "29500"}, {"TORCHELASTIC_RESTART_COUNT", "1"}})
            .job,
        job);
    EXPECT_NE(place(launcher, {{"MASTER_ADDR", "127.0.0.2"}, {"MASTER_PORT", "29600"}}).job, job);
  }
  EXPECT_NE(place(tutti_run("2"), {{"TUTTI_MEETING", "localhost:5"}, {"TUTTI_JOB", "a"}}).job,
            place(tutti_run("2"), {{"TUTTI_MEETING", "localhost:5"}, {"TUTTI_JOB", "b"}}).job);
}

TEST(Placement, ComesFromARankTable) {
  const Variables table{{"RANK_TABLE_FILE", TUTTI_EXAMPLE_TABLE}, {"RANK_ID", "2"}, {"RANK_SIZE", "4"}};
  const Placement placement = place(table, all_launchers(true).back());
  EXPECT_EQ(std::pair(placement.rank, placement.ranks), std::pair(2, 4));
  EXPECT_EQ(placement.host, "right");
  EXPECT_EQ(placement.pod, "1");
  EXPECT_TRUE(placement.spans_hosts);
  EXPECT_EQ(place(table, {{"RANK_ID", "0"}}).job, placement.job);

  const Placement overridden =
      place(table, {{"TUTTI_HOST", "h"}, {"TUTTI_POD", "p"}, {"TUTTI_MEETING", "[::1]:5"}});
  EXPECT_EQ(overridden.host + overridden.pod + overridden.meeting, "hp[::1]:5");
  expect_refused({"RANK_ID is 4", "below 4"}, [&] { place(table, {{"RANK_ID", "4"}}); });
  expect_refused({"RANK_SIZE is 8", "must be 4"}, [&] { place(table, {{"RANK_SIZE", "8"}}); });
  expect_refused({"set RANK_ID too"}, [&] { place(table, {{"RANK_ID", ""}}); });
  expect_refused({"set RANK_TABLE_FILE too"}, [&] { place(table, {{"RANK_TABLE_FILE", ""}}); });
  EXPECT_EQ(place(torchrun("4"), {{"RANK_TABLE_FILE", TUTTI_EXAMPLE_TABLE}}).host, "");
}

TEST(Placement, MeetsAtTheTablesFirstRank) {
  const std::string by_id = two_servers(R"("server_id": "127.0.0.2")");
  EXPECT_EQ(place_by_table(by_id).meeting, "127.0.0.2:60000");
  EXPECT_EQ(place_by_table(by_id, {{"HCCL_IF_BASE_PORT", "5000"}}).meeting, "127.0.0.2:5000");
  EXPECT_EQ(
      place_by_table(two_servers(R"("server_id": "a", "host_ip": "::1")", R"(, "host_port": 7)")).meeting,
      "[::1]:7");
  expect_refused({"TUTTI_MEETING", "'a' a host_ip"},
                 [] { place_by_table(two_servers(R"("server_id": "a")", R"(, "device_ip": "127.0.0.2")")); });
}

TEST(Placement, TellsJobsOnOneServerApartByTheirTables) {
  const auto on_device = [](int device) {
    return place_by_table(fmt::format(R"({{"server_list": [{{"server_id": "127.0.0.2",
        "device": [{{"rank_id": 0, "device_id": {}}}, {{"rank_id": 1}}]}}]}})",
                                      device));
  };
  EXPECT_EQ(on_device(0).meeting, "");
  EXPECT_EQ(on_device(0).job, on_device(0).job);
  EXPECT_NE(on_device(0).job, on_device(2).job);
}

}  // namespace
}  // namespace tutti::test
