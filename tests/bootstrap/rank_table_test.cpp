#include "bootstrap/rank_table.hpp"

#include <sys/stat.h>

#include "base/types.hpp"
#include "support/environment.hpp"

namespace tutti::test {
namespace {

using namespace core;
using testing::ElementsAre;

// In these tables ' stands for ".
constexpr std::string_view kPods = R"({'version': '1.2', 'status': 'completed', 'server_count': '2',
  'server_list': [
    {'server_id': '127.0.0.3', 'host_ip': 'reserve', 'device': [{'rank_id': '2', 'device_id': '0'}]},
    {'server_id': 'a', 'host_ip': '127.0.0.2', 'host_nic_ip': 'reserve', 'device': [
      {'rank_id': '1', 'device_id': '5', 'device_ip': '127.0.1.1'},
      {'rank_id': '0', 'device_id': '4', 'host_port': '7000'}]}],
  'super_pod_list': [{'super_pod_id': 'p', 'server_list': [{'server_id': 'a'}]},
                     {'super_pod_id': 'q', 'server_list': [{'server_id': '127.0.0.3'}]}]})";

constexpr std::string_view kVersion2 = R"({'version': '2.0', 'rank_count': 2, 'rank_list': [
  {'rank_id': 1, 'device_id': 3, 'level_list': [{'net_layer': 0, 'net_instance_id': 'b'}]},
  {'rank_id': 0, 'host_port': 7000, 'level_list': [{'net_layer': 1, 'net_instance_id': 'p'},
                                                   {'net_layer': 0, 'net_instance_id': 'a'}]}]})";

constexpr std::string_view kLegacy = R"({'status': 'completed', 'group_count': '2', 'group_list': [
  {'instance_count': '1', 'instance_list': [
    {'pod_name': 'x', 'server_id': 'a', 'devices': [{'device_id': '6'}, {'device_id': '7'}]}]},
  {'instance_list': [{'rank_id': '3', 'server_id': 'b', 'devices': [{'device_id': '1'}]},
                     {'rank_id': '2', 'server_id': 'b', 'devices': [{'device_id': '0'}]}]}]})";

std::string replaced(std::string_view original, std::string_view from, std::string_view to) {
  std::string text(original);
  for (std::size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
  return text;
}

RankTable read(std::string_view text) {
  return read_rank_table(TemporaryFile(replaced(text, "'", "\"")).path(), "TABLE");
}

std::string in_utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : u"\ufeff" + std::u16string(text))
    for (const int shift : {big_endian ? 8 : 0, big_endian ? 0 : 8})
      bytes += static_cast<char>(unit >> shift);
  return bytes;
}

std::string table_of(int ranks) {
  std::string devices;
  for (int rank = 0; rank < ranks; ++rank)
    devices += fmt::format("{}{{'rank_id': {}}}", rank == 0 ? "" : ",", rank);
  return fmt::format("{{'server_list': [{{'server_id': 0, 'device': [{}]}}]}}", devices);
}

TEST(RankTables, HoldServersAndPods) {
  const RankTable table = read(kPods);
  EXPECT_THAT(table.ranks,
              ElementsAre(TableRank{"a", "p", "127.0.0.2", 7000}, TableRank{"a", "p", "127.0.0.2", {}},
                          TableRank{"127.0.0.3", "q", "127.0.0.3", {}}));
  EXPECT_TRUE(table.spans_servers());
  EXPECT_FALSE(read(table_of(2)).spans_servers());
  EXPECT_EQ(read(replaced(kPods, "127.0.0.3", "0.0.0.0")).ranks[2].host_ip, "");
}

TEST(RankTables, ComeInVersion2AndTheLegacyForm) {
  EXPECT_THAT(read(kVersion2).ranks, ElementsAre(TableRank{"a", "p", "", 7000}, TableRank{"b", "", "", {}}));
  EXPECT_THAT(read(kLegacy).ranks, ElementsAre(TableRank{"a", "", "", {}}, TableRank{"a", "", "", {}},
                                               TableRank{"b", "", "", {}}, TableRank{"b", "", "", {}}));
}

TEST(RankTables, AreReadAsPeopleSaveThem) {
  const RankTable plain = read(kPods);
  const std::u16string wide(kPods.begin(), kPods.end());
  const std::string reordered =
      replaced(kPods, "'version': '1.2', 'status': 'completed'", "'status':'completed','version':'1.2'");
  for (const std::string& text :
       {"\xef\xbb\xbf" + replaced(kPods, "\n", "\r\n"), replaced(kPods, "\n", " // [{\n"),
        in_utf16(wide, false), in_utf16(wide, true), reordered}) {
    EXPECT_EQ(read(text).ranks, plain.ranks) << text;
    EXPECT_EQ(read(text).hash, plain.hash) << text;
  }
  for (const auto& [from, to] :
       Variables{{"'2'", "2"}, {"'1.2'", "1.2"}, {"'5'", "5.0"}, {"'4'", "' 4 '"}, {"'reserve'", "null"}})
    EXPECT_EQ(read(replaced(kPods, from, to)).ranks, plain.ranks) << to;
  EXPECT_NE(read(replaced(kPods, "'5'", "'6'")).hash, plain.hash);
  const auto label =
      in_utf16(u"{'server_list': [{'server_id': '\u00e9', 'device': [{'rank_id': 0}]}]}", false);
  EXPECT_EQ(read(label).ranks[0].server, "\xc3\xa9");
}

TEST(RankTables, NameThePathAndTheCause) {
  struct Case {
    std::string_view table, from, to;
    std::string message;
  };
  const std::vector<Case> cases{
      {kPods, "'1.2'", "'1.1'", "$.version is '1.1'; it must be 1.0, 1.2 or 2.0"},
      {kPods, "completed", "initializing", "$.status is 'initializing'"},
      {kPods, "count': '2'", "count': '3'", "$.server_count is '3'; it must be 2"},
      {kPods, "'rank_id': '1'", "'rank_id': 'one'",
       "$.server_list[1].device[0].rank_id is 'one'; it must be a whole"},
      {kPods, "'rank_id': '1'", "'rank_id': -1", "rank_id is -1"},
      {kPods, "'rank_id': '1'", "'rank_id': 1.5", "rank_id is 1.5"},
      {kPods, "'rank_id': '1'", "'rank_id': true", "rank_id is true"},
      {kPods, "'rank_id': '1'", "'rank_id': 4294967297", "rank_id is 4294967297"},
      {kPods, "'rank_id': '1'", "'rank_id': 2", "gives rank 2, as does $.server_list[0].device[0].rank_id"},
      {kPods, "'rank_id': '1'", "'rank_id': 3", "rank 1 is missing"},
      {kPods, "'rank_id': '1'", "'rank': 1", "$.server_list[1].device[0].rank_id is missing"},
      {kPods, "'rank_id': '1',", "'rank_id': '1'",
       "near $.server_list[1].device[0].rank_id: parse error at line 5"},
      {kPods, "7000", "70000", "host_port is '70000'; it must be a whole number from 1 to 65535"},
      {kPods, "'a', 'host_ip'", "'127.0.0.3', 'host_ip'", "so is $.server_list[0].server_id"},
      {kPods, "[{'server_id': 'a'}]", "[{'server_id': 'z'}]",
       "$.super_pod_list[0].server_list[0].server_id is 'z'"},
      {kPods, "[{'server_id': 'a'}]", "[]", "$.server_list[1].server_id is 'a'; add that server to a pod"},
      {kPods, "[{'server_id': 'a'}]", "{}", "server_list is an object; it must be a list"},
      {kPods, "'127.0.0.3'}]", "'a'}]", "that server is already in pod"},
      {kPods, "'q'", "'p'", "so is $.super_pod_list[0].super_pod_id"},
      {kVersion2, "count': 2", "count': 8", "$.rank_count is 8"},
      {kVersion2, "layer': 1", "layer': 0", "$.rank_list[1].level_list[1].net_layer is 0"},
      {kVersion2, "layer': 0", "layer': 2", "$.rank_list[0].level_list lacks net_layer 0"},
      {kLegacy, "'3'", "'1'", "$.group_list[1].instance_list[0].rank_id gives rank 1"},
      {kLegacy, "count': '1'", "count': '2'", "$.group_list[0].instance_count"},
      {kLegacy, "group_list", "prefill_device_list", "not a rank table"}};
  for (const Case& each : cases)
    expect_refused({"TABLE '/", replaced(each.message, "'", "\"")},
                   [&] { read(replaced(each.table, each.from, each.to)); });
  expect_refused({"$ is a list; it must be an object"}, [] { read("[]"); });
  expect_refused({"$.server_list holds no ranks"}, [] { read(table_of(0)); });
  expect_refused({"invalid JSON"}, [] { read(kPods.substr(0, 100)); });
  expect_refused({"empty"}, [] { read("\n"); });
  expect_refused({"not valid UTF-16"}, [] { read(in_utf16(u"['\xd800']", false)); });
  expect_refused({"zero byte"}, [] { read(table_of(1) + std::string(1, 0) + "rest"); });
  expect_refused({"save it as UTF-8"}, [] { read("['\xf6']"); });
}

TEST(RankTables, HaveLimits) {
  EXPECT_EQ(std::ssize(read(table_of(kMaxRanks)).ranks), kMaxRanks);
  expect_refused({fmt::format("the limit is {}", kMaxRanks)}, [] { read(table_of(kMaxRanks + 1)); });

  const auto nested = [](std::size_t depth) {
    return fmt::format("{{'x': {}{}, {}", std::string(depth - 1, '['), std::string(depth - 1, ']'),
                       table_of(1).substr(1));
  };
  EXPECT_EQ(read(nested(32)).ranks.size(), 1U);
  expect_refused({"$.x[0][0]", "32 levels"}, [&] { read(nested(33)); });

  const TemporaryFile file("{");
  std::filesystem::resize_file(file.path(), 16 * kMiB + 1);
  expect_refused({"16 MiB"}, [&] { read_rank_table(file.path(), "TABLE"); });
}

TEST(RankTables, MustBeRegularFiles) {
  const TemporaryFile file("");
  std::filesystem::remove(file.path());
  expect_refused({file.path(), "No such file"}, [&] { read_rank_table(file.path(), "TABLE"); });
  ASSERT_EQ(mkfifo(file.path().c_str(), 0600), 0);
  expect_refused({"not a regular file"}, [&] { read_rank_table(file.path(), "TABLE"); });
}

}  // namespace
}  // namespace tutti::test
