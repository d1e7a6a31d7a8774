// The PMI-1 wire protocol of Hydra and of Slurm's pmi2 plug-in: lines of NAME=VALUE words. The launcher has
// one connection for each rank, which an MPI library in this process may use before or after Tutti does.
#include "bootstrap/launcher/pmi.hpp"

#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <filesystem>

#include "base/network_text.hpp"
#include "base/text.hpp"
#include "bootstrap/launcher/channel.hpp"
#include "bootstrap/launcher/connection.hpp"
#include "net/local_socket.hpp"

namespace tutti::core {
namespace {

// A descriptor that others may close, and whose number may then be given to another file.
struct SharedSocket {
  static SharedSocket of(int number) {
    struct stat status {};
    return {number, fstat(number, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0};
  }
  bool is_open() const { return inode != 0 && of(number).inode == inode; }

  int number = -1;
  ino_t inode = 0;
};

std::string_view pmi_field(std::string_view line, std::string_view name) {
  for (const std::string_view word : split(line, ' '))
    if (const auto halves = cut(word, '='); halves && halves->before == name) return halves->after;
  return "";
}

std::string pmi_answer(const LauncherConnection& connection, std::string_view command) {
  std::string line = connection.receive_line();
  if (pmi_field(line, "cmd") != command || parse_integer(pmi_field(line, "rc")).value_or(0) != 0)
    connection.refuse(line);
  return line;
}

std::string pmi_request(const LauncherConnection& connection, const std::string& words,
                        std::string_view answer) {
  connection.send(fmt::format("cmd={}\n", words));
  return pmi_answer(connection, answer);
}

// Hydra kills the job if a rank that has spoken ends without `finalize`, and closes the connection after it.
// So that word waits until the process exits, and is left to MPI_Finalize where the program calls that.
struct PendingFinalize {
  SharedSocket socket;
  ProcessMark mark;
};
std::atomic<const PendingFinalize*> pending_finalize{nullptr};

// It runs after the program's exit handlers and static destructors, one of which may call MPI_Finalize.
[[gnu::destructor]] void finalize_pmi() try {
  const PendingFinalize* const pending = pending_finalize.exchange(nullptr);
  if (pending != nullptr && !pending->mark.inherited() && pending->socket.is_open())
    pmi_request({pending->socket.number, "the launcher", Seconds{1}}, "finalize", "finalize_ack");
} catch (...) {
  // The launcher then reports the rank.
}

// A rank that fails must not hide that from the launcher, since its peers may be waiting for it inside MPI.
void skip_finalize_after_failure(int status, void* /*unused*/) {
  if (status != 0) pending_finalize = nullptr;
}

bool has_mpi_library() {
  const auto is_mpi = [](dl_phdr_info* library, std::size_t /*size*/, void* /*unused*/) {
    const std::string_view path = library->dlpi_name;
    const std::string_view name = path.substr(path.rfind('/') + 1);
    return name.starts_with("libmpi") || name.starts_with("libpmi.") || name.starts_with("libpmi2.") ? 1 : 0;
  };
  return dl_iterate_phdr(is_mpi, nullptr) != 0;
}

// One that an MPI library has made to the launcher at `endpoint`.
std::optional<int> other_connection_to(std::string_view endpoint, int own) {
  const std::vector<Address> launcher = resolve(endpoint, "PMI_PORT", {});
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    const auto number = static_cast<int>(parse_integer(entry.path().filename().string()).value_or(own));
    sockaddr_storage storage{};
    auto* const peer = reinterpret_cast<sockaddr*>(&storage);
    if (socklen_t length = sizeof storage;
        number != own && getpeername(number, peer, &length) == 0 &&
        std::ranges::count(launcher, Address::from_socket_address(peer)) != 0)
      return number;
  }
  return std::nullopt;
}

class PmiChannel final : public LauncherChannel {
 public:
  JobSize job_size(Seconds timeout) override {
    open(timeout);
    if (ranks_ == 0) throw ChannelUnavailable("the launcher gives no size");
    return {ranks_};
  }

  std::string broadcast(const Broadcast& request) override {
    if (!in_barrier_) open(request.timeout);
    const LauncherConnection launcher = connection(request.timeout);
    if (!in_barrier_) {
      space_ = pmi_field(pmi_request(launcher, "get_my_kvsname", "my_kvsname"), "kvsname");
      if (request.rank == 0)
        pmi_request(launcher, fmt::format("put {} value={}", key(), request.make_text({})), "put_result");
      launcher.send("cmd=barrier_in\n");
      in_barrier_ = true;
    }
    if (!launcher.await_input())
      fail(TUTTI_TIMEOUT,
           "not all of the {} ranks joined within {} s; the launcher's barrier does not say which",
           request.ranks, request.timeout.count());
    in_barrier_ = false;
    pmi_answer(launcher, "barrier_out");
    std::string text(pmi_field(pmi_request(launcher, "get " + key(), "get_result"), "value"));
    ++broadcasts_;
    return text;
  }

 private:
  std::string key() const { return fmt::format("kvsname={} key=tutti-{}", space_, broadcasts_); }
  LauncherConnection connection(Seconds timeout) const {
    return {socket_.number, "the launcher's PMI server", timeout};
  }

  void open(Seconds timeout) {
    const bool has_port = environment("PMI_FD").empty();
    const SharedSocket socket = SharedSocket::of(has_port ? connect_to_port(timeout) : inherited_socket());
    if (socket.inode == socket_.inode) return;
    socket_ = socket;
    try {
      if (has_port) name_rank(connection(timeout));
      pmi_request(connection(timeout), "init pmi_version=1 pmi_subversion=1", "response_to_init");
    } catch (const Error& error) {
      socket_ = {};
      if (error.status() != TUTTI_PEER_LOST) throw;
      throw ChannelUnavailable(
          fmt::format("{}, perhaps after an earlier program of this rank", error.what()));
    }
    if (has_port && socket_.number != own_socket_.get()) return;
    [[maybe_unused]] static const int hooked = on_exit(skip_finalize_after_failure, nullptr);
    pending_finalize = &finalize_.emplace(PendingFinalize{socket_, {}});
  }

  static int inherited_socket() {
    if (!pmi_server_process())
      throw ChannelUnavailable("PMI_FD is closed, perhaps by MPI_Finalize or by a parent process");
    // Only Hydra sets this variable. Slurm answers one `init` for each rank, and MPI_Init needs that one.
    if (environment("MPI_LOCALNRANKS").empty() && has_mpi_library())
      throw ChannelUnavailable("this launcher's PMI serves one library, and the program has loaded MPI");
    return static_cast<int>(parse_integer(environment("PMI_FD")).value_or(-1));
  }

  // Hydra answers a rank's barriers on its newest connection, so one that MPI has made must stay the newest.
  int connect_to_port(Seconds timeout) {
    const std::string_view endpoint = environment("PMI_PORT");
    if (!parse_endpoint(endpoint))
      throw ChannelUnavailable(fmt::format("PMI_PORT is '{}'; it must be {}", endpoint, kEndpointSyntax));
    if (const auto other = other_connection_to(endpoint, own_socket_.get())) return *other;
    if (!own_socket_) own_socket_ = connect_to_launcher(endpoint, "PMI_PORT", timeout);
    return own_socket_.get();
  }

  // The launcher then gives the size, the rank and a debugging flag.
  void name_rank(const LauncherConnection& launcher) {
    pmi_request(launcher, fmt::format("initack pmiid={}", parse_integer(environment("PMI_ID")).value_or(0)),
                "initack");
    for (int setting = 0; setting < 3; ++setting)
      if (const auto size = parse_integer(pmi_field(pmi_answer(launcher, "set"), "size")))
        ranks_ = static_cast<int>(*size);
  }

  Descriptor own_socket_;
  SharedSocket socket_;
  std::optional<PendingFinalize> finalize_;
  int ranks_ = 0;
  std::string space_;
  int broadcasts_ = 0;
  bool in_barrier_ = false;
};

}  // namespace

std::optional<int> pmi_server_process() {
  const auto number = static_cast<int>(parse_integer(environment("PMI_FD")).value_or(-1));
  sockaddr_storage peer{};
  socklen_t length = sizeof peer;
  // Launchers use a pair of sockets, which have no names.
  if (number < 0 || getpeername(number, reinterpret_cast<sockaddr*>(&peer), &length) != 0 ||
      peer.ss_family != AF_UNIX || length != sizeof peer.ss_family)
    return std::nullopt;
  const auto maker = peer_credentials(number);
  return maker && maker->pid != getpid() ? std::optional(maker->pid) : std::nullopt;
}

std::unique_ptr<LauncherChannel> make_pmi_channel() { return std::make_unique<PmiChannel>(); }

}  // namespace tutti::core
