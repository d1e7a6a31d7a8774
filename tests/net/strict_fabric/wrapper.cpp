// A libfabric.so.1 that poses as a provider with three adapters, on top of the real library's tcp provider on
// loopback. Adapter k is the PCI device 0000:0k:00.0, and has the address 127.0.0.(k + 1) if it has any.
//
// As EFA, it first lists a fabric of short messages whatever length is asked for, like libfabric 2.1 to 2.5,
// and aborts at a fork that it was not told of.
#include <arpa/inet.h>
#include <dlfcn.h>
#include <pthread.h>
#include <rdma/fi_errno.h>

#include <cstring>
#include <mutex>
#include <string>
#include <utility>

#include "pose.hpp"
#include "rules.hpp"

namespace tutti::test::strict {
namespace {

constexpr int kAdapters = 3;
constexpr std::uint32_t kEitherIpVersion = 17;

const char* path_of_real_library() {
  const char* const path = std::getenv("STRICT_FABRIC_BENEATH");
  return path != nullptr ? path : REAL_LIBFABRIC;
}

template <class Function>
Function* real(const char* name) {
  static void* const library = dlopen(path_of_real_library(), RTLD_NOW | RTLD_LOCAL);
  return reinterpret_cast<Function*>(dlsym(library, name));
}
#define REAL(function) tutti::test::strict::real<decltype(function)>(#function)

fi_info& beneath() {
  static fi_info* const entry = [] {
    // Before 1.18, tcp needs ofi_rxm, which crashes if a write with data is cut off. net is what tcp became.
    setenv("FI_PROVIDER", REAL(fi_version)() < FI_VERSION(1, 18) ? "net" : "tcp", 1);
    fi_info* const hints = REAL(fi_dupinfo)(nullptr);
    hints->caps = FI_MSG | FI_RMA;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    fi_info* found = nullptr;
    if (REAL(fi_getinfo)(FI_VERSION(1, 9), "127.0.0.1", nullptr, FI_SOURCE, hints, &found) != 0)
      breach("the real library has no tcp provider");
    REAL(fi_freeinfo)(hints);
    return found;
  }();
  return *entry;
}

void rename_to(char*& name, const std::string& text) {
  std::free(name);
  name = strdup(text.c_str());
}

void abort_at_forks() {
  const char* const safe = std::getenv("FI_EFA_FORK_SAFE");
  if (pose().name == "efa" && (safe == nullptr || std::strcmp(safe, "1") != 0))
    pthread_atfork(std::abort, nullptr, nullptr);
}

// It lasts for ever, so it is its own copy.
struct Card {
  explicit Card(std::uint8_t adapter) {
    operations.size = sizeof operations;
    operations.close = [](fid*) { return 0; };
    operations.control = [](fid* self, int /*command*/, void* copy) {
      return *static_cast<fid**>(copy) = self, 0;
    };
    bus.bus_type = FI_BUS_PCI;
    bus.attr.pci.bus_id = adapter;
  }

  fi_ops operations{};
  fi_bus_attr bus{};
  fid_nic nic{{FI_CLASS_NIC, nullptr, &operations}, nullptr, &bus, nullptr, nullptr};
};

fi_info* make_entry(const char* fabric, int adapter, const fi_info& hints) {
  static std::array<Card, kAdapters> cards{Card(0), Card(1), Card(2)};
  fi_info* const entry = REAL(fi_dupinfo)(&beneath());
  const bool has_rma = (hints.caps & FI_RMA) != 0;
  const char* const job = std::getenv("STRICT_FABRIC_JOB");
  rename_to(entry->fabric_attr->prov_name, pose().provider);
  rename_to(entry->fabric_attr->name, fabric);
  rename_to(entry->domain_attr->name, std::string(job == nullptr ? "" : job) + "/" + std::to_string(adapter));
  entry->caps = hints.caps;
  entry->mode = FI_CONTEXT2;
  entry->addr_format = pose().address_format;
  static_cast<sockaddr_in*>(entry->src_addr)->sin_addr.s_addr = htonl(INADDR_LOOPBACK + adapter);
  if (entry->nic != nullptr) fi_close(&entry->nic->fid);
  entry->nic = &cards[adapter].nic;
  // With RMA this is the limit of a write, although sends stay as short.
  entry->ep_attr->max_msg_size =
      fabric == kFabricOfShortMessages && !has_rma ? kShortMessage : pose().longest_message;
  entry->tx_attr->iov_limit = pose().most_parts;
  entry->tx_attr->rma_iov_limit = has_rma ? 1 : 0;
  entry->domain_attr->mr_mode = pose().registration_mode;
  entry->domain_attr->mr_cnt = 100;
  entry->domain_attr->cq_data_size = 4;
  return entry;
}

// As the tcp provider of libfabric 2.6 answers.
fi_info* list_as_new_tcp(bool has_address) {
  fi_info* const first = REAL(fi_dupinfo)(&beneath());
  first->domain_attr->mr_mode = pose().registration_mode;
  if (has_address) return first;
  first->next = REAL(fi_dupinfo)(first);
  first->addr_format = kEitherIpVersion;
  first->src_addrlen = 0;
  std::free(std::exchange(first->src_addr, nullptr));
  return first;
}

fi_info* list_entries(const char* address, const fi_info& hints) {
  if (std::getenv("STRICT_FABRIC_AS_NEW_TCP") != nullptr) return list_as_new_tcp(address != nullptr);
  fi_info* list = nullptr;
  fi_info** end = &list;
  for (const char* const fabric : {kFabricOfShortMessages, pose().fabric}) {
    if (fabric == kFabricOfShortMessages ? pose().name != "efa"
                                         : std::getenv("STRICT_FABRIC_ONLY_SHORT") != nullptr)
      continue;
    for (int adapter = 0; adapter < kAdapters; ++adapter)
      if (address == nullptr ||
          (pose().address_format == FI_SOCKADDR_IN && inet_addr(address) == htonl(INADDR_LOOPBACK + adapter)))
        end = &(*end = make_entry(fabric, adapter, hints))->next;
  }
  return list;
}

bool can_meet(std::uint32_t version, const fi_info& hints) {
  return (pose().registration_mode & ~hints.domain_attr->mr_mode) == 0 && (hints.mode & FI_CONTEXT2) != 0 &&
         ((hints.caps & FI_RMA) == 0 || version >= pose().rma_version);
}

}  // namespace
}  // namespace tutti::test::strict

namespace strict = tutti::test::strict;

#pragma GCC visibility push(default)
extern "C" {

strict::Counts* strict_fabric_counts() { return &strict::counts(); }

int fi_getinfo(std::uint32_t version, const char* node, const char* /*service*/, std::uint64_t flags,
               const fi_info* hints, fi_info** info) {
  static std::once_flag once;
  std::call_once(once, strict::abort_at_forks);
  if (version > fi_version()) return -FI_ENOSYS;
  strict::beneath();
  if (flags == FI_PROV_ATTR_ONLY || !strict::can_meet(version, *hints)) return -FI_ENODATA;
  *info = strict::list_entries(node, *hints);
  return *info != nullptr ? 0 : -FI_ENODATA;
}

int fi_fabric(fi_fabric_attr* /*attr*/, fid_fabric** fabric, void* context) {
  if (const int result = REAL(fi_fabric)(strict::beneath().fabric_attr, fabric, context)) return result;
  strict::impose_rules(**fabric, strict::beneath());
  return 0;
}

fi_info* fi_dupinfo(const fi_info* info) { return REAL(fi_dupinfo)(info); }
void fi_freeinfo(fi_info* info) { REAL(fi_freeinfo)(info); }
const char* fi_strerror(int errnum) { return REAL(fi_strerror)(errnum); }
std::uint32_t fi_version() { return std::max<std::uint32_t>(REAL(fi_version)(), FI_VERSION(1, 19)); }

}  // extern "C"
#pragma GCC visibility pop
