#include "net/ofi/endpoint.hpp"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <sys/mman.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"

namespace tutti::core::ofi {
namespace {

static_assert(offsetof(Chunk, context) == 0 && sizeof(Chunk::context) >= sizeof(fi_context2));

// `action` completes "libfabric cannot ...".
void require(ssize_t result, const char* action) {
  if (result < 0) fail(TUTTI_SYSTEM_ERROR, "libfabric cannot {}: {}", action, describe(result));
}

template <class Handle, class Open>
void open_into(Handle& handle, const char* action, Open open) {
  typename Handle::pointer object = nullptr;
  require(open(&object), action);
  handle.reset(object);
}

// A longer message needs a rendezvous, and so would not arrive until its sender polls again. No call
// reports the limit, so this takes the default of ofi_rxm and the variables that change it.
std::size_t eager_limit(const fi_info& info) {
  constexpr std::int64_t kDefault = 16 * kKiB;
  if (!std::string_view(info.fabric_attr->prov_name).ends_with("ofi_rxm")) return kDefault;
  std::int64_t limit = parse_integer(environment("FI_OFI_RXM_BUFFER_SIZE")).value_or(kDefault);
  if (library().version() < FI_VERSION(1, 20))
    limit = std::max(limit, parse_integer(environment("FI_OFI_RXM_EAGER_LIMIT")).value_or(0));
  return std::clamp<std::int64_t>(limit, kKiB, kFrameBytes);
}

}  // namespace

Endpoint::Endpoint(Choice choice)
    : claim_(std::move(choice.claim)), info_(std::move(choice.info)), send_limit_(eager_limit(*info_)) {
  open_into(fabric_, "open a fabric",
            [&](fid_fabric** out) { return library().fabric(info_->fabric_attr, out, nullptr); });
  open_into(domain_, "open a domain",
            [&](fid_domain** out) { return fi_domain(fabric_.get(), info_.get(), out, nullptr); });

  fi_av_attr table{};
  table.type = info_->domain_attr->av_type;
  open_into(addresses_, "open an address vector",
            [&](fid_av** out) { return fi_av_open(domain_.get(), &table, out, nullptr); });

  fi_cq_attr queue{};
  queue.size = info_->tx_attr->size + kReceives;
  queue.format = FI_CQ_FORMAT_MSG;
  queue.wait_obj = FI_WAIT_NONE;
  open_into(queue_, "open a completion queue",
            [&](fid_cq** out) { return fi_cq_open(domain_.get(), &queue, out, nullptr); });

  open_into(endpoint_, "open an endpoint",
            [&](fid_ep** out) { return fi_endpoint(domain_.get(), info_.get(), out, nullptr); });
  require(fi_ep_bind(endpoint_.get(), &addresses_->fid, 0), "bind an address vector");
  require(fi_ep_bind(endpoint_.get(), &queue_->fid, FI_TRANSMIT | FI_RECV), "bind a completion queue");
  require(fi_enable(endpoint_.get()), "enable an endpoint");

  std::size_t name_bytes = name_.size();
  require(fi_getname(&endpoint_->fid, name_.data(), &name_bytes), "name an endpoint");
  add_slab(kReceives, true);
  post_receives();
}

fi_addr_t Endpoint::insert(const EndpointName& name) {
  fi_addr_t address = FI_ADDR_NOTAVAIL;
  return fi_av_insert(addresses_.get(), name.data(), 1, &address, 0, nullptr) == 1 ? address
                                                                                   : FI_ADDR_NOTAVAIL;
}

Chunk& Endpoint::take_send_chunk() {
  if (idle_sends_.empty()) add_slab(kSendsPerSlab, false);
  Chunk& chunk = *idle_sends_.back();
  idle_sends_.pop_back();
  return chunk;
}

ssize_t Endpoint::inject(std::span<const std::byte> frame, fi_addr_t peer) {
  return fi_inject(endpoint_.get(), frame.data(), frame.size(), peer);
}

ssize_t Endpoint::send(Chunk& chunk, std::size_t bytes, fi_addr_t peer, std::uint64_t flags) {
  const iovec frame{chunk.data, bytes};
  const fi_msg message{&frame, &chunk.registration, 1, peer, &chunk, 0};
  return fi_sendmsg(endpoint_.get(), &message, flags | FI_COMPLETION);
}

std::span<const Completion> Endpoint::poll() {
  post_receives();
  const std::span completions(completions_.data(), read_queue());
  for (const Completion& completion : completions)
    if (completion.chunk->for_receiving) --posted_receives_;
  return completions;
}

std::size_t Endpoint::read_queue() {
  std::array<fi_cq_msg_entry, kBatch> entries;
  const ssize_t count = fi_cq_read(queue_.get(), entries.data(), entries.size());
  if (count == -FI_EAGAIN) return 0;
  if (count == -FI_EAVAIL) {
    fi_cq_err_entry entry{};
    const ssize_t result = fi_cq_readerr(queue_.get(), &entry, 0);
    if (result == -FI_EAGAIN) return 0;
    require(result, "read a failed completion");
    // A failed injection has no context and names no peer. Its link shows it by never draining.
    if (entry.op_context == nullptr) return 0;
    completions_[0] = {static_cast<Chunk*>(entry.op_context), 0, entry.err != 0 ? entry.err : FI_EOTHER};
    return 1;
  }
  require(count, "read completions");
  for (ssize_t index = 0; index < count; ++index)
    completions_[index] = {static_cast<Chunk*>(entries[index].op_context), entries[index].len, 0};
  return count;
}

void Endpoint::post_receives() {
  while (!idle_receives_.empty()) {
    Chunk& chunk = *idle_receives_.back();
    const ssize_t result =
        fi_recv(endpoint_.get(), chunk.data, kFrameBytes, chunk.registration, FI_ADDR_UNSPEC, &chunk);
    if (result == -FI_EAGAIN) return;
    require(result, "post a receive");
    idle_receives_.pop_back();
    ++posted_receives_;
  }
}

void Endpoint::add_slab(std::size_t chunks, bool for_receiving) {
  const std::size_t bytes = chunks * kFrameBytes;
  const int mode = info_->domain_attr->mr_mode;
  const int populate = (mode & FI_MR_ALLOCATED) != 0 ? MAP_POPULATE : 0;
  void* const memory =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | populate, -1, 0);
  if (memory == MAP_FAILED) fail_system("map memory for libfabric");
  Slab slab{{static_cast<std::byte*>(memory), Unmap{bytes}}, nullptr};
  // After a fork, copy-on-write would move this process off the pages that the adapter has pinned.
  madvise(memory, bytes, MADV_DONTFORK);

  open_into(slab.region, "register memory (see `ulimit -l`)", [&](fid_mr** out) {
    const std::uint64_t unique_key = slabs_.size();
    return fi_mr_reg(domain_.get(), memory, bytes, for_receiving ? FI_RECV : FI_SEND, 0, unique_key, 0, out,
                     nullptr);
  });
  fid_mr* const region = slabs_.emplace_back(std::move(slab)).region.get();
  if ((mode & FI_MR_ENDPOINT) != 0) {
    require(fi_mr_bind(region, &endpoint_->fid, 0), "bind registered memory");
    require(fi_mr_enable(region), "enable registered memory");
  }

  for (std::size_t index = 0; index < chunks; ++index) {
    Chunk& chunk = chunks_.emplace_back(Chunk{.data = static_cast<std::byte*>(memory) + index * kFrameBytes,
                                              .registration = fi_mr_desc(region),
                                              .for_receiving = for_receiving});
    (for_receiving ? idle_receives_ : idle_sends_).push_back(&chunk);
  }
}

void Endpoint::Unmap::operator()(std::byte* memory) const { munmap(memory, bytes); }

}  // namespace tutti::core::ofi
