#include "net/routes.hpp"
#include "support/environment.hpp"

namespace tutti::test {
namespace {

using namespace core;

Address literal(std::string_view text) { return Address::from_literal(text).value_or(Address{}); }

// The names of the chosen interfaces of an invented host, with a * for IPv6.
std::string chosen(const Variables& variables) {
  const std::vector<Interface> host{
      {"virbr0", literal("198.18.0.1"), 120},  {"lo", literal("127.0.0.1"), 104},
      {"docker0", literal("198.18.1.1"), 120}, {"eth2", literal("198.18.2.1"), 120, false},
      {"eth1", literal("2001:db8::1"), 64},    {"eth1", literal("192.0.2.1"), 120},
      {"eth10", literal("198.51.100.1"), 121}, {"ib0", literal("203.0.113.1"), 120}};
  std::string names;
  for (const Address& address : choose_addresses(host, settings_with(variables))) {
    const auto found = std::ranges::find(host, address, &Interface::address);
    names += fmt::format("{}{}{}", names.empty() ? "" : " ",
                         found == host.end() ? address.describe() : found->name,
                         address.family() == AF_INET6 ? "*" : "");
  }
  return names;
}

TEST(Addresses, AreEquivalentInOneSubnetOrWhereNamed) {
  const std::vector<Interface> host{{"lo", literal("127.0.0.1"), 104},
                                    {"ib0", literal("192.0.2.1"), 120},
                                    {"ib1", literal("192.0.2.2"), 120},
                                    {"ib2", literal("198.51.100.1"), 120},
                                    {"ib3", literal("192.0.2.3"), 120, false}};
  const auto equivalent = [&](const char* own, const Variables& variables) {
    return equivalent_addresses({literal(own).ip, 9}, host, settings_with(variables));
  };
  const std::vector neighbour{literal("192.0.2.2")};
  EXPECT_EQ(equivalent("192.0.2.1", {}), neighbour);
  EXPECT_EQ(equivalent("192.0.2.1", {{"NCCL_SOCKET_IFNAME", "ib"}}), neighbour);
  EXPECT_EQ(equivalent("192.0.2.1", {{"TUTTI_SOCKET_IFNAME", "ib0,ib2"}}),
            std::vector{literal("198.51.100.1")});
  EXPECT_TRUE(equivalent("192.0.2.1", {{"TUTTI_SOCKET_IFNAME", "^ib1"}}).empty());
  EXPECT_TRUE(equivalent("127.0.0.1", {{"TUTTI_SOCKET_IFNAME", "ib"}}).empty());
}

TEST(Addresses, PairInterfacesThatShareASubnet) {
  const std::vector<Interface> host{
      {"lo", literal("127.0.0.1"), 104},           {"docker0", literal("198.18.1.1"), 120},
      {"eth0", literal("192.0.2.1"), 120},         {"eth0", literal("2001:db8::1"), 64},
      {"eth1", literal("198.51.100.1"), 120},      {"eth2", literal("198.51.100.2"), 120},
      {"eth3", literal("198.18.2.1"), 120, false}, {"bridge", literal("198.18.3.1"), 120}};
  const auto routes = [&](const char* main, const std::vector<const char*>& offers,
                          const Variables& variables = {}) {
    std::vector<Address> offered(offers.size() + 1);
    std::ranges::transform(offers, offered.begin(), [](const char* text) {
      return Address{literal(text).ip, 9};
    });
    std::string text;
    for (const RailRoute& route :
         routes_to({literal(main).ip, 9}, offered, rail_interfaces(host, settings_with(variables))))
      text += fmt::format("{}>{} ", route.from ? route.from->name : "", route.address.describe());
    return text;
  };
  EXPECT_EQ(routes("192.0.2.7", {"192.0.2.7", "198.51.100.7", "198.51.100.8", "198.51.100.9"}),
            ">192.0.2.7:9 eth1>198.51.100.7:9 eth2>198.51.100.8:9 ");
  EXPECT_EQ(routes("203.0.113.7", {"198.18.1.7", "198.18.2.7", "198.18.3.1", "203.0.113.8", "192.0.2.7"}),
            ">203.0.113.7:9 eth0>192.0.2.7:9 ");
  EXPECT_EQ(routes("192.0.2.7", {"198.18.1.7", "198.51.100.7"}, {{"TUTTI_SOCKET_IFNAME", "eth0,docker"}}),
            ">192.0.2.7:9 docker0>198.18.1.7:9 ");
  EXPECT_EQ(routes("192.0.2.1", {"198.51.100.7"}), ">192.0.2.1:9 ");
}

TEST(Addresses, SurviveTheTripThroughASocketAddress) {
  for (const std::string_view text : {"192.0.2.1:258", "[2001:db8::1]:65535"}) {
    const Address address = resolve(text, "X", {}).at(0);
    sockaddr_storage storage{};
    const socklen_t length = address.to_socket_address(storage);
    EXPECT_EQ(length, text.starts_with('[') ? sizeof(sockaddr_in6) : sizeof(sockaddr_in));
    EXPECT_EQ(storage.ss_family, address.family());
    EXPECT_EQ(reinterpret_cast<const sockaddr_in&>(storage).sin_port, htons(address.port));
    EXPECT_EQ(Address::from_socket_address(reinterpret_cast<const sockaddr*>(&storage)).describe(), text);
  }
}

TEST(Addresses, KnowLiteralsAndLoopback) {
  EXPECT_EQ(Address::loopback(AF_INET, 5).describe(), "127.0.0.1:5");
  EXPECT_EQ(Address::loopback(AF_INET6, 5).describe(), "[::1]:5");
  for (const char* text : {"127.9.9.9", "::1", "::ffff:127.0.0.1"})
    EXPECT_TRUE(literal(text).is_loopback()) << text;
  for (const char* text : {"192.0.2.127", "::7f00:1"}) EXPECT_FALSE(literal(text).is_loopback()) << text;
  for (const char* text : {"", "beef", "1.2.3", "1.2.3.256", "10.0.*.*", "[::1]", "127.0.0.1:80"})
    EXPECT_FALSE(Address::from_literal(text)) << text;
}

TEST(Addresses, AreLookedUpByName) {
  EXPECT_EQ(resolve("localhost:80", "X", {}).at(0), Address::loopback(AF_INET, 80));
  expect_refused({"NCCL_COMM_ID is '[::1]'", "[IPV6]:PORT"}, [] { resolve("[::1]", "NCCL_COMM_ID", {}); });
}

TEST(Interfaces, FollowNcclsOrder) {
  EXPECT_EQ(chosen({}), "ib0 eth1 eth10 eth1* docker0 lo virbr0 eth2");
  EXPECT_THAT(chosen({{"TUTTI_MEETING", "198.51.100.127:1"}}), testing::StartsWith("ib0 eth10 eth1 "));
  EXPECT_THAT(chosen({{"TUTTI_MEETING", "198.51.100.128:1"}}), testing::StartsWith("ib0 eth1 eth10 "));
  EXPECT_THAT(choose_addresses({}, {}), testing::ElementsAre(Address::loopback(AF_INET)));
}

TEST(Interfaces, AreFiltered) {
  EXPECT_EQ(chosen({{"TUTTI_SOCKET_IFNAME", "lo,eth1"}}), "lo eth1 eth10 eth1*");
  EXPECT_EQ(chosen({{"TUTTI_SOCKET_IFNAME", "=eth1"}}), "eth1 eth1*");
  EXPECT_EQ(chosen({{"TUTTI_SOCKET_IFNAME", "^eth,ib"}}), "docker0 lo virbr0");
  EXPECT_EQ(chosen({{"TUTTI_SOCKET_IFNAME", "^=eth1,ib,lo"}}), "ib0 eth10 docker0 virbr0 eth2");
  EXPECT_EQ(chosen({{"TUTTI_SOCKET_FAMILY", "AF_INET6"}}), "eth1*");
  EXPECT_EQ(chosen({{"HCCL_IF_IP", "198.51.100.1"}}), "eth10");
  EXPECT_EQ(chosen({{"HCCL_IF_IP", "127.0.0.2"}}), "127.0.0.2:0");
}

TEST(Interfaces, AreListedIfNoneMatches) {
  expect_refused({"NCCL_SOCKET_IFNAME==eth;", "eth1 (2001:db8::1, 192.0.2.1)", "lo (127.0.0.1)"}, [] {
    chosen({{"NCCL_SOCKET_IFNAME", "=eth"}});
  });
  expect_refused({"HCCL_IF_IP=192.0.2.2", "ib0"}, [] { chosen({{"HCCL_IF_IP", "192.0.2.2"}}); });
  expect_refused({"=ib with HCCL_SOCKET_FAMILY=AF_INET6"}, [] {
    chosen({{"HCCL_SOCKET_IFNAME", "ib"}, {"HCCL_SOCKET_FAMILY", "AF_INET6"}});
  });
}

TEST(Interfaces, ComeFromTheSystem) {
  EXPECT_EQ(own_addresses(settings_with({{"TUTTI_SOCKET_IFNAME", "=lo"}})).at(0), Address::loopback(AF_INET));
  const std::vector<Interface> interfaces = system_interfaces();
  const auto loopback = std::ranges::find(interfaces, Address::loopback(AF_INET), &Interface::address);
  ASSERT_NE(loopback, interfaces.end());
  EXPECT_EQ(loopback->prefix_bits, 96 + 8);
}

}  // namespace
}  // namespace tutti::test
