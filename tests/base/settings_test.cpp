#include <cmath>

#include "base/text.hpp"
#include "support/environment.hpp"

namespace tutti::test {
namespace {

using namespace core;

TEST(Text, KeepsWholeCharactersAndNoControls) {
  EXPECT_EQ(printable("añ环🙂"), "añ环🙂");
  EXPECT_EQ(printable("añ环🙂", 3), "añ环...");
  EXPECT_EQ(printable("\x1b[\xff\xc0\xaf \xe7\x8e"),
            "?[??? "
            "??");
  std::array<char, 6> field{};
  set_text(field, "añ环");
  EXPECT_EQ(text_in(field), "añ");
}

TEST(Settings, HaveDefaults) {
  const Settings settings = settings_with({{"TUTTI_LOG", ""}, {"HCCL_ALGO", " "}});
  EXPECT_EQ(settings.staging_bytes, kDefaultStagingBytes);
  EXPECT_EQ(settings.timeout.count(), 600);
  EXPECT_EQ(settings.connect_timeout.count(), 600);
  EXPECT_EQ(settings.log_level, LogLevel::warn);
  EXPECT_EQ(settings.transport, (TransportChoice{true, TransportChoice::Wire::tcp}));
  EXPECT_EQ(settings.reproducible, Reproducible::by_default);
  EXPECT_EQ(settings.wait, WaitPolicy::automatic);
  EXPECT_EQ(settings.ports, PortRange{});
  EXPECT_EQ(settings.source_of("TUTTI_ALGO"), "TUTTI_ALGO");
}

TEST(Settings, ReadOurOwnVariables) {
  const Settings settings = settings_with({{"TUTTI_TRANSPORT", "shm+fabric"},
                                           {"TUTTI_REPRODUCIBLE", "0"},
                                           {"TUTTI_WAIT", "sleepy"},
                                           {"TUTTI_LOG", "error"},
                                           {"TUTTI_SOCKET_IFNAME", "^=lo"},
                                           {"TUTTI_SOCKET_FAMILY", "AF_INET6"},
                                           {"TUTTI_PORTS", "5000-5009"},
                                           {"TUTTI_MEETING", "[::1]:7"},
                                           {"TUTTI_HOST", "a"},
                                           {"TUTTI_POD", "b"}});
  EXPECT_EQ(settings.transport, (TransportChoice{true, TransportChoice::Wire::fabric}));
  EXPECT_EQ(name_of(settings.transport), "shm+fabric");
  EXPECT_EQ(settings.reproducible, Reproducible::off);
  EXPECT_EQ(settings.wait, WaitPolicy::sleepy);
  EXPECT_EQ(settings.log_level, LogLevel::warn);
  EXPECT_EQ(settings.interfaces, "^=lo");
  EXPECT_EQ(settings.family, AF_INET6);
  EXPECT_EQ(settings.ports, (PortRange{5000, 5009}));
  EXPECT_EQ(settings.meeting, "[::1]:7");
  EXPECT_EQ(settings.host + settings.pod, "ab");
}

TEST(Settings, PreferOptionsThenOurNamesThenAliases) {
  const auto expect_staging = [](const Settings& settings, std::size_t mebibytes, const char* source,
                                 bool alias) {
    EXPECT_EQ(settings.staging_bytes, mebibytes * kMiB);
    EXPECT_EQ(settings.source_of("TUTTI_BUFFSIZE"), source);
    EXPECT_EQ(settings.is_from_alias("TUTTI_BUFFSIZE"), alias);
  };
  Variables variables{{"NCCL_BUFFSIZE", "2097152"}};
  expect_staging(settings_with(variables), 2, "NCCL_BUFFSIZE", true);
  variables["HCCL_BUFFSIZE"] = "3";
  expect_staging(settings_with(variables), 3, "HCCL_BUFFSIZE", true);
  variables = {{"HCCL_BUFFSIZE", "malformed"}, {"TUTTI_BUFFSIZE", "4M"}, {"TUTTI_HOST", "a"}};
  expect_staging(settings_with(variables), 4, "TUTTI_BUFFSIZE", false);

  const tutti_options options{sizeof options, 0, 5 * kMiB, nullptr, "tcp", "b", "c", nullptr, "d"};
  const Settings settings = settings_with(variables, &options);
  expect_staging(settings, 5, "options->staging_bytes", false);
  EXPECT_EQ(settings.transport, (TransportChoice{false, TransportChoice::Wire::tcp}));
  EXPECT_EQ(settings.host + settings.pod + settings.nickname, "bcd");
}

TEST(Settings, ApplyAChildsTimeoutToItsStartUpUnlessItsOptionsGiveBoth) {
  tutti_options options = TUTTI_OPTIONS_INIT;
  options.timeout_seconds = 7;
  const Settings parent = settings_with({{"TUTTI_CONNECT_TIMEOUT", "60"}});
  EXPECT_EQ(amend_settings(parent, &options).connect_timeout, Seconds(7));
  const std::array<const char*, 2> texts{"TUTTI_CONNECT_TIMEOUT=90", nullptr};
  options.variables = texts.data();
  EXPECT_EQ(amend_settings(parent, &options).connect_timeout, Seconds(90));
}

TEST(Settings, TakeVariablesFromOptionsBeforeTheEnvironment) {
  std::array<const char*, 3> texts{"HCCL_BUFFSIZE=3", "TUTTI_WAIT=", nullptr};
  tutti_options options = TUTTI_OPTIONS_INIT;
  options.variables = texts.data();
  const Settings settings = settings_with({{"TUTTI_BUFFSIZE", "4M"}, {"TUTTI_WAIT", "awake"}}, &options);
  EXPECT_EQ(settings.staging_bytes, 3 * kMiB);
  EXPECT_EQ(settings.wait, WaitPolicy::awake);
  texts[1] = "TUTTI_WIAT=awake";
  expect_refused({"TUTTI_WIAT", "no setting"}, [&] { settings_with({}, &options); });
}

TEST(Settings, GiveStartUpADeadline) {
  const Settings shared = settings_with({{"TUTTI_TIMEOUT", "7"}});
  EXPECT_EQ(shared.connect_timeout.count(), 7);
  EXPECT_EQ(shared.source_of("TUTTI_CONNECT_TIMEOUT"), "TUTTI_TIMEOUT");
  const Settings apart = settings_with({{"HCCL_EXEC_TIMEOUT", "17"}, {"HCCL_CONNECT_TIMEOUT", "120"}});
  EXPECT_EQ(apart.timeout.count(), 17);
  EXPECT_EQ(apart.connect_timeout.count(), 120);
  const Settings endless = settings_with({{"HCCL_EXEC_TIMEOUT", "0"}});
  EXPECT_TRUE(std::isinf(endless.timeout.count()));
  EXPECT_EQ(endless.connect_timeout.count(), 600);
}

TEST(Aliases, KeepBuffersInRange) {
  EXPECT_EQ(settings_with({{"HCCL_BUFFSIZE", "512"}}).staging_bytes, kDefaultStagingBytes);
  EXPECT_EQ(settings_with({{"HCCL_BUFFSIZE", "17592186044416"}}).staging_bytes, kDefaultStagingBytes);
  EXPECT_EQ(settings_with({{"NCCL_BUFFSIZE", "4096"}}).staging_bytes, kMinStagingBytes);
  EXPECT_EQ(settings_with({{"NCCL_BUFFSIZE", "8589934592"}}).staging_bytes, kMaxStagingBytes);
}

TEST(Aliases, TranslateWords) {
  EXPECT_EQ(settings_with({{"HCCL_DETERMINISTIC", "False"}}).reproducible, Reproducible::by_default);
  EXPECT_EQ(settings_with({{"HCCL_DETERMINISTIC", "TRUE"}}).reproducible, Reproducible::insisted);
  EXPECT_EQ(settings_with({{"HCCL_DETERMINISTIC", "strict"}}).reproducible, Reproducible::insisted);
  EXPECT_EQ(settings_with({{"HCCL_OP_EXPANSION_MODE", "AIV"}}).wait, WaitPolicy::awake);
  EXPECT_EQ(settings_with({{"HCCL_OP_EXPANSION_MODE", "AI_CPU"}}).wait, WaitPolicy::sleepy);
  EXPECT_EQ(settings_with({{"NCCL_DEBUG", "Info"}}).log_level, LogLevel::info);
  EXPECT_EQ(settings_with({{"NCCL_DEBUG", "TRACE"}}).log_level, LogLevel::debug);
  EXPECT_EQ(settings_with({{"NCCL_DEBUG", "VERSION"}}).log_level, LogLevel::warn);
  EXPECT_EQ(settings_with({{"HCCL_OP_BASE_FFTS_MODE_ENABLE", "True"}}).algorithm, "");
}

TEST(Aliases, TranslateNetworkChoices) {
  EXPECT_EQ(settings_with({{"HCCL_IF_IP", "::1"}, {"HCCL_SOCKET_IFNAME", "eth"}}).interfaces, "::1");
  EXPECT_EQ(settings_with({{"NCCL_SOCKET_IFNAME", "=lo"}}).interfaces, "=lo");
  EXPECT_EQ(settings_with({{"NCCL_SOCKET_FAMILY", "AF_INET"}}).family, AF_INET);
  EXPECT_EQ(settings_with({{"NCCL_COMM_ID", "localhost:9"}}).meeting, "localhost:9");
  EXPECT_EQ(settings_with({{"HCCL_IF_BASE_PORT", "50000"}}).ports, (PortRange{50000, 50031}));
  EXPECT_EQ(settings_with({{"HCCL_IF_BASE_PORT", "65520"}}).ports, (PortRange{65520, 65535}));
  const auto ports_for = [](const char* ranges) {
    return settings_with({{"HCCL_HOST_SOCKET_PORT_RANGE", ranges}, {"HCCL_IF_BASE_PORT", "50000"}}).ports;
  };
  EXPECT_EQ(ports_for("auto"), PortRange{});
  EXPECT_EQ(ports_for("2000-2002,3002-3003,3000,3001,4000"), (PortRange{3000, 3003}));
}

TEST(Aliases, TranslateHcclAlgorithms) {
  const Variables cases{{"level0:ring", "ring+auto+auto"},
                        {"level0:fullmesh; level1:H-D_R;", "mesh+halving_doubling+auto"},
                        {"level2:NB;level1:NHR_V1;level0:null", "auto+nhr+bruck"},
                        {"level0:NA;level1:pipeline", "auto+ring+auto/pipelined"},
                        {"level0:ring;level1:AHC;level2:NHR", "ring+bruck"},
                        {"level0:NA;level3:ring", ""},
                        {"send=level1:ring/allreduce=level0:NA", ""},
                        {"allreduce=level0:NA;level1:NB/alltoall=level1:pairwise",
                         "all_reduce:auto+bruck+auto,all_to_all:auto+pairwise+auto"},
                        {"reducescatter=level0:NA/others=level1:NHR", "auto+nhr+auto,reduce_scatter:auto"}};
  for (const auto& [theirs, ours] : cases)
    EXPECT_EQ(settings_with({{"HCCL_ALGO", theirs}}).algorithm, ours) << theirs;
}

Settings settings_with_option(const std::string& assignment) {
  const std::array<const char*, 2> variables{assignment.c_str(), nullptr};
  tutti_options options = TUTTI_OPTIONS_INIT;
  options.variables = variables.data();
  return settings_with({}, &options);
}

TEST(Aliases, OfNcclNeverChangeASum) {
  EXPECT_EQ(settings_with({{"NCCL_ALGO", "Ring"}}).algorithm, "");
  EXPECT_EQ(settings_with({{"NCCL_BUFFSIZE", "1"}, {"TUTTI_REPRODUCIBLE", "0"}}).staging_bytes,
            kDefaultStagingBytes);
}

TEST(Aliases, OfNcclNeverChangeTheSumOfAChild) {
  const Settings parent = settings_with({{"NCCL_BUFFSIZE", "1"}});
  tutti_options options = TUTTI_OPTIONS_INIT;
  EXPECT_EQ(amend_settings(parent, &options).staging_bytes, kMinStagingBytes);
  options.algorithm = "ring";
  EXPECT_EQ(amend_settings(parent, &options).staging_bytes, kDefaultStagingBytes);
}

TEST(Aliases, AboutTheNetworkGiveWayIfMalformed) {
  const Settings settings = settings_with({{"HCCL_IF_IP", "eth0"},
                                           {"NCCL_SOCKET_IFNAME", "lo"},
                                           {"NCCL_COMM_ID", ":9"},
                                           {"HCCL_IF_BASE_PORT", "80"}});
  EXPECT_EQ(settings.interfaces, "lo");
  EXPECT_EQ(settings.meeting, "");
  EXPECT_EQ(settings.ports, PortRange{});
  EXPECT_EQ(settings.passed_over.size(), 3U);
}

TEST(Aliases, TranslateNcclAlgorithms) {
  const Variables cases{{"Ring", "ring"},
                        {"ring;AllReduce:TREE", "ring,all_reduce:double_tree"},
                        {"allgather:PAT,NVLS", "all_gather:bruck"},
                        {"^Tree,PAT", "ring"},
                        {"Ring,Tree", ""},
                        {"CollnetDirect", ""},
                        {"ring;reduce:nvls", "ring,reduce:auto"}};
  for (const auto& [theirs, ours] : cases)
    EXPECT_EQ(settings_with_option("NCCL_ALGO=" + theirs).algorithm, ours) << theirs;
}

TEST(Settings, NameAMalformedValueAndWhatIsAllowed) {
  const std::vector<std::array<std::string, 3>> cases{
      {"TUTTI_TRANSPORT", "udp", "shm+fabric"},
      {"TUTTI_REPRODUCIBLE", "2", "0 or 1"},
      {"TUTTI_CONNECT_TIMEOUT", "0", "above 0"},
      {"TUTTI_PORTS", "9-8", "FIRST-LAST"},
      {"TUTTI_PORTS", "65536", "65535"},
      {"TUTTI_MEETING", "localhost", "HOST:PORT"},
      {"TUTTI_MEETING", "::1:80", "[IPV6]:PORT"},
      {"TUTTI_MEETING", "tcp://localhost:80", "HOST:PORT"},
      {"TUTTI_SOCKET_IFNAME", "=^lo", "[^][=]NAME"},
      {"NCCL_SOCKET_IFNAME", "^", "[^][=]NAME"},
      {"NCCL_COMM_ID", "localhost:0", "from 1"},
      {"NCCL_DEBUG", "LOUD", "TRACE"},
      {"NCCL_BUFFSIZE", "-1", "bytes"},
      {"HCCL_BUFFSIZE", "0", "MiB"},
      {"HCCL_BUFFSIZE", "200M", "MiB"},
      {"HCCL_DETERMINISTIC", "1", "strict"},
      {"HCCL_OP_EXPANSION_MODE", "aiv", "AIV"},
      {"HCCL_EXEC_TIMEOUT", "-1", "is '-1'"},
      {"HCCL_IF_IP", "eth0", "IPv4"},
      {"HCCL_IF_IP", "1234", "IPv4"},
      {"HCCL_IF_BASE_PORT", "80", "1024"},
      {"HCCL_HOST_SOCKET_PORT_RANGE", "2000,x", "FIRST-LAST"},
      {"HCCL_SOCKET_FAMILY", "6", "AF_INET6"},
      {"HCCL_ALGO", "/", "LEVEL:ALGORITHM"},
      {"HCCL_ALGO", "ring", "LEVEL:ALGORITHM"},
      {"HCCL_ALGO", "level1:Ring", "'Ring'; choose from NA, null, ring"},
      {"HCCL_ALGO", "level4:ring", "level3"},
      {"HCCL_ALGO", "level1:ring;level1:NB", "level1 twice"},
      {"HCCL_ALGO", "sum=level1:ring", "allreduce"},
      {"HCCL_ALGO", "reduce=", "no level"},
      {"HCCL_ALGO", "reduce=level0:null", "level0:NA"},
      {"HCCL_ALGO", "reduce=level1:NB/reduce=level1:NB", "reduce twice"},
      {"HCCL_ALGO", "level1:NB/reduce=level1:NB", "others=level1:NB"},
      {"NCCL_ALGO", "butterfly", "ring, tree"},
      {"NCCL_ALGO", "sum:ring", "allreduce"},
      {"NCCL_ALGO", "allreduce:", "no algorithm"},
      {"NCCL_ALGO", "ring;tree", "first entry"}};
  for (const auto& each : cases) {
    expect_refused({each[0], each[2]}, [&] { settings_with_option(each[0] + "=" + each[1]); });
    if (each[0].starts_with("TUTTI_"))
      expect_refused({each[0], each[2]}, [&] { settings_with({{each[0], each[1]}}); });
  }
}

}  // namespace
}  // namespace tutti::test
