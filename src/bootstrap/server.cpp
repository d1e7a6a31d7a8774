#include "bootstrap/server.hpp"

#include <algorithm>
#include <ranges>

#include "base/text.hpp"
#include "base/types.hpp"
#include "bootstrap/packed_roster.hpp"

namespace tutti::core {

void Meeting::watch(std::vector<pollfd>& watched) const {
  for (const Client& client : clients_) client.connection.watch(watched);
}

void Meeting::attend() {
  for (auto client = clients_.begin(); client != clients_.end();) {
    try {
      receive(*client);
      if (client->connection.is_over()) remove_client(*client);
    } catch (const Error& error) {
      fail(error);
    }
    client = client->connection.is_over() ? clients_.erase(client) : std::next(client);
  }
  if (!succeeded_) announce();
  clients_.remove_if(
      [&](Client& client) { return client.connection.flush() && (succeeded_ || shared_error_); });
}

void Meeting::fail(const Error& shared_error) {
  if (succeeded_ || shared_error_) return;
  shared_error_ = shared_error;
  // Those who come after a timeout are making another attempt.
  forgets_shared_error_ = Clock::now();
  if (shared_error.status() != TUTTI_TIMEOUT)
    forgets_shared_error_ += std::chrono::ceil<Clock::duration>(kGraceForLatecomers);
}

bool Meeting::is_finished() const {
  return clients_.empty() && (!shared_error_ || Clock::now() >= forgets_shared_error_);
}

void Meeting::receive(Client& client) {
  while (const auto message = client.connection.receive()) {
    if (succeeded_ || shared_error_) continue;
    client.received_at = Clock::now();
    client.knows_attendance = false;
    if (message->type == MessageType::shared_error) throw message->shared_error();
    if (message->type == MessageType::config && config_)
      message->first<SharedConfig>().require_same(*config_);
    if (message->type == MessageType::config && !config_) config_ = message->first<SharedConfig>();
    if (message->type == MessageType::peer_infos)
      for (const PeerInfo& peer_info : message->all<PeerInfo>()) register_peer(client, peer_info);
  }
}

void Meeting::register_peer(Client& client, const PeerInfo& peer_info) {
  const int ranks = config_ ? std::min(config_->ranks, kMaxRanks) : 0;
  peer_info.require_sound(ranks);
  if (!peer_infos_.emplace(peer_info.rank, peer_info).second) throw repeated_rank(peer_info.rank, ranks);
  client.ranks.push_back(peer_info.rank);
  // Whoever came first learns at once that there are other hosts. Further news waits for a client's
  // heartbeat.
  clients_.front().knows_attendance &= peer_infos_.size() != clients_.front().ranks.size() + 1;
}

// A client that leaves while alone has found all ranks on its own host.
void Meeting::remove_client(const Client& client) {
  if (succeeded_ || shared_error_) return;
  if (!client.ranks.empty() && client.ranks.size() < peer_infos_.size()) {
    std::vector<int> ranks = client.ranks;
    std::ranges::sort(ranks);
    core::fail(TUTTI_PEER_LOST, "the host of {} left while the communicator was being made",
               name_ranks(ranks));
  }
  for (const int rank : client.ranks) peer_infos_.erase(rank);
  if (clients_.size() == 1) config_.reset();
}

void Meeting::announce() {
  succeeded_ = !shared_error_ && config_ && std::ssize(peer_infos_) == config_->ranks;
  const auto is_due = [&](const Client& client) {
    return client.connection.backlog() == 0 && !client.knows_attendance;
  };
  const auto roster = std::make_shared<std::vector<std::byte>>();
  if (succeeded_) {
    const auto peer_infos = std::views::values(peer_infos_);
    *roster = pack_roster(std::vector(peer_infos.begin(), peer_infos.end()));
  }
  const std::vector<RankRun> present =
      std::ranges::any_of(clients_, is_due) ? attendance() : std::vector<RankRun>();
  for (Client& client : clients_) {
    if (shared_error_) {
      client.connection.enqueue(*shared_error_);
    } else if (succeeded_ && !client.ranks.empty()) {
      client.connection.enqueue_shared(MessageType::roster, roster);
    } else if (is_due(client)) {
      client.connection.enqueue(MessageType::attendance, bytes_in(present));
      client.knows_attendance = true;
    }
  }
}

std::vector<RankRun> Meeting::attendance() const {
  const int ranks = config_ ? std::clamp(config_->ranks, 0, kMaxRanks) : 0;
  const auto heard_since = Clock::now() - meeting_silence(ranks);
  std::vector<bool> attends(ranks);
  for (const Client& client : clients_)
    for (const int rank : client.ranks) attends[rank] = client.received_at > heard_since;
  std::vector<RankRun> runs;
  for (int rank = 0; rank < ranks; ++rank)
    if (attends[rank]) add_to_runs(runs, rank);
  return runs;
}

BootstrapServer::BootstrapServer(const ListenSpec& listen_spec, std::uint64_t realm,
                                 std::function<Secret(std::uint64_t)> secret_of, Use use,
                                 std::shared_ptr<const TlsContext> tls)
    : use_(use),
      listener_(listen_spec, realm,
                {.secret_of = std::move(secret_of),
                 .receive =
                     [this](std::uint64_t topic, const Listener::Admit& admit) {
                       if (Meeting* const meeting = open_meeting_for(topic)) meeting->admit(admit());
                     },
                 .tls = std::move(tls),
                 .note_mismatch =
                     [this](std::uint64_t topic, const Error& error) {
                       if (Meeting* const meeting = open_meeting_for(topic)) meeting->fail(error);
                     }}) {}

Meeting* BootstrapServer::open_meeting_for(std::uint64_t topic) {
  attend();
  if (used_ && use_ == Use::once) return nullptr;
  const auto [first, end] = meetings_.equal_range(topic);
  auto meeting = std::find_if(first, end, [](const auto& entry) { return !entry.second.has_succeeded(); });
  if (meeting == end) meeting = meetings_.emplace(std::piecewise_construct, std::tuple(topic), std::tuple());
  return &meeting->second;
}

void BootstrapServer::refuse_all(const Error& shared_error) {
  const auto lock = loop_->lock();
  shared_error_ = shared_error;
}

bool BootstrapServer::owes_roster() {
  const auto lock = loop_->lock();
  return std::ranges::any_of(meetings_, [](const auto& entry) { return entry.second.has_succeeded(); });
}

bool BootstrapServer::watch(std::vector<pollfd>& watched) {
  for (const auto& [topic, meeting] : meetings_) meeting.watch(watched);
  return !meetings_.empty();
}

void BootstrapServer::attend() {
  for (auto entry = meetings_.begin(); entry != meetings_.end();) {
    Meeting& meeting = entry->second;
    if (const auto trouble = shared_error_ ? shared_error_ : listener_.trouble()) meeting.fail(*trouble);
    meeting.attend();
    used_ |= meeting.has_succeeded();
    entry = meeting.is_finished() ? meetings_.erase(entry) : std::next(entry);
  }
}

}  // namespace tutti::core
