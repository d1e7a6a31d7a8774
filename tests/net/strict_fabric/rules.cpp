#include "rules.hpp"

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "pinned_pages.hpp"

namespace tutti::test::strict {
namespace {

// A key holds the address at which its region begins, so a writer can turn an address into the offset that
// the provider beneath wants. Its low bits are the region's number.
constexpr int kNumberBits = 17;
constexpr std::uint64_t kNumberMask = (1 << kNumberBits) - 1;
// Beneath, every write carries data: the number of its region, and whether its caller gave data too.
constexpr std::uint64_t kHasCallersData = std::uint64_t{1} << 63;

struct Region {
  fid_mr posed;
  fid_mr* real;
  const fid* domain;
  std::span<const std::byte> memory;
  std::uint64_t access;
  std::unique_ptr<PinnedPages> pages;
  const fid* endpoint = nullptr;
  bool is_enabled = (pose().registration_mode & FI_MR_ENDPOINT) == 0;
};

struct Limits {
  std::size_t send;
  std::size_t inject;
  bool has_rma;
};

struct Use {
  const fid_ep* endpoint;
  const Region* region;
};

struct State {
  std::recursive_mutex mutex;
  fi_info* beneath = nullptr;
  std::uint64_t latest_number = 0;
  std::map<std::uint64_t, Region> regions;
  std::map<const fid*, Limits> endpoints;
  // By the context of each unfinished operation.
  std::multimap<const void*, Use> uses;
  std::size_t entry_bytes = 0;
  Counts counts;
};

State& state() {
  static auto* const only = new State;
  return *only;
}

// The provider's table of operations, and the copy of it in which some are replaced.
template <class Table, class Object = void>
struct Tables {
  static Table& replace(Table*& used) {
    if (original == nullptr) changed = *(original = used);
    return *(used = &changed);
  }

  static inline Table* original = nullptr;
  static inline Table changed{};
};

bool has_mode(int bit) { return (pose().registration_mode & bit) != 0; }

Region& region_of(const fid* handle) { return *reinterpret_cast<Region*>(const_cast<fid*>(handle)); }

int close_region(fid* handle) {
  const std::lock_guard lock(state().mutex);
  const Region& region = region_of(handle);
  // One that is bound to an endpoint has to close before it, whatever is posted.
  for (const auto& [context, use] : state().uses)
    if (use.region == &region && region.endpoint == nullptr) breach("a registration was closed while in use");
  const int result = fi_close(&region.real->fid);
  --counts().open_registrations;
  counts().registered_bytes -= region.memory.size();
  state().regions.erase(region.posed.key & kNumberMask);
  return result;
}

int bind_region(fid* handle, fid* endpoint, std::uint64_t flags) {
  if (!has_mode(FI_MR_ENDPOINT) || flags != 0) return -FI_EINVAL;
  const std::lock_guard lock(state().mutex);
  region_of(handle).endpoint = endpoint;
  return 0;
}

int control_region(fid* handle, int command, void* /*argument*/) {
  const std::lock_guard lock(state().mutex);
  if (command != FI_ENABLE || region_of(handle).endpoint == nullptr) return -FI_EINVAL;
  region_of(handle).is_enabled = true;
  region_of(handle).posed.mem_desc = &region_of(handle);
  return 0;
}

int register_memory(fid* domain, const void* first, std::size_t bytes, std::uint64_t access,
                    std::uint64_t offset, std::uint64_t /*key*/, std::uint64_t flags, fid_mr** made,
                    void* context) {
  static fi_ops operations = [] {
    fi_ops table{};
    table.size = sizeof table;
    table.close = close_region;
    table.bind = bind_region;
    table.control = control_region;
    return table;
  }();
  const std::span memory(static_cast<const std::byte*>(first), bytes);
  if (bytes == 0 || offset != 0) return -FI_EINVAL;
  if (!PinnedPages::populate(memory, (access & (FI_RECV | FI_READ | FI_REMOTE_WRITE)) != 0))
    return -FI_EFAULT;
  const std::lock_guard lock(state().mutex);
  if (std::cmp_greater_equal(
          std::ranges::count(state().regions, domain, [](auto& each) { return each.second.domain; }),
          most_registrations())) {
    ++counts().registrations_refused;
    return -FI_ENOMEM;
  }
  std::uint64_t& number = state().latest_number;
  do number = (number + 1) & kNumberMask;
  while (state().regions.contains(number));
  const std::uint64_t key = reinterpret_cast<std::uintptr_t>(first) << kNumberBits | number;
  fid_mr* real = nullptr;
  if (const int result =
          Tables<fi_ops_mr>::original->reg(domain, first, bytes, access, 0, key, flags, &real, context))
    return result;
  Region& region = state().regions[number] = {{{FI_CLASS_MR, context, &operations}, nullptr, key},
                                              real,
                                              domain,
                                              memory,
                                              access,
                                              std::make_unique<PinnedPages>(memory)};
  if (region.is_enabled) region.posed.mem_desc = &region;
  ++counts().registrations_made;
  ++counts().open_registrations;
  counts().registered_bytes += bytes;
  *made = &region.posed;
  return 0;
}

const Region* region_for(const iovec& part, const void* descriptor, std::uint64_t access) {
  if (descriptor == nullptr && !has_mode(FI_MR_LOCAL)) return nullptr;
  const auto* const first = static_cast<const std::byte*>(part.iov_base);
  for (const auto& [number, region] : state().regions) {
    if (&region != descriptor) continue;
    if (first < region.memory.data() || first + part.iov_len > region.memory.data() + region.memory.size())
      breach("a buffer reaches beyond its registration");
    if ((region.access & access) == 0) breach("a registration does not allow its use");
    if (access == FI_WRITE && !region.pages->are_still_mapped())
      breach("a write came from pages that were freed");
    return &region;
  }
  breach("a buffer is not registered");
}

template <class Post>
ssize_t post(const fid_ep* endpoint, std::span<const iovec> parts, void* const* descriptors,
             std::uint64_t access, const void* context, std::size_t longest, Post post_beneath) {
  if (parts.size() > pose().most_parts || context == nullptr) return -FI_EINVAL;
  if (state().uses.contains(context)) breach("a context serves two operations at once");
  std::size_t bytes = 0;
  for (const iovec& part : parts) bytes += part.iov_len;
  if (bytes > longest) return -FI_EMSGSIZE;
  const ssize_t result = post_beneath();
  if (result != 0) return result;
  for (std::size_t index = 0; index < parts.size(); ++index)
    state().uses.emplace(
        context, Use{endpoint, region_for(parts[index], descriptors == nullptr ? nullptr : descriptors[index],
                                          access)});
  if (access == FI_WRITE) counts().bytes_written += bytes;
  return 0;
}

ssize_t send_message(fid_ep* endpoint, const fi_msg* message, std::uint64_t flags) {
  const std::lock_guard lock(state().mutex);
  fi_msg plain = *message;
  plain.desc = nullptr;
  return post(endpoint, {message->msg_iov, message->iov_count}, message->desc, FI_SEND, message->context,
              state().endpoints[&endpoint->fid].send,
              [&] { return Tables<fi_ops_msg>::original->sendmsg(endpoint, &plain, flags); });
}

ssize_t inject(fid_ep* endpoint, const void* memory, std::size_t bytes, fi_addr_t peer) {
  const std::lock_guard lock(state().mutex);
  if (bytes > state().endpoints[&endpoint->fid].inject) return -FI_EMSGSIZE;
  return Tables<fi_ops_msg>::original->inject(endpoint, memory, bytes, peer);
}

ssize_t receive(fid_ep* endpoint, void* memory, std::size_t bytes, void* descriptor, fi_addr_t source,
                void* context) {
  const std::lock_guard lock(state().mutex);
  const iovec part{memory, bytes};
  return post(endpoint, {&part, 1}, &descriptor, FI_RECV, context, SIZE_MAX, [&] {
    return Tables<fi_ops_msg>::original->recv(endpoint, memory, bytes, nullptr, source, context);
  });
}

ssize_t write_message(fid_ep* endpoint, const fi_msg_rma* message, std::uint64_t flags) {
  const std::lock_guard lock(state().mutex);
  const bool has_data = (flags & FI_REMOTE_CQ_DATA) != 0;
  if (!state().endpoints[&endpoint->fid].has_rma || (has_data && !pose().writes_carry_data))
    return -FI_ENOSYS;
  if (message->rma_iov_count != 1) return -FI_EINVAL;
  fi_rma_iov target = message->rma_iov[0];
  if (has_mode(FI_MR_VIRT_ADDR)) target.addr -= target.key >> kNumberBits;
  fi_msg_rma plain = *message;
  plain.desc = nullptr;
  plain.rma_iov = &target;
  plain.data =
      (has_data ? kHasCallersData : 0) | (target.key & kNumberMask) << 32 | (message->data & UINT32_MAX);
  return post(endpoint, {message->msg_iov, message->iov_count}, message->desc, FI_WRITE, message->context,
              pose().longest_message, [&] {
                return Tables<fi_ops_rma>::original->writemsg(endpoint, &plain, flags | FI_REMOTE_CQ_DATA);
              });
}

// Returns whether the caller sees it.
bool check_remote_write(fi_cq_data_entry& entry) {
  const auto found = state().regions.find(entry.data >> 32 & kNumberMask);
  if (found == state().regions.end()) breach("a write landed after its registration was closed");
  const Region& region = found->second;
  if (!region.is_enabled) breach("a write landed in a registration that is not enabled");
  if (!region.pages->are_still_mapped()) breach("a write landed in pages that were freed");
  counts().latest_target = region.memory.data();
  const bool is_seen = (entry.data & kHasCallersData) != 0;
  entry.data &= UINT32_MAX;
  return is_seen;
}

ssize_t read_queue(fid_cq* queue, void* room, std::size_t most) {
  const std::lock_guard lock(state().mutex);
  std::array<fi_cq_data_entry, 16> entries{};
  const ssize_t count =
      Tables<fi_ops_cq>::original->read(queue, entries.data(), std::min(most, entries.size()));
  if (count <= 0) return count;
  ssize_t seen = 0;
  for (fi_cq_data_entry& entry : std::span(entries).first(count)) {
    if ((entry.flags & FI_REMOTE_CQ_DATA) == 0)
      state().uses.erase(entry.op_context);
    else if (!check_remote_write(entry))
      continue;
    std::memcpy(static_cast<std::byte*>(room) + seen++ * state().entry_bytes, &entry, state().entry_bytes);
  }
  return seen > 0 ? seen : -FI_EAGAIN;
}

ssize_t read_failure(fid_cq* queue, fi_cq_err_entry* entry, std::uint64_t flags) {
  const std::lock_guard lock(state().mutex);
  const ssize_t result = Tables<fi_ops_cq>::original->readerr(queue, entry, flags);
  if (result > 0) state().uses.erase(entry->op_context);
  return result;
}

int open_queue(fid_domain* domain, fi_cq_attr* wanted, fid_cq** queue, void* context) {
  fi_cq_attr attributes = *wanted;
  attributes.format = FI_CQ_FORMAT_DATA;
  if (const int result = Tables<fi_ops_domain>::original->cq_open(domain, &attributes, queue, context))
    return result;
  const std::lock_guard lock(state().mutex);
  state().entry_bytes =
      wanted->format == FI_CQ_FORMAT_DATA ? sizeof(fi_cq_data_entry) : sizeof(fi_cq_msg_entry);
  fi_ops_cq& operations = Tables<fi_ops_cq>::replace((*queue)->ops);
  operations.read = read_queue;
  operations.readerr = read_failure;
  return 0;
}

int close_endpoint(fid* endpoint) {
  const std::lock_guard lock(state().mutex);
  for (const auto& [number, region] : state().regions)
    if (region.endpoint == endpoint)
      breach("an endpoint was closed before the registrations that are bound to it");
  std::erase_if(state().uses, [&](const auto& use) { return &use.second.endpoint->fid == endpoint; });
  return Tables<fi_ops, fid_ep>::original->close(endpoint);
}

int open_endpoint(fid_domain* domain, fi_info* info, fid_ep** endpoint, void* context) {
  // The provider beneath opens one of its own for each connection.
  if (info->ep_attr->type != FI_EP_RDM)
    return Tables<fi_ops_domain>::original->endpoint(domain, info, endpoint, context);
  if (info->src_addr == nullptr) return -FI_EBADF;
  const std::lock_guard lock(state().mutex);
  if (const int result =
          Tables<fi_ops_domain>::original->endpoint(domain, state().beneath, endpoint, context))
    return result;
  fi_ops_msg& messages = Tables<fi_ops_msg>::replace((*endpoint)->msg);
  messages.sendmsg = send_message;
  messages.inject = inject;
  messages.recv = receive;
  Tables<fi_ops_rma>::replace((*endpoint)->rma).writemsg = write_message;
  Tables<fi_ops, fid_ep>::replace((*endpoint)->fid.ops).close = close_endpoint;
  const bool is_short = std::string_view(info->fabric_attr->name) == kFabricOfShortMessages;
  state().endpoints[&(*endpoint)->fid] = {is_short ? kShortMessage : pose().longest_message,
                                          info->tx_attr->inject_size, (info->caps & FI_RMA) != 0};
  counts().adapter = std::string_view(info->domain_attr->name).back() - '0';
  return 0;
}

int close_domain(fid* domain) {
  const std::lock_guard lock(state().mutex);
  for (const auto& [number, region] : state().regions)
    if (region.domain == domain) breach("a domain was closed before its registrations");
  return Tables<fi_ops, fid_domain>::original->close(domain);
}

int open_domain(fid_fabric* fabric, fi_info* /*info*/, fid_domain** domain, void* context) {
  const std::lock_guard lock(state().mutex);
  if (const int result = Tables<fi_ops_fabric>::original->domain(fabric, state().beneath, domain, context))
    return result;
  fi_ops_domain& operations = Tables<fi_ops_domain>::replace((*domain)->ops);
  operations.endpoint = open_endpoint;
  operations.cq_open = open_queue;
  Tables<fi_ops_mr>::replace((*domain)->mr).reg = register_memory;
  Tables<fi_ops, fid_domain>::replace((*domain)->fid.ops).close = close_domain;
  return 0;
}

}  // namespace

void impose_rules(fid_fabric& fabric, fi_info& beneath) {
  const std::lock_guard lock(state().mutex);
  state().beneath = &beneath;
  Tables<fi_ops_fabric>::replace(fabric.ops).domain = open_domain;
}

Counts& counts() { return state().counts; }

}  // namespace tutti::test::strict
