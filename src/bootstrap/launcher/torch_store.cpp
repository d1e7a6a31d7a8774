// A client of the TCPStore that torchrun's agent keeps at MASTER_ADDR and MASTER_PORT.
#include <span>

#include "base/text.hpp"
#include "bootstrap/launcher/channel.hpp"
#include "bootstrap/launcher/connection.hpp"
#include "bootstrap/launcher/detection.hpp"
#include "net/secret.hpp"
#include "net/tcp/socket.hpp"

namespace tutti::core {
namespace {

// A request is one of these, and then its arguments. Numbers are in the host's byte order, and a text or a
// list follows its length, which has 64 bits.
enum class StoreQuery : std::uint8_t { validate = 0, set = 1, get = 3, check = 5 };
constexpr std::uint32_t kStoreMagic = 0x3c85f7ce;
constexpr std::uint64_t kLongestStoreValue = 1024;
constexpr std::size_t kProbeKeyLength = 64;

template <class Number>
std::string store_number(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string store_text(const std::string& text) { return store_number<std::uint64_t>(text.size()) + text; }

class StoreClient {
 public:
  StoreClient(const std::string& endpoint, Seconds timeout)
      : socket_(connect_to_launcher(endpoint, "MASTER_ADDR and MASTER_PORT", timeout)),
        connection_(socket_.get(), "torchrun's store at " + endpoint, timeout) {
    try {
      connection_.send(store_number(StoreQuery::validate) + store_number(kStoreMagic));
      // With no store, rank 0 holds its meeting at this port, and drops a stranger who has said enough.
      has(std::array{std::string(kProbeKeyLength, '/')});
    } catch (const Error& error) {
      if (error.status() != TUTTI_PEER_LOST) throw;
      throw ChannelUnavailable(error.what());
    }
  }

  Address own_address() const { return local_address(socket_); }

  void set(const std::string& key, const std::string& value) const {
    connection_.send(store_number(StoreQuery::set) + store_text(key) + store_text(value));
  }

  bool has(std::span<const std::string> keys) const {
    std::string request = store_number(StoreQuery::check) + store_number<std::uint64_t>(keys.size());
    for (const std::string& key : keys) request += store_text(key);
    connection_.send(request);
    const std::string lacks_one = connection_.receive(1);
    if (lacks_one[0] != 0 && lacks_one[0] != 1) connection_.refuse(lacks_one);
    return lacks_one[0] == 0;
  }

  // Empty if the key is not there.
  std::string get(const std::string& key) const {
    if (!has({&key, 1})) return "";
    connection_.send(store_number(StoreQuery::get) + store_text(key));
    std::uint64_t length = 0;
    connection_.receive(sizeof length).copy(reinterpret_cast<char*>(&length), sizeof length);
    if (length > kLongestStoreValue) connection_.refuse(fmt::format("a value of {} bytes", length));
    return connection_.receive(length);
  }

 private:
  Descriptor socket_;
  LauncherConnection connection_;
};

// The store outlives restarts, and the programs that a script runs one after another. So a rank takes only a
// text that it has seen offered and has answered, and that rank 0 has confirmed since.
class TorchStoreChannel final : public LauncherChannel {
 public:
  std::string broadcast(const Broadcast& request) override {
    const StoreClient store(master_endpoint(), request.timeout);
    const std::string key = fmt::format("/tutti/{:016x}", Secret::from_text(request.job).sign("key"));
    if (request.rank == 0 ? offer(store, key, request) : answer(store, key, request)) return text_;

    std::vector<int> absent;
    for (int rank = 1; rank < request.ranks && !text_.empty(); ++rank)
      if (!store.has(std::array{answer_key(key, rank)})) absent.push_back(rank);
    if (absent.empty()) absent = {0};
    fail(TUTTI_TIMEOUT, "{} of {} did not join within {} s; all ranks must reach torchrun's store at {}",
         name_ranks(absent), request.ranks, request.timeout.count(), master_endpoint());
  }

 private:
  static constexpr std::string_view kOffered = "offered ";
  static constexpr std::string_view kConfirmed = "confirmed ";

  std::string answer_key(const std::string& key, int rank) const {
    return fmt::format("{}/{:016x}/{}", key, Secret::from_text(text_).sign("key"), rank);
  }

  bool offer(const StoreClient& store, const std::string& key, const Broadcast& request) {
    text_ = request.make_text(store.own_address());
    std::vector<std::string> answers;
    for (int rank = 1; rank < request.ranks; ++rank) answers.push_back(answer_key(key, rank));
    store.set(key, std::string(kOffered) + text_);
    if (!ask_until([&] { return store.has(answers); }, request.timeout)) return false;
    store.set(key, std::string(kConfirmed) + text_);
    // A write has no answer, and might be lost with the connection.
    return store.has({&key, 1});
  }

  bool answer(const StoreClient& store, const std::string& key, const Broadcast& request) {
    const auto is_confirmed = [&] {
      const std::string state = store.get(key);
      if (state.starts_with(kOffered) && state.substr(kOffered.size()) != text_) {
        text_ = state.substr(kOffered.size());
        store.set(answer_key(key, request.rank), "1");
      }
      return state == std::string(kConfirmed) + text_;
    };
    return ask_until(is_confirmed, request.timeout);
  }

  // The latest that this rank has offered or answered.
  std::string text_;
};

}  // namespace

std::unique_ptr<LauncherChannel> make_torch_store_channel() { return std::make_unique<TorchStoreChannel>(); }

}  // namespace tutti::core
