#include "net/ofi/library.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <new>
#include <vector>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "net/ofi/frame.hpp"

namespace tutti::core::ofi {
namespace {

constexpr const char* kFileName = "libfabric.so.1";
// FI_SOCKADDR_IP, which the headers have from 2.0 on.
constexpr std::uint32_t kEitherIpVersion = 17;
constexpr std::uint32_t kInterfaceVersion = FI_VERSION(1, 9);

// Some of the libraries that libfabric links take over SIGINT, SIGTERM and the faults as they load.
class SignalHandlerGuard {
 public:
  SignalHandlerGuard() {
    for (int number = 1; number < NSIG; ++number) sigaction(number, nullptr, &saved_[number]);
  }
  SignalHandlerGuard(const SignalHandlerGuard&) = delete;
  SignalHandlerGuard& operator=(const SignalHandlerGuard&) = delete;
  ~SignalHandlerGuard() {
    for (int number = 1; number < NSIG; ++number) {
      struct sigaction found {};
      if (sigaction(number, nullptr, &found) == 0 && found.sa_handler != saved_[number].sa_handler)
        sigaction(number, &saved_[number], nullptr);
    }
  }

 private:
  std::array<struct sigaction, NSIG> saved_{};
};

struct Loaded {
  Library functions{};
  std::string failure;
};

Loaded load() {
  const SignalHandlerGuard guard;
  // Without this EFA may abort at a fork, as of a data loader. With it, EFA refuses huge pages.
  if (const std::string_view huge = environment("FI_EFA_USE_HUGE_PAGE"); huge.empty() || huge == "0")
    setenv("FI_EFA_FORK_SAFE", "1", 0);
  Loaded loaded;
  void* const handle = dlopen(kFileName, RTLD_NOW | RTLD_LOCAL);
  const auto find = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(handle, name));
    return function != nullptr;
  };
  Library& api = loaded.functions;
  if (handle != nullptr && find(api.getinfo, "fi_getinfo") && find(api.dupinfo, "fi_dupinfo") &&
      find(api.freeinfo, "fi_freeinfo") && find(api.fabric, "fi_fabric") &&
      find(api.strerror, "fi_strerror") && find(api.version, "fi_version")) {
    // The first query loads the providers that are plug-ins, and the libraries that they link.
    fi_info* providers = nullptr;
    if (api.getinfo(kInterfaceVersion, nullptr, nullptr, FI_PROV_ATTR_ONLY, nullptr, &providers) == 0)
      api.freeinfo(providers);
  } else {
    const char* const reason = dlerror();
    loaded.failure = reason != nullptr ? reason : kFileName;
  }
  return loaded;
}

Info make_hints() {
  Info hints(library().dupinfo(nullptr), library().freeinfo);
  if (!hints) throw std::bad_alloc();
  hints->caps = FI_MSG | FI_LOCAL_COMM | FI_REMOTE_COMM;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->ep_attr->max_msg_size = kFrameBytes;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  // The last two concern only remote access, which links do not use.
  hints->domain_attr->mr_mode =
      FI_MR_LOCAL | FI_MR_ENDPOINT | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR;
  return hints;
}

// Before 2.6, EFA answers with a lower limit than the hints ask for.
Info without_short_messages(Info list) {
  const std::string first = list->fabric_attr->name;
  const std::size_t limit = list->ep_attr->max_msg_size;
  fi_info* head = list.release();
  for (fi_info** entry = &head; *entry != nullptr;) {
    if ((*entry)->ep_attr->max_msg_size >= kFrameBytes) {
      entry = &(*entry)->next;
      continue;
    }
    const Info dropped(*entry, library().freeinfo);
    *entry = std::exchange(dropped->next, nullptr);
  }
  if (head == nullptr)
    fail(
        TUTTI_UNSUPPORTED,
        "libfabric's fabric '{}' sends at most {} bytes, and Tutti needs {}; choose another with FI_PROVIDER",
        first, limit, kFrameBytes);
  return {head, library().freeinfo};
}

Info query(const std::string& address) {
  const bool anywhere = address.empty();
  fi_info* found = nullptr;
  const int result = library().getinfo(kInterfaceVersion, anywhere ? nullptr : address.c_str(), nullptr,
                                       anywhere ? 0 : FI_SOURCE, make_hints().get(), &found);
  if (result != 0) {
    const std::string_view chosen = environment("FI_PROVIDER");
    fail(TUTTI_UNSUPPORTED, "libfabric has no provider of reliable datagrams{}{}: {}",
         anywhere ? "" : " at " + address, chosen.empty() ? "" : fmt::format(" with FI_PROVIDER={}", chosen),
         describe(result));
  }
  return without_short_messages({found, library().freeinfo});
}

bool uses_socket_addresses(const fi_info& info) {
  return info.addr_format == FI_SOCKADDR || info.addr_format == FI_SOCKADDR_IN ||
         info.addr_format == FI_SOCKADDR_IN6 || info.addr_format == FI_SOCKADDR_IB ||
         info.addr_format == kEitherIpVersion;
}

int node_of(const fi_info& info) {
  if (info.nic == nullptr || info.nic->bus_attr == nullptr || info.nic->bus_attr->bus_type != FI_BUS_PCI)
    return -1;
  const fi_pci_attr& pci = info.nic->bus_attr->attr.pci;
  const std::string text =
      read_text_file(fmt::format("/sys/bus/pci/devices/{:04x}:{:02x}:{:02x}.{}/numa_node", pci.domain_id,
                                 pci.bus_id, pci.device_id, pci.function_id));
  return static_cast<int>(parse_integer(text.substr(0, text.find('\n'))).value_or(-1));
}

// The interface that a rank was given decides for providers with IP addresses. Their adapters may lie in
// networks that cannot reach each other, even under one name.
bool may_stand_in_for(const fi_info& best, const fi_info& other) {
  return !uses_socket_addresses(best) && other.addr_format == best.addr_format &&
         std::string_view(other.fabric_attr->prov_name) == best.fabric_attr->prov_name &&
         std::string_view(other.fabric_attr->name) == best.fabric_attr->name;
}

}  // namespace

const Library& library() {
  // Unlike the guard of a static, a once_flag is not left locked in a child that is forked meanwhile.
  static std::once_flag once;
  // Never destroyed: threads may still use it while the process exits.
  static const Loaded* loaded = nullptr;
  std::call_once(once, [] { loaded = new Loaded(load()); });
  if (!loaded->failure.empty())
    fail(TUTTI_UNSUPPORTED, "cannot load libfabric ({}); install it (libfabric1 on Debian)", loaded->failure);
  return loaded->functions;
}

std::string describe(long code) { return library().strerror(static_cast<int>(std::labs(code))); }

Info find_providers(const std::string& address) {
  Info providers = query("");
  // An adapter such as EFA has no IP address, so asking for one would rule it out.
  if (address.empty() || !uses_socket_addresses(*providers)) return providers;
  return query(address);
}

Choice choose_provider(const std::string& address, int node) {
  const Info list = find_providers(address);
  // Newer versions first list an entry of the tcp provider that has no address, and cannot listen.
  const fi_info* best = list.get();
  while (uses_socket_addresses(*best) && best->src_addr == nullptr && best->next != nullptr)
    best = best->next;
  std::vector<const fi_info*> entries;
  std::vector<Adapter> adapters;
  for (const fi_info* entry = best; entry != nullptr; entry = entry->next) {
    if (entry != best && !may_stand_in_for(*best, *entry)) continue;
    if (std::ranges::count(adapters, std::string(entry->domain_attr->name), &Adapter::name) != 0) continue;
    entries.push_back(entry);
    adapters.push_back({entry->domain_attr->name, node_of(*entry)});
  }
  AdapterClaim claim = claim_adapter(adapters, node);
  Info chosen(library().dupinfo(entries[claim.index]), library().freeinfo);
  if (!chosen) throw std::bad_alloc();
  return {std::move(chosen), std::move(claim)};
}

}  // namespace tutti::core::ofi
