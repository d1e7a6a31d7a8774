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
#include "net/ofi/library.hpp"

namespace tutti::core::ofi {

using EndpointName = std::array<char, 64>;

struct Completion {
  Chunk* chunk;
  // Of a frame that was received.
  std::size_t bytes;
  int error;
};

class Endpoint {
 public:
  explicit Endpoint(Choice choice);

  const EndpointName& name() const { return name_; }
  std::string provider() const { return info_->fabric_attr->prov_name; }
  std::string adapter() const { return info_->domain_attr->name; }
  std::size_t inject_limit() const { return info_->tx_attr->inject_size; }
  std::size_t send_limit() const { return send_limit_; }

  // FI_ADDR_NOTAVAIL if the provider refuses the name.
  fi_addr_t insert(const EndpointName& name);

  // Never runs out, since chunks on their way to a stalled peer must not hold up the others.
  Chunk& take_send_chunk();
  void return_send_chunk(Chunk& chunk) { idle_sends_.push_back(&chunk); }
  // Both return 0, -FI_EAGAIN or another of libfabric's errors. Only `send` leads to a completion.
  ssize_t inject(std::span<const std::byte> frame, fi_addr_t peer);
  ssize_t send(Chunk& chunk, std::size_t bytes, fi_addr_t peer, std::uint64_t flags);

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

  struct Close {
    template <class Object>
    void operator()(Object* object) const {
      fi_close(&object->fid);
    }
  };
  template <class Object>
  using Handle = std::unique_ptr<Object, Close>;

  struct Unmap {
    std::size_t bytes;
    void operator()(std::byte* memory) const;
  };

  struct Slab {
    std::unique_ptr<std::byte, Unmap> memory;
    Handle<fid_mr> region;
  };

  void add_slab(std::size_t chunks, bool for_receiving);
  void post_receives();
  std::size_t read_queue();

  // The order matters: the endpoint closes first, which ends the provider's use of all that is above it.
  AdapterClaim claim_;
  Info info_;
  Handle<fid_fabric> fabric_;
  Handle<fid_domain> domain_;
  Handle<fid_av> addresses_;
  Handle<fid_cq> queue_;
  std::vector<Slab> slabs_;
  std::deque<Chunk> chunks_;
  Handle<fid_ep> endpoint_;

  EndpointName name_{};
  std::size_t send_limit_;
  std::vector<Chunk*> idle_sends_;
  std::vector<Chunk*> idle_receives_;
  std::size_t posted_receives_ = 0;
  std::array<Completion, kBatch> completions_{};
};

}  // namespace tutti::core::ofi
