#include "net/ofi/providers.hpp"

#include <new>
#include <tuple>

#include "base/error.hpp"
#include "net/ofi/frame.hpp"

namespace tutti::core::ofi {
namespace {

// FI_SOCKADDR_IP, which the headers have from 2.0 on.
constexpr std::uint32_t kEitherIpVersion = 17;

Info copy_of(const fi_info* entry) {
  Info copy(library().dupinfo(entry), library().freeinfo);
  if (!copy) throw std::bad_alloc();
  return copy;
}

// Null if no entry has these capabilities.
Info query(const std::string& address, std::uint64_t capabilities) {
  const Info hints = copy_of(nullptr);
  hints->caps = capabilities | FI_MSG | FI_SEND | FI_RECV | FI_LOCAL_COMM | FI_REMOTE_COMM;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->ep_attr->max_msg_size = kFrameBytes;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->mr_mode =
      FI_MR_LOCAL | FI_MR_ENDPOINT | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR;
  fi_info* found = nullptr;
  const int result =
      library().getinfo(library().interface_version(), address.empty() ? nullptr : address.c_str(), nullptr,
                        address.empty() ? 0 : FI_SOURCE, hints.get(), &found);
  return {result == 0 ? found : nullptr, library().freeinfo};
}

bool has_ip_address(const fi_info& entry) {
  return entry.addr_format == FI_SOCKADDR || entry.addr_format == FI_SOCKADDR_IN ||
         entry.addr_format == FI_SOCKADDR_IN6 || entry.addr_format == FI_SOCKADDR_IB ||
         entry.addr_format == kEitherIpVersion;
}

// Empty if an endpoint can use it.
std::string flaw_of(const fi_info& entry) {
  // Before 2.6, EFA answers with a lower limit than the hints ask for.
  if (entry.ep_attr->max_msg_size < kFrameBytes)
    return fmt::format("sends at most {} bytes, and Tutti needs {}", entry.ep_attr->max_msg_size,
                       kFrameBytes);
  // Newer versions first list such an entry of the tcp provider.
  if (has_ip_address(entry) && entry.src_addr == nullptr) return "has no address to listen on";
  return {};
}

auto identity_of(const fi_info& entry) {
  return std::tuple<std::string_view, std::string_view, std::string_view, std::string_view>(
      entry.fabric_attr->prov_name, entry.fabric_attr->name, entry.domain_attr->name,
      {static_cast<const char*>(entry.src_addr), has_ip_address(entry) ? entry.src_addrlen : 0});
}

// Whether peers that can reach `own` can reach `other` too.
bool may_stand_in_for(const fi_info& own, const fi_info& other, std::span<const Address> other_ips) {
  if (other.addr_format != own.addr_format ||
      std::string_view(other.fabric_attr->prov_name) != own.fabric_attr->prov_name)
    return false;
  if (!has_ip_address(own)) return std::string_view(other.fabric_attr->name) == own.fabric_attr->name;
  const auto* const address = static_cast<const sockaddr*>(other.src_addr);
  return (address->sa_family == AF_INET || address->sa_family == AF_INET6) &&
         std::ranges::count(other_ips, Address::from_socket_address(address).ip, &Address::ip) != 0;
}

Adapter adapter_of(const fi_info& entry) {
  if (entry.nic == nullptr || entry.nic->bus_attr == nullptr || entry.nic->bus_attr->bus_type != FI_BUS_PCI)
    return {entry.domain_attr->name, -1};
  const fi_pci_attr& pci = entry.nic->bus_attr->attr.pci;
  return {entry.domain_attr->name, node_of_device(fmt::format("{:04x}:{:02x}:{:02x}.{}", pci.domain_id,
                                                              pci.bus_id, pci.device_id, pci.function_id))};
}

}  // namespace

// The list without RMA decides. The other lacks providers that have none, and gives the limit of a write for
// that of a send.
std::vector<Info> find_entries(const std::string& address) {
  const Info plain = query(address, 0);
  if (!plain) {
    const std::string_view chosen = environment("FI_PROVIDER");
    fail(TUTTI_UNSUPPORTED, "libfabric has no provider of reliable datagrams between hosts{}{}",
         address.empty() ? "" : " at " + address,
         chosen.empty() ? "" : fmt::format(" with FI_PROVIDER={}", chosen));
  }
  const Info with_rma = query(address, FI_RMA | FI_WRITE | FI_REMOTE_WRITE);
  std::vector<Info> entries;
  for (const fi_info* entry = plain.get(); entry != nullptr; entry = entry->next) {
    if (!flaw_of(*entry).empty()) continue;
    const fi_info* twin = with_rma.get();
    while (twin != nullptr && identity_of(*twin) != identity_of(*entry)) twin = twin->next;
    entries.push_back(copy_of(twin != nullptr ? twin : entry));
  }
  if (entries.empty())
    fail(TUTTI_UNSUPPORTED, "libfabric's fabric '{}' {}; choose another with FI_PROVIDER",
         plain->fabric_attr->name, flaw_of(*plain));
  return entries;
}

Choice choose_entry(const TransportRequest& request) {
  std::vector<Info> all = find_entries("");
  std::vector<Info> candidates;
  // An adapter such as EFA has no IP address, so asking for one would rule it out.
  candidates.push_back(request.ip.empty() || !has_ip_address(*all.front())
                           ? copy_of(all.front().get())
                           : std::move(find_entries(request.ip).front()));
  std::vector adapters{adapter_of(*candidates.front())};
  for (Info& entry : all) {
    if (!may_stand_in_for(*candidates.front(), *entry, request.other_ips) ||
        std::ranges::count(adapters, std::string(entry->domain_attr->name), &Adapter::name) != 0)
      continue;
    adapters.push_back(adapter_of(*entry));
    candidates.push_back(std::move(entry));
  }
  AdapterClaim claim = claim_adapter(adapters, request.node);
  return {std::move(candidates[claim.index]), std::move(claim)};
}

}  // namespace tutti::core::ofi
