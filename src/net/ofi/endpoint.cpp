#include "net/ofi/endpoint.hpp"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <sys/mman.h>

#include <algorithm>
#include <thread>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"

namespace tutti::core::ofi {
namespace {

static_assert(offsetof(Chunk, context) == 0 && sizeof(Chunk::context) >= sizeof(fi_context2));

// Peers' writes need room in the queue too. Areas hold half as many frames, and a link awaits one block.
constexpr std::size_t kMostWaitingNotices = 4096;
constexpr std::chrono::seconds kLongestClosing{5};

template <class Object, class Open>
void open_into(Handle<Object>& handle, const char* action, Open open) {
  Object* object = nullptr;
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

NoticeWay choose_notice_way(const fi_info& info) {
  const std::string_view provider = info.fabric_attr->prov_name;
  // cxi reports the room for data that a send has. Its writes have none by default.
  if ((info.caps & FI_RMA) == 0 || provider == "cxi") return NoticeWay::frame;
  // These crash in the reader if its endpoint closes in the middle of a write with data. But they store a
  // write's bytes in order, and only while the reader polls.
  if (provider == "tcp;ofi_rxm" || provider == "net;ofi_rxm")
    return info.tx_attr->iov_limit >= 3 && info.tx_attr->rma_iov_limit >= 2 ? NoticeWay::mailbox
                                                                            : NoticeWay::frame;
  return info.domain_attr->cq_data_size >= sizeof(Notice) ? NoticeWay::completion : NoticeWay::frame;
}

}  // namespace

Endpoint::Endpoint(Choice choice)
    : claim_(std::move(choice.claim)),
      info_(std::move(choice.info)),
      send_limit_(eager_limit(*info_)),
      notice_way_(choose_notice_way(*info_)) {
  open_into(fabric_, "open a fabric",
            [&](fid_fabric** out) { return library().fabric(info_->fabric_attr, out, nullptr); });
  open_into(domain_, "open a domain",
            [&](fid_domain** out) { return fi_domain(fabric_.get(), info_.get(), out, nullptr); });

  fi_av_attr table{};
  table.type = info_->domain_attr->av_type;
  open_into(addresses_, "open an address vector",
            [&](fid_av** out) { return fi_av_open(domain_.get(), &table, out, nullptr); });

  fi_cq_attr queue{};
  queue.size = info_->tx_attr->size + kReceives + kMostWaitingNotices;
  queue.format = FI_CQ_FORMAT_DATA;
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
  registrations_.emplace(registrar_.emplace(*info_->domain_attr, *domain_, *endpoint_));
  try {
    for (const bool for_receiving : {true, false})
      require(add_chunks(for_receiving ? kReceives : kSendsPerSlab, for_receiving),
              "register memory (see `ulimit -l`)");
    post_receives();
  } catch (...) {
    close();
    throw;
  }
}

// Registrations must outlast the operations that use them, unless they are bound to the endpoint.
bool Endpoint::close() {
  if (!registrar_->binds_to_endpoint()) ask_to_close();
  registrations_->close_all();
  for (Slab& slab : slabs_) slab.region.handle.reset();
  for (const auto deadline = Clock::now() + kLongestClosing; ask_to_close() && Clock::now() < deadline;)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  has_failed_to_close_ |= endpoint_.release() != nullptr;
  if (!has_failed_to_close_) return true;
  // The provider may still receive into these.
  for (Slab& slab : slabs_) [[maybe_unused]] const std::byte* const abandoned = slab.memory.release();
  return false;
}

bool Endpoint::ask_to_close() {
  fid_ep* const open = endpoint_.release();
  if (open == nullptr) return false;
  const int result = fi_close(&open->fid);
  if (result == -FI_EBUSY || result == -FI_EAGAIN)
    endpoint_.reset(open);
  else
    has_failed_to_close_ = result != 0;
  return endpoint_ != nullptr;
}

fi_addr_t Endpoint::insert(const EndpointName& name) {
  fi_addr_t address = FI_ADDR_NOTAVAIL;
  return fi_av_insert(addresses_.get(), name.data(), 1, &address, 0, nullptr) == 1 ? address
                                                                                   : FI_ADDR_NOTAVAIL;
}

Chunk* Endpoint::take_send_chunk() {
  if (idle_sends_.empty() && add_chunks(kSendsPerSlab, false) != 0) return nullptr;
  Chunk* const chunk = idle_sends_.back();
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

ssize_t Endpoint::write(const WriteSource& source, fi_addr_t peer, const WriteTarget& target) {
  std::array<iovec, 3> parts{};
  std::array<void*, 3> descriptors{};
  std::array<fi_rma_iov, 2> places{{{target.place.address, target.place.bytes, target.place.key}}};
  fi_msg_rma message{parts.data(),  descriptors.data(), 0, peer, places.data(), 1,
                     &source.chunk, target.place.notice};
  const auto add_part = [&](void* memory, std::size_t bytes, void* descriptor) {
    if (bytes == 0) return;
    descriptors[message.iov_count] = descriptor;
    parts[message.iov_count++] = {memory, bytes};
  };
  add_part(source.chunk.data, source.chunk_bytes, source.chunk.registration);
  add_part(source.block.data(), source.block.size(),
           source.region != nullptr ? source.region->descriptor() : nullptr);
  if (target.slot) {
    const auto& [slot, number] = *target.slot;
    source.chunk.letter = {target.place.notice, number};
    add_part(&source.chunk.letter, sizeof(Letter), nullptr);
    places[message.rma_iov_count++] = {slot.address, slot.bytes, slot.key};
  }
  return fi_writemsg(endpoint_.get(), &message,
                     FI_COMPLETION | (notice_way_ == NoticeWay::completion ? FI_REMOTE_CQ_DATA : 0) |
                         (carries_notice(target) ? FI_INJECT_COMPLETE : FI_DELIVERY_COMPLETE));
}

std::optional<Area> Endpoint::add_area(std::size_t bytes) {
  std::optional<PinnedShare> share =
      PinnedShare::take(PinnedShare::Use::area, registrar_->pins_pages() ? bytes : 0);
  if (!share || add_slab(bytes, FI_REMOTE_WRITE) != 0) return std::nullopt;
  Slab& slab = slabs_.back();
  slab.share = std::move(share);
  return Area{{slab.memory.get(), bytes}, &slab.region};
}

std::span<const Completion> Endpoint::poll() {
  post_receives();
  const std::span completions(completions_.data(), read_queue());
  for (const Completion& completion : completions)
    if (completion.chunk != nullptr && completion.chunk->for_receiving) --posted_receives_;
  return completions;
}

std::size_t Endpoint::read_queue() {
  std::array<fi_cq_data_entry, kBatch> entries;
  const ssize_t count = fi_cq_read(queue_.get(), entries.data(), entries.size());
  if (count == -FI_EAGAIN) return 0;
  if (count == -FI_EAVAIL) {
    fi_cq_err_entry entry{};
    const ssize_t result = fi_cq_readerr(queue_.get(), &entry, 0);
    if (result == -FI_EAGAIN) return 0;
    require(result, "read a failed completion");
    // A failed injection has no context and names no peer. Its link shows it by never draining.
    if (entry.op_context == nullptr || (entry.flags & FI_REMOTE_WRITE) != 0) return 0;
    completions_[0] = {static_cast<Chunk*>(entry.op_context), 0, entry.err != 0 ? entry.err : FI_EOTHER, 0};
    return 1;
  }
  require(count, "read completions");
  std::size_t kept = 0;
  for (const fi_cq_data_entry& entry : std::span(entries).first(count)) {
    Chunk* const chunk =
        (entry.flags & FI_REMOTE_WRITE) != 0 ? nullptr : static_cast<Chunk*>(entry.op_context);
    if (chunk != nullptr || (entry.flags & FI_REMOTE_CQ_DATA) != 0)
      completions_[kept++] = {chunk, entry.len, 0, static_cast<Notice>(entry.data)};
  }
  return kept;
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

int Endpoint::add_slab(std::size_t bytes, std::uint64_t access) {
  const int populate = registrar_->pins_pages() ? MAP_POPULATE : 0;
  void* const memory =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | populate, -1, 0);
  if (memory == MAP_FAILED) return -FI_ENOMEM;
  Slab slab{{static_cast<std::byte*>(memory), Unmap{bytes}}, {}};
  // After a fork, copy-on-write would move this process off the pages that the adapter has pinned.
  madvise(memory, bytes, MADV_DONTFORK);
  slab.region = registrations_->add({slab.memory.get(), bytes}, access);
  if (!slab.region.handle) return slab.region.error;
  slabs_.push_back(std::move(slab));
  return 0;
}

int Endpoint::add_chunks(std::size_t count, bool for_receiving) {
  const std::uint64_t access = for_receiving ? FI_RECV : write_limit() > 0 ? FI_SEND | FI_WRITE : FI_SEND;
  if (const int error = add_slab(count * kFrameBytes, access)) return error;
  const Slab& slab = slabs_.back();
  for (std::size_t index = 0; index < count; ++index) {
    Chunk& chunk = chunks_.emplace_back(Chunk{.data = slab.memory.get() + index * kFrameBytes,
                                              .registration = slab.region.descriptor(),
                                              .for_receiving = for_receiving});
    (for_receiving ? idle_receives_ : idle_sends_).push_back(&chunk);
  }
  return 0;
}

void Endpoint::Unmap::operator()(std::byte* memory) const { munmap(memory, bytes); }

}  // namespace tutti::core::ofi
