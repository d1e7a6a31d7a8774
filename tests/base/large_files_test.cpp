// Files within the stated limits, read with little memory.
#include <sys/resource.h>

#include <fstream>

#include "support/environment.hpp"
#include "support/job.hpp"

namespace tutti::test {
namespace {

std::string repeated(std::string_view piece, std::size_t bytes) {
  std::string text;
  while (text.size() < bytes) text += piece;
  return text;
}

void allow_further_memory(std::size_t bytes) {
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const rlimit limit{pages * sysconf(_SC_PAGESIZE) + bytes, RLIM_INFINITY};
  ASSERT_EQ(setrlimit(RLIMIT_AS, &limit), 0);
}

// With twelve times its length the file gets its verdict, and with twice its length an error.
void expect_read_in_proportion(const std::string& text, const std::string& verdict,
                               const std::function<tutti_status(const char*)>& read) {
  const TemporaryFile file(text);
  in_children(2, [&](int is_short) {
    allow_further_memory((is_short != 0 ? 2 : 12) * text.size());
    const tutti_status status = read(file.path().c_str());
    if (status == TUTTI_SYSTEM_ERROR && is_short != 0)
      return expect_status(status, status, {"out of memory"});
    expect_status(status, TUTTI_INVALID_ARGUMENT, {verdict});
  });
}

constexpr std::size_t kFileBytes = 3 << 20;

tutti_status read_as_rank_table(const char* file) {
  tutti_job job{};
  job.size = sizeof job;
  return tutti_job_from_rank_table(&job, file, 0);
}

tutti_status read_as_plan(const char* file) {
  tutti_plan* plan = nullptr;
  return tutti_plan_load(&plan, file);
}

TEST(LargeFiles, AWideOrDeepRankTableTakesMemoryInProportion) {
  for (const std::string& entry :
       {std::string("{},"), std::string("0,"), repeated("[", 30) + repeated("]", 30) + ","})
    expect_read_in_proportion(R"({"server_list": [)" + repeated(entry, kFileBytes) + "0]}",
                              "the limit is 16384", read_as_rank_table);
}

TEST(LargeFiles, APlanWithManyKeysTakesMemoryInProportion) {
  std::string text = R"({"version": 1, "steps": [])";
  while (text.size() < kFileBytes) text += fmt::format(R"(,"{:x}":0)", text.size());
  expect_read_in_proportion(text + "}", "keys; the limit", read_as_plan);
}

TEST(LargeFiles, XmlTakesMemoryInProportion) {
  for (const char* tag : {"<a>", "<a/>x"})
    expect_read_in_proportion("<algo>" + repeated(tag, kFileBytes), "tags in", read_as_plan);
  expect_read_in_proportion("<algo>" + repeated("\n", kFileBytes) + "</algo>", "coll is missing",
                            read_as_plan);
  expect_read_in_proportion("<algo>" + repeated(R"(<step s="1" type="nop"/>)", kFileBytes) + "</algo>",
                            "coll is missing", read_as_plan);
}

TEST(LargeFiles, ATuningTableTakesMemoryInProportion) {
  expect_read_in_proportion(R"({"comment": [)" + repeated("[],", kFileBytes) + "0]}", "not a tuning table",
                            [](const char* file) {
                              const Variable tuning("TUTTI_TUNING", file);
                              tutti_comm* comm = nullptr;
                              return tutti_comm_create_all(&comm, 1, nullptr);
                            });
}

void expect_refuted_cheaply(const std::string& text, const std::string& verdict) {
  const TemporaryFile file(text);
  in_children(1, [&](int) {
    allow_further_memory(32 << 20);
    tutti_plan* plan = nullptr;
    expect_status(tutti_plan_load(&plan, file.path().c_str()), TUTTI_REFUTED, {verdict});
  });
}

TEST(LargeFiles, XmlThatDeclaresMuchAndDoesNothingIsRefutedCheaply) {
  constexpr int kGpus = 8192;
  std::string gpus;
  for (int gpu = 0; gpu < kGpus; ++gpu)
    gpus += fmt::format(R"(<gpu id="{}"><tb id="0" send="-1" recv="-1"/></gpu>)", gpu);
  const auto program = [&](const char* collective, int in_place) {
    return fmt::format(R"(<algo coll="{}" ngpus="{}" nchunksperloop="{}" inplace="{}">{}</algo>)", collective,
                       kGpus, kGpus * 256, in_place, gpus);
  };
  for (const char* collective : {"alltoall", "allgather", "gather"}) {
    expect_refuted_cheaply(program(collective, 0), "out[0] of rank 0 is never written");
    expect_refuted_cheaply(program(collective, 1), "out[1] of rank 0 is never written");
  }
  expect_refuted_cheaply(program("reducescatter", 1), "out[0] of rank 0 is never written");
  expect_refuted_cheaply(program("scatter", 1), "out[0] of rank 1 is never written");
}

}  // namespace
}  // namespace tutti::test
