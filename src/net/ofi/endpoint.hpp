// One reliable-datagram endpoint and its registered memory. One thread at a time may use it.
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <array>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "net/ofi/frame.hpp"
#include "net/ofi/providers.hpp"
#include "net/ofi/registration_cache.hpp"

namespace tutti::core::ofi {

using EndpointName = std::array<char, 64>;

struct Completion {
  // Null for a peer's write.
  Chunk* chunk;
  // Of a frame that was received.
  std::size_t bytes;
  int error;
  Notice notice;
};

// What one write takes its bytes from. Either part may be empty.
struct WriteSource {
  Chunk& chunk;
  std::size_t chunk_bytes;
  std::span<std::byte> block;
  // Of the block, if the provider needs one.
  const Region* region;
};

struct WriteTarget {
  RemoteMemory place;
  // With NoticeWay::mailbox: where its letter goes, and the letter's number.
  std::optional<std::pair<RemoteMemory, std::uint32_t>> slot{};
};

// How a reader learns that a write has landed. A frame can always say so, once the write has completed.
enum class NoticeWay : std::uint8_t { frame, completion, mailbox };

struct Area {
  std::span<std::byte> memory;
  const Region* region;
};

class Endpoint {
 public:
  explicit Endpoint(Choice choice);
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint() { close(); }

  // Ends the provider's use of all memory, which nothing else does for a write that is under way. Frames that
  // have arrived can still be read. Returns false if the provider keeps the endpoint open, which must then
  // not be polled.
  bool close();

  const EndpointName& name() const { return name_; }
  std::string provider() const { return info_->fabric_attr->prov_name; }
  std::string adapter() const { return info_->domain_attr->name; }
  std::size_t inject_limit() const { return info_->tx_attr->inject_size; }
  std::size_t send_limit() const { return send_limit_; }
  // 0 without RMA.
  std::size_t write_limit() const { return (info_->caps & FI_RMA) != 0 ? info_->ep_attr->max_msg_size : 0; }
  NoticeWay notice_way() const { return notice_way_; }
  bool carries_notice(const WriteTarget& target) const {
    return notice_way_ == NoticeWay::completion || target.slot;
  }
  bool writes_two_parts() const { return info_->tx_attr->iov_limit >= 2; }
  Registrar& registrar() { return *registrar_; }
  RegistrationCache& registrations() { return *registrations_; }

  // FI_ADDR_NOTAVAIL if the provider refuses the name.
  fi_addr_t insert(const EndpointName& name);

  // Null only if no more memory can be registered, since chunks on their way to a stalled peer must not hold
  // up the others.
  Chunk* take_send_chunk();
  void return_send_chunk(Chunk& chunk) { idle_sends_.push_back(&chunk); }
  // These return 0, -FI_EAGAIN or another of libfabric's errors. All but `inject` lead to a completion.
  ssize_t inject(std::span<const std::byte> frame, fi_addr_t peer);
  ssize_t send(Chunk& chunk, std::size_t bytes, fi_addr_t peer, std::uint64_t flags);
  // A write that carries no notice completes only once its bytes are in place.
  ssize_t write(const WriteSource& source, fi_addr_t peer, const WriteTarget& target);

  // Memory that peers may write to for as long as the endpoint is open, if some can be spared.
  std::optional<Area> add_area(std::size_t bytes);

  // Where received chunks go once they have been read. The next poll posts them again.
  std::vector<Chunk*>& idle_receives() { return idle_receives_; }
  bool short_of_receives() const { return posted_receives_ + idle_receives_.size() < kFewestReceives; }

  // Lets the provider work. The result lasts until the next call.
  std::span<const Completion> poll();

 private:
  static constexpr std::size_t kReceives = 48;
  static constexpr std::size_t kFewestReceives = 16;
  static constexpr std::size_t kSendsPerSlab = 16;
  static constexpr std::size_t kBatch = 16;

  struct Unmap {
    std::size_t bytes;
    void operator()(std::byte* memory) const;
  };

  struct Slab {
    std::unique_ptr<std::byte, Unmap> memory;
    Region region;
    std::optional<PinnedShare> share{};
  };

  // Both return 0 or one of libfabric's errors.
  int add_slab(std::size_t bytes, std::uint64_t access);
  int add_chunks(std::size_t count, bool for_receiving);
  // Returns whether the provider is busy, and should be asked again.
  bool ask_to_close();
  void post_receives();
  std::size_t read_queue();

  AdapterClaim claim_;
  Info info_;
  Handle<fid_fabric> fabric_;
  Handle<fid_domain> domain_;
  Handle<fid_av> addresses_;
  Handle<fid_cq> queue_;
  std::deque<Slab> slabs_;
  std::deque<Chunk> chunks_;
  Handle<fid_ep> endpoint_;
  std::optional<Registrar> registrar_;
  std::optional<RegistrationCache> registrations_;

  EndpointName name_{};
  std::size_t send_limit_;
  NoticeWay notice_way_;
  std::vector<Chunk*> idle_sends_;
  std::vector<Chunk*> idle_receives_;
  std::size_t posted_receives_ = 0;
  bool has_failed_to_close_ = false;
  std::array<Completion, kBatch> completions_{};
};

}  // namespace tutti::core::ofi
