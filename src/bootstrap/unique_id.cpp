#include "bootstrap/unique_id.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <charconv>

#include "base/log.hpp"
#include "base/network_text.hpp"
#include "bootstrap/launcher/identity.hpp"
#include "bootstrap/server.hpp"

namespace tutti::core {
namespace {

constexpr std::array<char, 8> kIdMagic{'t', 'u', 't', 't', 'i', '-', 'i', 'd'};
constexpr std::size_t kAddressesPerId = 4;

struct IdContents {
  std::array<char, 8> magic;
  std::uint32_t version;
  MeetingPlace::Keeper keeper;
  std::uint8_t confined;
  std::uint8_t can_be_guessed;
  std::uint8_t unused;
  Secret secret;
  std::uint64_t realm;
  std::uint64_t topic;
  std::array<Address, kAddressesPerId> addresses;
  std::uint64_t checksum;

  std::uint64_t expected_checksum() const {
    return keyed_hash({}, bytes_in(*this).first(sizeof *this - sizeof checksum));
  }
};
static_assert(sizeof(IdContents) == sizeof(tutti_id) && std::has_unique_object_representations_v<IdContents>);

// A host's own name often resolves to loopback there, which says nothing about the other hosts.
bool names_loopback(std::string_view text) {
  const std::string host = parse_endpoint(text).value_or(Endpoint{}).host;
  const auto literal = Address::from_literal(host);
  return host == "localhost" || (literal && literal->is_loopback());
}

MeetingPlace venue_at(const std::string& endpoint, const std::string& source, const Secret& secret,
                      const Settings& settings) {
  return {.keeper = MeetingPlace::Keeper::first_rank,
          .endpoint = endpoint,
          .source = source,
          .realm = secret.sign("realm"),
          .confined = names_loopback(endpoint),
          .can_be_guessed = settings.token.empty()};
}

// Serves all ids that this process makes. Their secrets derive from its own, so an id costs no memory.
struct IdServer {
  IdServer(const ListenSpec& place, const Settings& settings)
      : listen_spec(place),
        tls(settings.tls),
        server(
            place, realm, [this](std::uint64_t topic) { return secret_of(topic); },
            BootstrapServer::Use::many_times, TlsContext::of(settings)) {}

  Secret secret_of(std::uint64_t topic) const { return secret.derive("id", topic); }

  const ProcessMark mark;
  const ListenSpec listen_spec;
  const TlsChoice tls;
  const Secret secret = Secret::random();
  const std::uint64_t realm = random_word();
  std::atomic<std::uint64_t> issued{0};
  BootstrapServer server;
  IdServer* older = nullptr;
};

// Nobody can tell when an id has had its last use, so an office stays until the process ends.
IdServer& id_server_at(const ListenSpec& listen_spec, const Settings& settings) {
  static std::atomic<IdServer*> newest{nullptr};
  const auto rank_state = EventLoop::of_this_process();
  const auto lock = rank_state->lock();
  for (IdServer* id_server = newest; id_server != nullptr; id_server = id_server->older)
    if (!id_server->mark.inherited() && id_server->listen_spec == listen_spec &&
        id_server->tls == settings.tls)
      return *id_server;
  auto* const id_server = new IdServer(listen_spec, settings);
  id_server->older = newest;
  newest = id_server;
  return *id_server;
}

// Ports that another library's variable names may all be taken.
IdServer& id_server_within(ListenSpec listen_spec, const Settings& settings) {
  try {
    return id_server_at(listen_spec, settings);
  } catch (const Error&) {
    if (settings.ports == PortRange{} || !settings.is_from_alias("TUTTI_PORTS")) throw;
  }
  listen_spec.ports = {};
  return id_server_at(listen_spec, settings);
}

// Others may be able to read a channel, so a token that is set hides the secret there.
UniqueId masked(UniqueId unique_id, const Settings& settings) {
  const MeetingPlace& meeting_place = unique_id.meeting_place;
  unique_id.secret = unique_id.secret.masked_by(Secret::from_text(settings.token)
                                                    .derive("realm", meeting_place.realm)
                                                    .derive("topic", meeting_place.topic));
  return unique_id;
}

UniqueId from_channel(const Placement& placement, const Settings& settings) {
  const auto make_text = [&](const std::optional<Address>& own_address) {
    const tutti_id id = masked(UniqueId::open_here(settings, own_address), settings).to_id();
    return fmt::format("{:02x}", fmt::join(bytes_in(id), ""));
  };
  const std::string text = broadcast_through(
      placement.channel,
      {placement.rank, placement.ranks, placement.job, settings.connect_timeout, make_text});
  std::array<std::uint8_t, sizeof(tutti_id)> bytes{};
  for (std::size_t at = 0; at < std::min(bytes.size(), text.size() / 2); ++at)
    std::from_chars(&text[2 * at], &text[2 * at + 2], bytes[at], 16);
  return masked(UniqueId::from_id(std::bit_cast<tutti_id>(bytes)), settings);
}

}  // namespace

UniqueId UniqueId::issue(const Settings& settings) {
  // A leftover NCCL_COMM_ID would give all jobs the same id.
  if (settings.meeting.empty() || settings.is_from_alias("TUTTI_MEETING")) return open_here(settings);
  return at_endpoint(settings.meeting, settings.source_of("TUTTI_MEETING"), settings);
}

UniqueId UniqueId::at_endpoint(const std::string& endpoint, const std::string& source,
                               const Settings& settings) {
  const std::string job = endpoint == settings.meeting ? name_of_job(settings) : "";
  const Secret secret = Secret::from_text(settings.token).derive(job + "meeting " + endpoint, 0);
  MeetingPlace meeting_place = venue_at(endpoint, source, secret, settings);
  meeting_place.addresses = resolve(endpoint, source, settings);
  return {secret, meeting_place};
}

UniqueId UniqueId::open_here(const Settings& settings, const std::optional<Address>& preferred) {
  UniqueId unique_id{Secret::random(), {}};
  MeetingPlace& meeting_place = unique_id.meeting_place;
  try {
    std::vector<Address> addresses = own_addresses(settings);
    if (preferred && !preferred->is_loopback() && settings.interfaces.empty())
      std::ranges::stable_partition(addresses, [&](const Address& own) { return own.ip == preferred->ip; });
    meeting_place.confined = addresses.front().is_loopback();
    const ListenSpec listen_spec = unique_id.listen_spec(settings);
    if (!is_wildcard(listen_spec.address)) addresses = {listen_spec.address};
    IdServer& id_server = id_server_within({listen_spec.address, settings.ports}, settings);
    for (Address& address : addresses) address.port = id_server.server.address().port;
    meeting_place = {.keeper = MeetingPlace::Keeper::id_maker,
                     .addresses = addresses,
                     .realm = id_server.realm,
                     .topic = ++id_server.issued,
                     .confined = meeting_place.confined};
    unique_id.secret = id_server.secret_of(meeting_place.topic);
  } catch (const Error&) {
    // Ranks of one host need no network, so its lack is an error only for those who asked for one.
    if (settings.tls.mode != TlsMode::off ||
        (!settings.interfaces.empty() && !settings.is_from_alias("TUTTI_SOCKET_IFNAME")) ||
        (settings.ports != PortRange{} && !settings.is_from_alias("TUTTI_PORTS")))
      throw;
  }
  return unique_id;
}

UniqueId UniqueId::from_id(const tutti_id& id) {
  const auto contents = std::bit_cast<IdContents>(id);
  if (contents.magic == kIdMagic) require_wire_version("the id", contents.version);
  if (contents.magic != kIdMagic || contents.checksum != contents.expected_checksum() ||
      contents.keeper > MeetingPlace::Keeper::first_rank_as_before)
    fail(TUTTI_INVALID_ARGUMENT, "the id is damaged; make it with tutti_id_create and copy all {} bytes",
         sizeof id);
  MeetingPlace meeting_place{.keeper = contents.keeper,
                             .realm = contents.realm,
                             .topic = contents.topic,
                             .confined = contents.confined != 0,
                             .can_be_guessed = contents.can_be_guessed != 0};
  std::ranges::copy_if(contents.addresses, std::back_inserter(meeting_place.addresses), &Address::port);
  return {contents.secret, meeting_place};
}

UniqueId UniqueId::from_placement(const Placement& placement, const Settings& settings,
                                  const Secret& earlier) {
  if (placement.ranks == 1) return {Secret::random(), {}};
  UniqueId unique_id{Secret::from_text(settings.token).derive(placement.job, 0).combined_with(earlier), {}};
  if (!placement.meeting.empty())
    unique_id.meeting_place =
        venue_at(placement.meeting, placement.meeting_source, unique_id.secret, settings);
  unique_id.meeting_place.spare_ports = placement.spare_ports;
  unique_id.meeting_place.origin = placement.origin;
  try {
    if (placement.channel != ChannelKind::none) unique_id = from_channel(placement, settings);
  } catch (const ChannelUnavailable& reason) {
    if (!placement.lack_of_meeting.empty())
      fail(TUTTI_INVALID_ARGUMENT, "{} (the launcher cannot pass an address: {})", placement.lack_of_meeting,
           reason.what());
    Log(settings.log_level, placement.rank)
        .write(LogLevel::info, "the launcher passes no secret: {}", reason.what());
  }
  unique_id.meeting_place.known_to_span_hosts = placement.spans_hosts;
  return unique_id;
}

tutti_id UniqueId::to_id() const {
  IdContents contents{
      kIdMagic, kWireVersion, meeting_place.keeper, meeting_place.confined, meeting_place.can_be_guessed,
      0,        secret,       meeting_place.realm,  meeting_place.topic,    {},
      0};
  std::copy_n(meeting_place.addresses.begin(), std::min(kAddressesPerId, meeting_place.addresses.size()),
              contents.addresses.begin());
  contents.checksum = contents.expected_checksum();
  return std::bit_cast<tutti_id>(contents);
}

Secret UniqueId::secret_of_host(const Settings& settings) const {
  const Secret own = settings.host.empty() ? secret : secret.derive("host " + settings.host, 0);
  return meeting_place.endpoint.empty()
             ? own
             : own.derive(meeting_place.origin + "meeting " + meeting_place.endpoint, geteuid());
}

ListenSpec UniqueId::listen_spec(const Settings& settings) const {
  if (inherited_listen_spec) return *inherited_listen_spec;
  // With no meeting all ranks are on this host, where no firewall stands between them.
  const bool takes_any_port =
      meeting_place.keeper == MeetingPlace::Keeper::nobody && settings.is_from_alias("TUTTI_PORTS");
  ListenSpec listen_spec{{}, takes_any_port ? PortRange{} : settings.ports};
  if (meeting_place.keeper == MeetingPlace::Keeper::first_rank && settings.ports != PortRange{})
    listen_spec.reserved_port = meeting_place.addresses.empty()
                                    ? parse_endpoint(meeting_place.endpoint).value_or(Endpoint{}).port
                                    : meeting_place.addresses.front().port;
  const bool is_v6 = meeting_place.addresses.empty() ? meeting_place.endpoint.starts_with('[')
                                                     : meeting_place.addresses.front().family() == AF_INET6;
  if (!settings.interfaces.empty())
    listen_spec.address = own_addresses(settings).front();
  else if (meeting_place.confined)
    listen_spec.address = Address::loopback(is_v6 || settings.family == AF_INET6 ? AF_INET6 : AF_INET);
  return listen_spec;
}

}  // namespace tutti::core
