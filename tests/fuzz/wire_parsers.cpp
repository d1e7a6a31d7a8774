// All sockets here are this process's own, on loopback. No address in an input is ever called.
#include <netinet/in.h>

#include <thread>

#include "bootstrap/client.hpp"
#include "bootstrap/rendezvous.hpp"
#include "bootstrap/server.hpp"
#include "control/messages.hpp"
#include "fuzz/parser.hpp"
#include "net/ofi/reorder_buffer.hpp"
#include "p2p/matcher.hpp"
#include "rma/service.hpp"
#include "watchdog/flight_recorder.hpp"
#include "watchdog/wait_chain.hpp"

namespace tutti::test {
namespace {

using namespace core;

constexpr std::uint64_t kRealm = 7;
constexpr int kRanks = 3;
constexpr int kPatienceInMilliseconds = 1000;

template <class... Values>
std::string packed(const Values&... values) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
  return bytes;
}

// Zeros stand in for what is missing.
template <class T>
T unpack(std::string_view& input) {
  T value{};
  input.remove_prefix(input.copy(reinterpret_cast<char*>(&value), sizeof value));
  return value;
}

template <class... Values>
std::string message(MessageType type, const Values&... values) {
  const std::string body = packed(values...);
  return packed(static_cast<std::uint32_t>(type), static_cast<std::uint32_t>(body.size())) + body;
}

const Settings& tcp_settings() {
  static const Settings settings = [] {
    Settings made = load_settings(nullptr);
    made.transport.shares_memory = false;
    made.staging_bytes = kMinStagingBytes;
    made.interfaces = "127.0.0.1";
    return made;
  }();
  return settings;
}

PeerInfo peer_info_of(int rank) {
  static const PeerInfo own = describe_self(0, tcp_settings());
  PeerInfo peer_info = own;
  peer_info.rank = rank;
  peer_info.host = rank;
  return peer_info;
}

void parse_id(std::string_view input) {
  auto id = unpack<tutti_id>(input);
  // A fuzzer could never guess the checksum.
  const auto bytes = std::as_writable_bytes(std::span(id.bytes));
  const std::uint64_t checksum = keyed_hash({}, bytes.first(bytes.size() - sizeof checksum));
  if (input.empty()) std::memcpy(bytes.last(sizeof checksum).data(), &checksum, sizeof checksum);
  const UniqueId unique_id = UniqueId::from_id(id);
  for (const Address& address : unique_id.meeting_place.addresses) address.describe();
  unique_id.listen_spec({});
  UniqueId::from_id(unique_id.to_id());
}

std::vector<std::string> id_samples() {
  const MeetingPlace meeting_place{.keeper = MeetingPlace::Keeper::id_maker,
                                   .addresses = {Address::loopback(AF_INET6, 9)}};
  return {packed(UniqueId{{}, {}}.to_id()), packed(UniqueId{{}, meeting_place}.to_id())};
}

void await(pollfd watched) { poll(&watched, 1, kPatienceInMilliseconds); }

// Returns once the other side has hung up.
void say_and_leave(const Descriptor& socket, std::string_view input) {
  await({socket.get(), POLLOUT, 0});
  send(socket.get(), input.data(), input.size(), MSG_NOSIGNAL);
  shutdown(socket.get(), SHUT_WR);
  std::array<char, kPage> waste{};
  do await({socket.get(), POLLIN, 0});
  while (recv(socket.get(), waste.data(), waste.size(), 0) > 0);
}

void answer_a_caller(std::string_view input) {
  static const Descriptor listener = listen_at({Address::loopback(AF_INET)});
  Connector connector({local_address(listener), kRealm, 0, {}});
  await({listener.get(), POLLIN, 0});
  const Descriptor accepted = accept_from(listener);
  send(accepted.get(), input.data(), input.size(), MSG_NOSIGNAL);
  for (int step = 0; step < 2; ++step) connector.advance();
  while (accept_from(listener)) {
  }
}

// The first byte says whether the rest is a stranger's words, a listener's, or those of a client of the
// meeting.
void parse_handshake(std::string_view input) {
  static const auto* const server = new BootstrapServer(
      {Address::loopback(AF_INET)}, kRealm, [](std::uint64_t) { return Secret(); },
      BootstrapServer::Use::many_times, nullptr);
  const int speaker = unpack<std::uint8_t>(input) % 3;
  if (int error = 0; speaker == 0) return say_and_leave(start_connecting(server->address(), error), input);
  if (speaker == 1) return answer_a_caller(input);
  Connector connector({server->address(), kRealm, random_word(), {}});
  while (connector.advance() < Connector::State::admit) await(connector.watched());
  say_and_leave(connector.take_stream().socket(), input);
}

std::vector<std::string> handshake_samples() {
  const SharedConfig config = SharedConfig::of(0, 2, tcp_settings());
  const std::string opening = "\2" + message(MessageType::config, config);
  return {packed('\0', Hello{.realm = kRealm}, std::uint64_t{}),
          packed('\1', Answer{.knows_realm = 1}, Admission::admit),
          opening + message(MessageType::config, config) +
              message(MessageType::peer_infos, peer_info_of(0), peer_info_of(1)),
          opening + message(MessageType::shared_error, TUTTI_TIMEOUT, 'x')};
}

class Recording final : public Link {
 public:
  explicit Recording(std::string_view bytes) : unread_(bytes) {}

  std::size_t write(std::span<const iovec> /*parts*/) override { return 0; }
  std::size_t read(std::span<const iovec> parts) override {
    const std::size_t bytes = unread_.copy(static_cast<char*>(parts[0].iov_base), parts[0].iov_len);
    unread_.remove_prefix(bytes);
    return bytes;
  }
  bool drained() override { return true; }
  bool may_deliver() const override { return false; }
  void watch(std::vector<pollfd>& /*watched*/, short /*events*/) const override {}
  std::string fault() const override { return ""; }

 private:
  std::string_view unread_;
};

// The meeting's roster and then the messages of the overlay. Whatever has landed in the segment is put into
// words.
void parse_control(std::string_view input) {
  Membership membership(Segment(Segment::create(SharedConfig::of(0, kRanks, tcp_settings()))),
                        peer_info_of(0));
  const Segment& segment = membership.segment();
  Recording recording(input);
  ControlConnection connection(recording);
  const auto roster = connection.receive();
  if (roster) register_distant_ranks(segment, roster->all<PeerInfo>(), {});
  if (segment.header().joined != kRanks - 1) return;
  membership.take_region();
  FlightRecorder calls(segment, 0);
  calls.record(Signature(Routine::barrier, 0, TUTTI_U8, Operator::sum, 0));
  topology_of(std::array{&membership.peer_info(0), &membership.peer_info(1), &membership.peer_info(2)},
              tcp_settings());
  while (const auto message = connection.receive()) apply_message(membership, *message);

  if (const auto shared_error = read_shared_error(segment);
      shared_error && shared_error->status() == TUTTI_OK)
    throw std::logic_error("a failure has the status of success");
  calls.find_mismatch();
  for (int rank = 0; rank < kRanks; ++rank) {
    membership.fate_with_cause(rank);
    calls.history_of(rank, kRecordedCalls);
    if (const auto wait_record = membership.wait_of(rank)) WaitChain(membership, *wait_record).describe();
  }
}

std::vector<std::string> control_samples() {
  const std::string roster = message(MessageType::roster, peer_info_of(1), peer_info_of(2));
  const WaitRecord wait_record{.kind = WaitRecord::Kind::waiting, .length = 1, .next = 2};
  return {roster + message(MessageType::report, Report{.calls = 1, .records = 1}, RecordedCall{1, 2, 3, 0},
                           RankRun{1, 2}),
          roster + message(MessageType::inquiry, std::uint64_t{1}) +
              message(MessageType::shared_error, TUTTI_TIMEOUT, 'x'),
          roster + message(MessageType::wait_record, WaitRecordHeader{1, 2}, wait_record)};
}

void send_on(Link& link, std::string_view input) {
  std::string bytes(input);
  const iovec all{bytes.data(), bytes.size()};
  for (const auto start = Clock::now();
       !bytes.empty() && link.write({&all, 1}) == 0 && Clock::now() - start < Seconds(1);)
    std::this_thread::yield();
}

void take_headers(const RankResources& resources) {
  Matcher matcher(resources);
  std::vector<std::vector<std::byte>> buffers;
  std::deque<Message> messages;
  for (const std::size_t bytes : {std::size_t{0}, std::size_t{5}, 8 * kKiB})
    for (const bool outgoing : {false, true}) {
      const Envelope envelope{
          .bytes = bytes, .peer = 1, .tag = static_cast<int>(bytes % 3), .outgoing = outgoing};
      Message& message = messages.emplace_back(envelope, buffers.emplace_back(bytes).data());
      matcher.enlist(message);
      matcher.post(message);
    }
  Envelope seen;
  for (int round = 0; round < 3; ++round)
    for (Message& message : messages) matcher.pump(message, seen, nullptr);
}

void take_window_frames(const RankResources& resources) {
  // Off the alignment of a counter.
  std::vector<std::byte> memory(101);
  const auto window = std::make_shared<const Window>(Window{1, memory.size() - 1, {{nullptr, &memory[1]}}});
  std::array<std::byte, 8> answer{};
  RmaService service(resources);
  service.expose(window);
  service.with(1, [&](WindowLink& link) {
    link.read({1, 0}, answer);
    try {
      for (int round = 0; round < 3; ++round) link.pump();
    } catch (const Error&) {
      // Another thread may come before the failure is known.
      const std::vector<std::byte> before(memory.begin(), memory.end());
      link.pump();
      if (memory != before) throw std::logic_error("a refused frame was written");
      throw;
    }
  });
}

void take_fabric_frames(std::string_view input) {
  std::vector<std::byte> frame(ofi::kFrameBytes);
  ofi::Chunk chunk{.data = frame.data()};
  std::vector<ofi::Chunk*> released;
  ofi::ReorderBuffer inbox(released);
  while (!input.empty()) {
    const auto position = unpack<ofi::Position>(input);
    const std::size_t bytes = unpack<std::uint16_t>(input) % (ofi::kFrameBytes - sizeof(ofi::FrameHeader));
    inbox.add(ofi::kStreamStart + position, {frame.data(), bytes}, &chunk);
    std::vector<std::byte> out(unpack<std::uint16_t>(input));
    const iovec room{out.data(), out.size()};
    ofi::Cursor cursor({&room, 1});
    out.size() % 2 == 0 ? inbox.read(cursor) : inbox.spill();
  }
}

// The first byte says whether the rest is messages, one-sided requests or a fabric's pieces.
void parse_frames(std::string_view input) {
  const int kind = unpack<std::uint8_t>(input) % 3;
  if (kind == 2) return take_fabric_frames(input);
  const std::vector<RankResources> all_resources = join_all({Secret::random(), {}}, 2, tcp_settings());
  send_on(all_resources[1].network->transport().link(0, kind == 0 ? Lane::messages : Lane::windows), input);
  kind == 0 ? take_headers(all_resources[0]) : take_window_frames(all_resources[0]);
}

std::vector<std::string> frame_samples() {
  const auto header = [](MessageHeader::Kind kind, int tag, std::uint64_t serial, std::uint64_t bytes) {
    return packed(MessageHeader{kind, MessageHeader::kNoChunk, TUTTI_U8, tag, serial, bytes, {}});
  };
  const auto request = [](std::uint64_t kind, WindowAddress address, std::uint64_t bytes) {
    return packed(kind, address, bytes);
  };
  return {'\0' + header(MessageHeader::Kind::whole, 2, 1, 5) + "hello" +
              header(MessageHeader::Kind::grant, 2, 3, 0) +
              header(MessageHeader::Kind::offer, 2, 2, 8 * kKiB) +
              header(MessageHeader::Kind::piece, 2, 2, 5) + "hello",
          '\1' + request(0, {1, 3}, 5) + "hello" + request(1, {0, 8}, 0) + request(1, {1, 7}, 0) +
              request(2, {1, 0}, 9) + request(3, {}, 8) + "8 bytes.",
          '\2' + packed(ofi::Position{9}, std::uint16_t{9}, std::uint16_t{1}, ofi::Position{0},
                        std::uint16_t{9}, std::uint16_t{20})};
}

}  // namespace

std::vector<Parser> wire_parsers() {
  return {{"id", parse_id, id_samples},
          {"handshake", parse_handshake, handshake_samples},
          {"control", parse_control, control_samples},
          {"frames", parse_frames, frame_samples}};
}

}  // namespace tutti::test
