// A libfabric.so.1 that poses as EFA, on top of the real library's tcp provider on loopback. Like
// libfabric 2.1 to 2.5 there, it first lists a fabric of short messages, whatever length is asked for, and
// has an entry for each adapter. It refuses what is too long or not registered, and aborts at a fork that it
// was not told of.
#include <dlfcn.h>
#include <pthread.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <utility>

namespace {

constexpr int kAdapters = 3;
constexpr std::uint32_t kEitherIpVersion = 17;
constexpr std::size_t kShortMessage = 8 << 10;

template <class Function>
Function* real(const char* name) {
  static void* const library = dlopen(REAL_LIBFABRIC, RTLD_NOW | RTLD_LOCAL);
  return reinterpret_cast<Function*>(dlsym(library, name));
}
#define REAL(function) real<decltype(function)>(#function)

struct State {
  std::mutex mutex;
  fi_info* beneath = nullptr;
  std::string opened;
  std::map<const void*, std::size_t> longest_message;
  std::map<const void*, std::span<const std::byte>> registered;
};

State& state() {
  static auto* const only = new State;
  return *only;
}

// The provider's table of operations, and the copy of it in which some are replaced.
template <class Table>
struct Tables {
  static Table& replace(Table*& used) {
    const std::lock_guard lock(state().mutex);
    if (original == nullptr) changed = *(original = used);
    return *(used = &changed);
  }

  static inline Table* original = nullptr;
  static inline Table changed{};
};

bool is_registered(const void* memory, std::size_t bytes, const void* descriptor) {
  const std::lock_guard lock(state().mutex);
  const std::span<const std::byte> region = state().registered[descriptor];
  const auto* const first = static_cast<const std::byte*>(memory);
  return first >= region.data() && first + bytes <= region.data() + region.size();
}

bool fits(const fid_ep* endpoint, std::size_t bytes) {
  const std::lock_guard lock(state().mutex);
  return bytes <= state().longest_message[endpoint];
}

ssize_t send_message(fid_ep* endpoint, const fi_msg* message, std::uint64_t flags) {
  const iovec& part = message->msg_iov[0];
  if (!fits(endpoint, part.iov_len)) return -FI_EMSGSIZE;
  if (message->context == nullptr || !is_registered(part.iov_base, part.iov_len, message->desc[0]))
    return -FI_EINVAL;
  return Tables<fi_ops_msg>::original->sendmsg(endpoint, message, flags);
}

ssize_t receive(fid_ep* endpoint, void* memory, std::size_t bytes, void* descriptor, fi_addr_t source,
                void* context) {
  if (context == nullptr || !is_registered(memory, bytes, descriptor)) return -FI_EINVAL;
  return Tables<fi_ops_msg>::original->recv(endpoint, memory, bytes, descriptor, source, context);
}

int register_memory(fid* domain, const void* memory, std::size_t bytes, std::uint64_t access,
                    std::uint64_t offset, std::uint64_t key, std::uint64_t flags, fid_mr** region,
                    void* context) {
  const int result =
      Tables<fi_ops_mr>::original->reg(domain, memory, bytes, access, offset, key, flags, region, context);
  const std::lock_guard lock(state().mutex);
  if (result == 0) state().registered[fi_mr_desc(*region)] = {static_cast<const std::byte*>(memory), bytes};
  return result;
}

int open_endpoint(fid_domain* domain, fi_info* info, fid_ep** endpoint, void* context) {
  if (info->src_addr == nullptr) return -FI_EBADF;
  if (const int result =
          Tables<fi_ops_domain>::original->endpoint(domain, state().beneath, endpoint, context))
    return result;
  fi_ops_msg& messages = Tables<fi_ops_msg>::replace((*endpoint)->msg);
  const std::lock_guard lock(state().mutex);
  messages.sendmsg = send_message;
  messages.recv = receive;
  state().longest_message[*endpoint] = info->ep_attr->max_msg_size;
  state().opened = info->domain_attr->name;
  return 0;
}

int open_domain(fid_fabric* fabric, fi_info* /*info*/, fid_domain** domain, void* context) {
  if (const int result = Tables<fi_ops_fabric>::original->domain(fabric, state().beneath, domain, context))
    return result;
  Tables<fi_ops_domain>::replace((*domain)->ops).endpoint = open_endpoint;
  Tables<fi_ops_mr>::replace((*domain)->mr).reg = register_memory;
  return 0;
}

void rename_to(char*& name, const std::string& text) {
  std::free(name);
  name = strdup(text.c_str());
}

void abort_at_forks() {
  const char* const safe = std::getenv("FI_EFA_FORK_SAFE");
  if (safe == nullptr || std::strcmp(safe, "1") != 0) pthread_atfork(std::abort, nullptr, nullptr);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// The adapter of this process's latest endpoint.
const char* strict_fabric_adapter() { return state().opened.c_str(); }

int fi_getinfo(std::uint32_t version, const char* node, const char* /*service*/, std::uint64_t flags,
               const fi_info* hints, fi_info** info) {
  static std::once_flag once;
  std::call_once(once, abort_at_forks);
  if (flags == FI_PROV_ATTR_ONLY) return -FI_ENODATA;
  if ((hints->domain_attr->mr_mode & FI_MR_LOCAL) == 0 || (hints->mode & FI_CONTEXT2) == 0)
    return -FI_ENODATA;
  const std::lock_guard lock(state().mutex);
  if (state().beneath == nullptr)
    if (const int result =
            REAL(fi_getinfo)(version, "127.0.0.1", nullptr, FI_SOURCE, hints, &state().beneath))
      return result;
  // As the tcp provider of libfabric 2.6 answers.
  if (std::getenv("STRICT_FABRIC_AS_NEW_TCP") != nullptr) {
    *info = REAL(fi_dupinfo)(state().beneath);
    if (node != nullptr) return 0;
    (*info)->next = REAL(fi_dupinfo)(state().beneath);
    (*info)->addr_format = kEitherIpVersion;
    (*info)->src_addrlen = 0;
    std::free(std::exchange((*info)->src_addr, nullptr));
    return 0;
  }
  for (const bool is_direct : {true, false}) {
    if (!is_direct && std::getenv("STRICT_FABRIC_ONLY_SHORT") != nullptr) break;
    for (int adapter = 0; adapter < kAdapters; ++adapter, info = &(*info)->next) {
      *info = REAL(fi_dupinfo)(state().beneath);
      (*info)->addr_format = FI_ADDR_EFA;
      if (is_direct) (*info)->ep_attr->max_msg_size = kShortMessage;
      rename_to((*info)->fabric_attr->prov_name, "efa");
      rename_to((*info)->fabric_attr->name, is_direct ? "efa-direct" : "efa");
      const char* const job = std::getenv("STRICT_FABRIC_JOB");
      rename_to((*info)->domain_attr->name,
                (job == nullptr ? "" : job) + std::string("/") + std::to_string(adapter));
    }
  }
  return 0;
}

int fi_fabric(fi_fabric_attr* /*attr*/, fid_fabric** fabric, void* context) {
  if (const int result = REAL(fi_fabric)(state().beneath->fabric_attr, fabric, context)) return result;
  Tables<fi_ops_fabric>::replace((*fabric)->ops).domain = open_domain;
  return 0;
}

fi_info* fi_dupinfo(const fi_info* info) { return REAL(fi_dupinfo)(info); }
void fi_freeinfo(fi_info* info) { REAL(fi_freeinfo)(info); }
const char* fi_strerror(int errnum) { return REAL(fi_strerror)(errnum); }
std::uint32_t fi_version() { return REAL(fi_version)(); }

}  // extern "C"
#pragma GCC visibility pop
