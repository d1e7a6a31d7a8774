#include "bootstrap/unique_id.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <charconv>

#include "base/log.hpp"
#include "base/network_text.hpp"
#include "bootstrap/server.hpp"

namespace tutti::core {
namespace {

constexpr std::array<char, 8> kIdMagic{'t', 'u', 't', 't', 'i', '-', 'i', 'd'};
constexpr std::size_t kAddressesPerId = 4;

struct IdContents {
  std::array<char, 8> magic;
  std::uint32_t version;
  Venue::Keeper keeper;
  std::uint8_t confined;
  std::uint16_t unused;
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

Venue venue_at(const std::string& endpoint, const std::string& source, const Secret& secret) {
  return {.keeper = Venue::Keeper::first_rank,
          .endpoint = endpoint,
          .source = source,
          .realm = secret.sign("realm"),
          .confined = names_loopback(endpoint)};
}

// Serves all ids that this process makes. Their secrets derive from its own, so an id costs no memory.
struct Office {
  explicit Office(const Frontage& place)
      : frontage(place),
        reception(
            place, realm, [this](std::uint64_t topic) { return secret_of(topic); },
            Reception::Use::many_times) {}

  Secret secret_of(std::uint64_t topic) const { return secret.derive("id", topic); }

  const ProcessMark mark;
  const Frontage frontage;
  const Secret secret = Secret::random();
  const std::uint64_t realm = random_word();
  std::atomic<std::uint64_t> issued{0};
  Reception reception;
  Office* older = nullptr;
};

// Nobody can tell when an id has had its last use, so an office stays until the process ends.
Office& office_at(const Frontage& frontage) {
  static std::atomic<Office*> newest{nullptr};
  const auto board = Switchboard::of_this_process();
  const auto lock = board->lock();
  for (Office* office = newest; office != nullptr; office = office->older)
    if (!office->mark.inherited() && office->frontage == frontage) return *office;
  auto* const office = new Office(frontage);
  office->older = newest;
  newest = office;
  return *office;
}

// Ports that another library's variable names may all be taken.
Office& office_within(Frontage frontage, const Settings& settings) {
  try {
    return office_at(frontage);
  } catch (const Error&) {
    if (settings.ports == PortRange{} || !settings.is_from_alias("TUTTI_PORTS")) throw;
  }
  frontage.ports = {};
  return office_at(frontage);
}

// Others may be able to read a channel, so a token that is set hides the secret there.
Invitation masked(Invitation invitation, const Settings& settings) {
  const Venue& venue = invitation.venue;
  invitation.secret = invitation.secret.masked_by(
      Secret::from_text(settings.token).derive("realm", venue.realm).derive("topic", venue.topic));
  return invitation;
}

Invitation from_channel(const Placement& placement, const Settings& settings) {
  const auto make_text = [&](const std::optional<Address>& own_address) {
    const tutti_id id = masked(Invitation::open_here(settings, own_address), settings).to_id();
    return fmt::format("{:02x}", fmt::join(bytes_in(id), ""));
  };
  const std::string text = broadcast_through(
      placement.channel,
      {placement.rank, placement.ranks, placement.job, settings.connect_timeout, make_text});
  std::array<std::uint8_t, sizeof(tutti_id)> bytes{};
  for (std::size_t at = 0; at < std::min(bytes.size(), text.size() / 2); ++at)
    std::from_chars(&text[2 * at], &text[2 * at + 2], bytes[at], 16);
  return masked(Invitation::from_id(std::bit_cast<tutti_id>(bytes)), settings);
}

}  // namespace

Invitation Invitation::issue(const Settings& settings) {
  // A leftover NCCL_COMM_ID would give all jobs the same id.
  if (settings.meeting.empty() || settings.is_from_alias("TUTTI_MEETING")) return open_here(settings);
  return at_endpoint(settings.meeting, settings.source_of("TUTTI_MEETING"), settings);
}

Invitation Invitation::at_endpoint(const std::string& endpoint, const std::string& source,
                                   const Settings& settings) {
  const Secret secret = Secret::from_text(settings.token).derive("meeting " + endpoint, 0);
  Venue venue = venue_at(endpoint, source, secret);
  venue.addresses = resolve(endpoint, source, settings);
  return {secret, venue};
}

Invitation Invitation::open_here(const Settings& settings, const std::optional<Address>& preferred) {
  Invitation invitation{Secret::random(), {}};
  Venue& venue = invitation.venue;
  try {
    std::vector<Address> addresses = own_addresses(settings);
    if (preferred && !preferred->is_loopback() && settings.interfaces.empty())
      std::ranges::stable_partition(addresses, [&](const Address& own) { return own.ip == preferred->ip; });
    venue.confined = addresses.front().is_loopback();
    const Frontage frontage = invitation.frontage(settings);
    if (!is_wildcard(frontage.address)) addresses = {frontage.address};
    Office& office = office_within({frontage.address, settings.ports}, settings);
    for (Address& address : addresses) address.port = office.reception.address().port;
    venue = {.keeper = Venue::Keeper::id_maker,
             .addresses = addresses,
             .realm = office.realm,
             .topic = ++office.issued,
             .confined = venue.confined};
    invitation.secret = office.secret_of(venue.topic);
  } catch (const Error&) {
    // Ranks of one host need no network, so its lack is an error only for those who asked for one.
    if ((!settings.interfaces.empty() && !settings.is_from_alias("TUTTI_SOCKET_IFNAME")) ||
        (settings.ports != PortRange{} && !settings.is_from_alias("TUTTI_PORTS")))
      throw;
  }
  return invitation;
}

Invitation Invitation::from_id(const tutti_id& id) {
  const auto contents = std::bit_cast<IdContents>(id);
  if (contents.magic == kIdMagic) require_wire_version("the id", contents.version);
  if (contents.magic != kIdMagic || contents.checksum != contents.expected_checksum() ||
      contents.keeper > Venue::Keeper::first_rank_as_before)
    fail(TUTTI_INVALID_ARGUMENT, "the id is damaged; make it with tutti_id_create and copy all {} bytes",
         sizeof id);
  Venue venue{.keeper = contents.keeper,
              .realm = contents.realm,
              .topic = contents.topic,
              .confined = contents.confined != 0};
  std::ranges::copy_if(contents.addresses, std::back_inserter(venue.addresses), &Address::port);
  return {contents.secret, venue};
}

Invitation Invitation::from_placement(const Placement& placement, const Settings& settings,
                                      const Secret& earlier) {
  if (placement.ranks == 1) return {Secret::random(), {}};
  Invitation invitation{Secret::from_text(settings.token).derive(placement.job, 0).combined_with(earlier),
                        {}};
  if (!placement.meeting.empty())
    invitation.venue = venue_at(placement.meeting, placement.meeting_source, invitation.secret);
  invitation.venue.spare_ports = placement.spare_ports;
  try {
    if (placement.channel != ChannelKind::none) invitation = from_channel(placement, settings);
  } catch (const ChannelUnavailable& reason) {
    if (!placement.lack_of_meeting.empty())
      fail(TUTTI_INVALID_ARGUMENT, "{} (the launcher cannot pass an address: {})", placement.lack_of_meeting,
           reason.what());
    Log(settings.log_level, placement.rank)
        .write(LogLevel::info, "the launcher passes no secret: {}", reason.what());
  }
  invitation.venue.known_to_span_hosts = placement.spans_hosts;
  return invitation;
}

tutti_id Invitation::to_id() const {
  IdContents contents{
      kIdMagic, kWireVersion, venue.keeper, venue.confined, 0, secret, venue.realm, venue.topic, {}, 0};
  std::copy_n(venue.addresses.begin(), std::min(kAddressesPerId, venue.addresses.size()),
              contents.addresses.begin());
  contents.checksum = contents.expected_checksum();
  return std::bit_cast<tutti_id>(contents);
}

Secret Invitation::secret_of_host(const Settings& settings) const {
  const Secret own = settings.host.empty() ? secret : secret.derive("host " + settings.host, 0);
  return venue.endpoint.empty() ? own : own.derive("meeting " + venue.endpoint, geteuid());
}

Frontage Invitation::frontage(const Settings& settings) const {
  if (inherited_frontage) return *inherited_frontage;
  // With no meeting all ranks are on this host, where no firewall stands between them.
  const bool takes_any_port = venue.keeper == Venue::Keeper::nobody && settings.is_from_alias("TUTTI_PORTS");
  Frontage frontage{{}, takes_any_port ? PortRange{} : settings.ports};
  if (venue.keeper == Venue::Keeper::first_rank && settings.ports != PortRange{})
    frontage.reserved_port = venue.addresses.empty()
                                 ? parse_endpoint(venue.endpoint).value_or(Endpoint{}).port
                                 : venue.addresses.front().port;
  const bool is_v6 = venue.addresses.empty() ? venue.endpoint.starts_with('[')
                                             : venue.addresses.front().family() == AF_INET6;
  if (!settings.interfaces.empty())
    frontage.address = own_addresses(settings).front();
  else if (venue.confined)
    frontage.address = Address::loopback(is_v6 || settings.family == AF_INET6 ? AF_INET6 : AF_INET);
  return frontage;
}

}  // namespace tutti::core
