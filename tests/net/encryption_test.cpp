// TLS between ranks: what it hides, whom it refuses, and what it notices.
#include <linux/if_ether.h>

#include <openssl/ssl.h>
#include <thread>

#include "net/tcp/tcp_link.hpp"
#include "support/conformance.hpp"
#include "support/environment.hpp"
#include "support/namespaces.hpp"

namespace tutti::test {
namespace {

// The authorities "ours" and "theirs", each with a certificate for a rank.
class Certificates {
 public:
  Certificates() {
    if (mkdtemp(folder_.data()) == nullptr) throw std::runtime_error("cannot make a folder");
    const std::string script = "cd " + folder_ + R"( && exec 2>log && set -e
      new='openssl req -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes'
      for name in ours theirs; do
        $new -x509 -subj /CN=$name-ca -keyout $name-ca.key -out $name-ca.pem
        $new -subj /CN=$name -keyout $name.key -out $name.csr
        openssl x509 -req -in $name.csr -CA $name-ca.pem -CAkey $name-ca.key -set_serial 1 -out $name.pem
      done
      openssl pkey -in ours.key -aes128 -passout pass:word -out locked.key
      mkdir trusted; cp ours-ca.pem trusted; openssl rehash trusted)";
    // NOLINTNEXTLINE(bugprone-command-processor): the commands are the test's own.
    if (std::system(script.c_str()) != 0) throw std::runtime_error("openssl cannot make certificates");
  }
  Certificates(const Certificates&) = delete;
  Certificates& operator=(const Certificates&) = delete;
  ~Certificates() {
    std::error_code unused;
    std::filesystem::remove_all(folder_, unused);
  }

  std::string path(std::string_view name) const { return fmt::format("{}/{}", folder_, name); }
  std::string setting(std::string_view own, std::string_view authority = "ours-ca.pem") const {
    return fmt::format("cert={0}.pem,key={0}.key,ca={1}", path(own), path(authority));
  }

 private:
  std::string folder_ = std::filesystem::temp_directory_path() / "tutti-test-XXXXXX";
};

Options as_host(int index) { return {.timeout_seconds = 20, .host = "host" + std::to_string(index)}; }

// Everything that crosses loopback, in a network of this process's own, while the job runs.
std::string record_job(const std::function<void(const Id&, int rank)>& body) {
  enter_own_loopback();
  const int tap = socket(AF_PACKET, SOCK_DGRAM, htons(ETH_P_ALL));
  if (tap < 0) throw std::runtime_error("cannot record packets");
  const Id id = create_id();
  std::vector<Child> ranks;
  ranks.reserve(3);
  for (int rank = 0; rank < 3; ++rank) ranks.emplace_back([&] { body(id, rank); });
  std::string packets;
  std::jthread recorder([&](const std::stop_token& stop) {
    std::string packet(1 << 17, '\0');
    for (pollfd watched{tap, POLLIN, 0}; poll(&watched, 1, 20) > 0 || !stop.stop_requested();)
      packets.append(packet, 0, std::max<ssize_t>(recv(tap, packet.data(), packet.size(), MSG_DONTWAIT), 0));
  });
  for (Child& rank : ranks) rank.expect_success();
  recorder = {};
  return packets;
}

TEST(Encryption, HidesDataRostersAndErrors) {
  if (kForksOnce) GTEST_SKIP() << "ThreadSanitizer cannot follow a fork of several threads";
  if (!may_enter_namespaces(CLONE_NEWNET)) GTEST_SKIP() << "this user may not create network namespaces";
  const auto repeated = [](std::string_view words, std::size_t bytes) {
    std::vector<std::uint8_t> text(bytes);
    for (std::size_t at = 0; at < bytes; ++at) text[at] = words[at % words.size()];
    return text;
  };
  const auto talk = [&](const Id& id, int rank) {
    Options options = as_host(rank);
    options.nickname = "in the roster";
    const Comm world(id, rank, 3, options);
    const Comm comm = *world.split(0);
    for (const auto& [words, bytes] : {std::pair{"in a short call", 101}, {"on a rail", 3'000'001}}) {
      for (int call = 0; call < 3; ++call) {
        auto text = repeated(rank == 0 ? words : "-", bytes);
        comm.broadcast(text, 0);
        EXPECT_TRUE(text == repeated(words, bytes));
      }
    }
    auto text = repeated(rank == 1 ? "in a message" : "-", 77);
    if (rank == 1) comm.send(text, 2);
    if (rank == 2) comm.recv(text, 1);
    comm.barrier();
    Words words(5 + rank);
    expect_error(
        TUTTI_MISMATCH, {"disagree"}, [&] { world.all_reduce(words); }, 20s);
  };
  const Certificates certificates;
  for (const std::string& tls : {std::string("off"), std::string("secret"), certificates.setting("ours")}) {
    Child([&] {
      setenv("TUTTI_TLS", tls.c_str(), 1);
      setenv("TUTTI_SOCKETS", "2", 1);
      const std::string packets = record_job(talk);
      EXPECT_GT(packets.size(), 100'000U);
      for (const char* words : {"in the roster", "in a short call", "on a rail", "in a message", "disagree"})
        EXPECT_EQ(packets.find(words) != std::string::npos, tls == "off") << words << " with " << tls;
    }).expect_success();
  }
}

TEST(Encryption, TakesCertificatesFromGloosVariablesAndFromAFolder) {
  const Certificates certificates;
  const Variable tls("TUTTI_TLS", certificates.setting("ours"));
  const Id id = create_id();
  in_children(3, [&](int rank) {
    if (rank == 1) setenv("TUTTI_TLS", certificates.setting("ours", "trusted").c_str(), 1);
    if (rank == 2) {
      unsetenv("TUTTI_TLS");
      setenv("GLOO_DEVICE_TRANSPORT", "TCP_TLS", 1);
      setenv("GLOO_DEVICE_TRANSPORT_TCP_TLS_CERT", certificates.path("ours.pem").c_str(), 1);
      setenv("GLOO_DEVICE_TRANSPORT_TCP_TLS_PKEY", certificates.path("ours.key").c_str(), 1);
      expect_error(TUTTI_INVALID_ARGUMENT, {"GLOO_DEVICE_TRANSPORT", "_CA_FILE"}, [&] { Comm(id, rank, 3); });
      setenv("GLOO_DEVICE_TRANSPORT_TCP_TLS_CA_FILE", certificates.path("ours-ca.pem").c_str(), 1);
    }
    expect_collectives(Comm(id, rank, 3, as_host(rank)), 50'001);
  });
}

// Rank 0 has made the id, and is waiting when rank 1 comes.
void expect_both_told(const std::string& first, const std::string& second,
                      const std::vector<std::string>& words) {
  const Variable tls("TUTTI_TLS", first);
  const Id id = create_id();
  in_children(2, [&](int rank) {
    if (rank == 1) setenv("TUTTI_TLS", second.c_str(), 1);
    if (rank == 1) std::this_thread::sleep_for(kPromptly / 10);
    expect_error(
        TUTTI_MISMATCH, words, [&] { Comm(id, rank, 2, as_host(rank)); }, 10s);
  });
}

TEST(Encryption, TellsBothSidesThatTheirModesDiffer) {
  const Certificates certificates;
  expect_both_told("secret", "off", {"TUTTI_TLS is 'off'", "but 'secret'"});
  expect_both_told("off", "secret", {"TUTTI_TLS is 'secret'", "but 'off'"});
  expect_both_told(certificates.setting("ours"), "secret", {"TUTTI_TLS is 'secret'", "but 'certificates'"});
}

TEST(Encryption, TellsBothSidesOfACertificateThatIsNotTrusted) {
  const Certificates certificates;
  for (const std::string& wrong :
       {certificates.setting("theirs"), certificates.setting("ours", "theirs-ca.pem")})
    expect_both_told(certificates.setting("ours"), wrong, {"TLS handshake failed", "TUTTI_TLS", "authority"});
}

TEST(Encryption, NamesTwoRanksThatTrustOnlyTheFirst) {
  const Certificates certificates;
  const std::string trusts_both = ",ca=" + certificates.path("theirs-ca.pem");
  const Variable tls("TUTTI_TLS", certificates.setting("ours") + trusts_both);
  const Id id = create_id();
  in_children(3, [&](int rank) {
    if (rank > 0) setenv("TUTTI_TLS", certificates.setting(rank == 1 ? "ours" : "theirs").c_str(), 1);
    expect_error(
        TUTTI_MISMATCH, {"do not accept each other", "TUTTI_TLS"},
        [&] {
          const Comm comm(id, rank, 3, as_host(rank));
          comm.barrier();
        },
        10s);
  });
}

TEST(Encryption, KeepsItsCertificatesForLaterCommunicators) {
  std::optional<Certificates> certificates(std::in_place);
  const Variable tls("TUTTI_TLS", certificates->setting("ours"));
  const Id id = create_id();
  in_children(3, [&](int rank) {
    const Comm comm(id, rank, 3, as_host(rank));
    comm.barrier();
    if (rank == 0) certificates.reset();
    comm.barrier();
    expect_usable(*comm.split(0));
  });
}

TEST(Encryption, OutlivesTheProgramsOpenssl) {
  if (kSanitized) GTEST_SKIP() << "what OpenSSL has left is leaked";
  const Variable tls("TUTTI_TLS", "secret");
  const Id id = create_id();
  in_children(2, [&](int rank) {
    const Comm comm(id, rank, 2, as_host(rank));
    comm.barrier();
    // This is what its exit handler does. The peer's first message then meets the service thread.
    if (rank == 0) OPENSSL_cleanup();
    const Word word = 5;
    if (rank == 1) std::this_thread::sleep_for(100ms);
    if (rank == 0) std::this_thread::sleep_for(400ms);
    const tutti_status status = tutti_send(comm.get(), &word, 1, TUTTI_U32, 1 - rank, 0);
    if (rank == 0) expect_status(status, TUTTI_UNSUPPORTED, {"OpenSSL has ended"});
  });
}

TEST(Encryption, RefusesWhatItCannotObey) {
  const Certificates certificates;
  const auto expect_refusal = [](tutti_status status, const std::string& tls,
                                 const std::vector<std::string>& words, const Options& options = {}) {
    const Id id = create_id();
    const Variable variable("TUTTI_TLS", tls);
    expect_error(
        status, words, [&] { Comm(id, 0, 1, options); }, 10s);
  };
  const auto with_key = [&](std::string_view key) {
    return fmt::format("cert={},key={},ca={}", certificates.path("ours.pem"), certificates.path(key),
                       certificates.path("ours-ca.pem"));
  };
  for (const char* text :
       {"on", "cert=a,key=b", "cert=a,cert=a,key=b,ca=c", "cert=a,key=b,ca=", "cert=a,key=b,ca=c,d"})
    expect_refusal(TUTTI_INVALID_ARGUMENT, text, {"TUTTI_TLS", "cert=FILE"});
  expect_refusal(TUTTI_INVALID_ARGUMENT, certificates.setting("nosuch"), {"nosuch.pem", "No such file"});
  expect_refusal(TUTTI_INVALID_ARGUMENT, certificates.setting("ours", "ours.csr"), {"authority", "ours.csr"});
  expect_refusal(TUTTI_INVALID_ARGUMENT, with_key("theirs.key"), {"theirs.key", "own key"});
  expect_refusal(TUTTI_INVALID_ARGUMENT, with_key("locked.key"), {"locked.key", "passphrase"});
  expect_refusal(TUTTI_UNSUPPORTED, "secret", {"TLS", "shm+fabric"}, {.transport = "shm+fabric"});
}

TEST(Encryption, NeedsASecretThatCannotBeGuessed) {
  const core::Descriptor holder = core::listen_at({core::Address::loopback(AF_INET), {19'501, 19'700}});
  const std::string port = std::to_string(core::local_address(holder).port);
  in_children(2, [&](int rank) {
    setenv("TUTTI_TLS", "secret", 1);
    setenv("TUTTI_RANK", std::to_string(rank).c_str(), 1);
    setenv("TUTTI_WORLD_SIZE", "2", 1);
    // The holder keeps other tests from this port, and is at another address.
    setenv("TUTTI_MEETING", ("127.0.0.2:" + port).c_str(), 1);
    unsetenv("TUTTI_TOKEN");
    expect_error(
        TUTTI_INVALID_ARGUMENT, {"guessed", "TUTTI_TOKEN"}, [&] { Comm::from_env(as_host(rank)); }, 10s);
    expect_error(
        TUTTI_INVALID_ARGUMENT, {"guessed"}, [&] { Comm(create_id(), rank, 2, as_host(rank)); }, 10s);
    setenv("TUTTI_TOKEN", "long and random", 1);
    expect_usable(Comm::from_env(as_host(rank)));
  });
}

TEST(Encryption, FailsACallWhoseBytesWereAltered) {
  const Variable tls("TUTTI_TLS", "secret");
  const Id id = create_id();
  in_children(2, [&](int rank) {
    const Comm comm(id, rank, 2, as_host(rank));
    comm.barrier();
    Words words = words_of(rank, 33);
    if (rank == 0) {
      comm.recv(words, 1);
      EXPECT_TRUE(same(words, words_of(1, 33)));
      return expect_error(
          TUTTI_PEER_LOST, {"rank 1", "altered"}, [&] { comm.recv(words, 1); }, 10s);
    }
    const std::set<int> before = own_tcp_sockets();
    comm.send(words, 0);
    // A record that is well formed, but was not made with the session's key.
    const std::string record = std::string("\x17\x03\x03\x00\x40", 5) + std::string(0x40, 'x');
    for (const int socket : own_tcp_sockets())
      if (!before.contains(socket)) send(socket, record.data(), record.size(), MSG_NOSIGNAL);
    EXPECT_TRUE(eventually([&] { return comm.status() != TUTTI_OK; }));
  });
}

// Both ends in one thread, so that the socket fills while a batch of records is half written.
TEST(Encryption, CountsOnlyWhatTheKernelHasAndOutlastsChangesOfKey) {
  core::Settings settings;
  settings.tls.mode = core::TlsMode::secret;
  const auto tls = core::TlsContext::of(settings);
  const core::Secret secret = core::Secret::random();
  core::TcpLink reader({}, false);
  const core::Listener listener(
      {core::Address::loopback(AF_INET)}, 1,
      {[&](std::uint64_t) { return secret; },
       [&](std::uint64_t, const core::Listener::Admit& admit) { reader.accept(admit); }, tls});
  core::TcpLink writer([&] { return core::ConnectTarget{listener.address(), 1, 0, secret, tls}; }, true);
  ASSERT_TRUE(eventually([&] { return writer.try_to_connect(); }));

  Words sent = words_of(3, 5'000'011);
  Words received(sent.size());
  const auto rest = [](Words& words, std::size_t done, std::size_t most) {
    return iovec{reinterpret_cast<char*>(words.data()) + done,
                 std::min(most, words.size() * sizeof(Word) - done)};
  };
  std::size_t written = 0;
  std::size_t read = 0;
  for (int call = 0; written < sent.size() * sizeof(Word); ++call) {
    // First more short records than two keys last for.
    const iovec offer = rest(sent, written, written < 240'000 ? 7 : SIZE_MAX);
    const std::size_t taken = writer.write({&offer, 1});
    written += taken;
    if (taken == offer.iov_len && written < sent.size() * sizeof(Word)) continue;
    ASSERT_TRUE(eventually([&] {
      for (std::size_t bytes = 1; bytes > 0 && read < written; read += bytes) {
        std::vector<pollfd> watched;
        reader.watch(watched, POLLIN);
        const iovec room = rest(received, read, 10'007);
        bytes = poll(watched.data(), watched.size(), 0) > 0 ? reader.read({&room, 1}) : 0;
      }
      return read >= written;
    })) << "after call "
        << call << ": " << reader.fault();
  }
  EXPECT_TRUE(same(received, sent));
}

}  // namespace
}  // namespace tutti::test
