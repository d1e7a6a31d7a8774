#include <algorithm>

#include "hccl/common.hpp"
#include "host/stream.hpp"

using namespace tutti::compat;
using namespace tutti::compat::hccl;

namespace {

constexpr uint64_t kLargestCount = 0x7ffffffff;

// Empty for the 8-bit floats that can be moved but not added.
std::optional<tutti_type> arithmetic_type(HcclDataType type) {
  constexpr std::array kTypes{TUTTI_I8,  TUTTI_I16, TUTTI_I32, TUTTI_F16, TUTTI_F32, TUTTI_I64,
                              TUTTI_U64, TUTTI_U8,  TUTTI_U16, TUTTI_U32, TUTTI_F64, TUTTI_BF16};
  switch (type) {
    case HCCL_DATA_TYPE_FP8E4M3: return TUTTI_F8_E4M3;
    case HCCL_DATA_TYPE_FP8E5M2: return TUTTI_F8_E5M2;
    case HCCL_DATA_TYPE_HIF8:
    case HCCL_DATA_TYPE_FP8E8M0: return std::nullopt;
    case HCCL_DATA_TYPE_INT128:
      fail(Fault::unsupported, "128-bit integers are not supported; move them as twice as many 64-bit ones");
    default:
      if (static_cast<std::size_t>(type) >= kTypes.size())
        fail(Fault::bad_value, "the type {} is unknown", static_cast<int>(type));
      return kTypes[type];
  }
}

tutti_type opaque_type(HcclDataType type) {
  tutti_type named = TUTTI_U8;
  require_ok(tutti_type_named(&named, type == HCCL_DATA_TYPE_HIF8 ? "hifloat8" : "float8_e8m0fnu", TUTTI_U8));
  return named;
}

Elements elements_of(uint64_t count, HcclDataType type) {
  if (count > kLargestCount)
    fail(Fault::bad_value, "the count is {}; it must be at most {}", count, kLargestCount);
  const auto arithmetic = arithmetic_type(type);
  return {count, arithmetic ? *arithmetic : opaque_type(type)};
}

Reduction reduction_of(HcclReduceOp op, HcclDataType type) {
  constexpr std::array kOperators{TUTTI_SUM, TUTTI_PROD, TUTTI_MAX, TUTTI_MIN};
  if (static_cast<std::size_t>(op) >= kOperators.size())
    fail(Fault::bad_value, "the operator {} is unknown", static_cast<int>(op));
  if (!arithmetic_type(type))
    fail(Fault::unsupported, "elements of type {} can be moved but not reduced", static_cast<int>(type));
  return {kOperators[op]};
}

tutti_type common_type(HcclDataType in_type, HcclDataType out_type) {
  if (in_type != out_type)
    fail(Fault::bad_value, "the types are {} and {}; they must be equal", static_cast<int>(in_type),
         static_cast<int>(out_type));
  return elements_of(0, in_type).type;
}

Counts counts_in(const void* array, std::size_t length, const char* name) {
  const uint64_t* const first = &require(static_cast<const uint64_t*>(array), name);
  return {first, first + length};
}

Layout layout_of(const Target& target, const void* counts, const void* offsets) {
  return {counts_in(counts, target.ranks(), "counts"), counts_in(offsets, target.ranks(), "offsets")};
}

Layout layout_with_own(const Target& target, const void* counts, const void* offsets, uint64_t own) {
  Layout layout = layout_of(target, counts, offsets);
  if (layout.counts[target.rank()] != own)
    fail(Fault::bad_value, "the count is {}, but this rank's entry in the counts is {}", own,
         layout.counts[target.rank()]);
  return layout;
}

void require_apart(const void* in, const void* out) {
  if (in == out && in != nullptr)
    fail(Fault::bad_value, "the two buffers are the same; this call cannot work in place");
}

int rank_in(const Target& target, uint32_t rank) {
  if (rank >= target.ranks())
    fail(Fault::bad_value, "rank {} does not exist; it must be 0 to {}", rank, target.ranks() - 1);
  return static_cast<int>(rank);
}

int other_rank_in(const Target& target, uint32_t peer) {
  if (rank_in(target, peer) == target.rank())
    fail(Fault::unsupported, "the peer is this rank itself; use HcclBatchSendRecv");
  return static_cast<int>(peer);
}

void require_paired_own_items(std::span<const HcclSendRecvItem> items, uint32_t own) {
  std::array<std::vector<std::pair<uint64_t, HcclDataType>>, 2> by_direction;
  for (const HcclSendRecvItem& item : items)
    if (item.remoteRank == own)
      by_direction[item.sendRecvType == HCCL_SEND ? 0 : 1].emplace_back(item.count, item.dataType);
  if (by_direction[0] != by_direction[1])
    fail(Fault::bad_value,
         "the items for this rank itself do not pair up; each send needs a receive of its count and type");
}

void post_item(const Target& target, const HcclSendRecvItem& item) {
  require(static_cast<char*>(item.buf), "an item's buf");
  if (item.sendRecvType != HCCL_SEND && item.sendRecvType != HCCL_RECV)
    fail(Fault::bad_value, "an item's sendRecvType is {}; it must be HCCL_SEND or HCCL_RECV",
         static_cast<int>(item.sendRecvType));
  const Elements elements = elements_of(item.count, item.dataType);
  const int peer = rank_in(target, item.remoteRank);
  if (item.count == 0) return;
  item.sendRecvType == HCCL_SEND ? send(target, item.buf, elements, peer)
                                 : receive(target, item.buf, elements, peer);
}

template <class Body>
HcclResult on_stream(HcclComm comm, aclrtStream stream, Body body,
                     const char* function = __builtin_FUNCTION()) {
  return guard_deferred([&] { body(Target{comms().find(comm)->rank, streams().find(stream)}); }, function);
}

// HCCL looks at nothing else in a call without elements.
template <class Body>
HcclResult unless_empty(uint64_t count, HcclComm comm, aclrtStream stream, Body body,
                        const char* function = __builtin_FUNCTION()) {
  return count == 0 ? HCCL_SUCCESS : on_stream(comm, stream, body, function);
}

}  // namespace

HcclResult HcclAllReduce(void* in, void* out, uint64_t count, HcclDataType type, HcclReduceOp op,
                         HcclComm comm, aclrtStream stream) {
  return unless_empty(count, comm, stream, [&](const Target& target) {
    all_reduce(target, in, out, elements_of(count, type), reduction_of(op, type));
  });
}

HcclResult HcclBroadcast(void* data, uint64_t count, HcclDataType type, uint32_t root, HcclComm comm,
                         aclrtStream stream) {
  return unless_empty(count, comm, stream, [&](const Target& target) {
    broadcast(target, data, data, elements_of(count, type), rank_in(target, root));
  });
}

HcclResult HcclReduce(void* in, void* out, uint64_t count, HcclDataType type, HcclReduceOp op, uint32_t root,
                      HcclComm comm, aclrtStream stream) {
  return unless_empty(count, comm, stream, [&](const Target& target) {
    require(static_cast<char*>(out), "the receive buffer");
    reduce(target, in, out, elements_of(count, type), reduction_of(op, type), rank_in(target, root));
  });
}

HcclResult HcclReduceScatter(void* in, void* out, uint64_t count, HcclDataType type, HcclReduceOp op,
                             HcclComm comm, aclrtStream stream) {
  return unless_empty(count, comm, stream, [&](const Target& target) {
    reduce_scatter(target, in, out, elements_of(count, type), reduction_of(op, type));
  });
}

HcclResult HcclReduceScatterV(void* in, const void* counts, const void* offsets, void* out, uint64_t count,
                              HcclDataType type, HcclReduceOp op, HcclComm comm, aclrtStream stream) {
  return on_stream(comm, stream, [&](const Target& target) {
    reduce_scatter_v(target, in, layout_with_own(target, counts, offsets, count), out,
                     elements_of(count, type).type, reduction_of(op, type).op);
  });
}

HcclResult HcclAllGather(void* in, void* out, uint64_t count, HcclDataType type, HcclComm comm,
                         aclrtStream stream) {
  return unless_empty(count, comm, stream,
                      [&](const Target& target) { all_gather(target, in, out, elements_of(count, type)); });
}

HcclResult HcclAllGatherV(void* in, uint64_t count, void* out, const void* counts, const void* offsets,
                          HcclDataType type, HcclComm comm, aclrtStream stream) {
  return on_stream(comm, stream, [&](const Target& target) {
    require_apart(in, out);
    all_gather_v(target, in, out, layout_with_own(target, counts, offsets, count),
                 elements_of(count, type).type);
  });
}

HcclResult HcclScatter(void* in, void* out, uint64_t count, HcclDataType type, uint32_t root, HcclComm comm,
                       aclrtStream stream) {
  return unless_empty(count, comm, stream, [&](const Target& target) {
    scatter(target, in, out, elements_of(count, type), rank_in(target, root));
  });
}

HcclResult HcclAlltoAll(const void* in, uint64_t count, HcclDataType type, const void* out,
                        uint64_t out_count, HcclDataType out_type, HcclComm comm, aclrtStream stream) {
  return unless_empty(count | out_count, comm, stream, [&](const Target& target) {
    if (count != out_count)
      fail(Fault::bad_value, "the counts are {} and {}; they must be equal", count, out_count);
    common_type(type, out_type);
    require_apart(in, out);
    all_to_all(target, in, const_cast<void*>(out), elements_of(count, type));
  });
}

HcclResult HcclAlltoAllV(const void* in, const void* counts, const void* offsets, HcclDataType type,
                         const void* out, const void* out_counts, const void* out_offsets,
                         HcclDataType out_type, HcclComm comm, aclrtStream stream) {
  return on_stream(comm, stream, [&](const Target& target) {
    all_to_all_v(target, in, layout_of(target, counts, offsets), const_cast<void*>(out),
                 layout_of(target, out_counts, out_offsets), common_type(type, out_type));
  });
}

HcclResult HcclAlltoAllVC(const void* in, const void* matrix, HcclDataType type, const void* out,
                          HcclDataType out_type, HcclComm comm, aclrtStream stream) {
  return on_stream(comm, stream, [&](const Target& target) {
    all_to_all_matrix(target, in, const_cast<void*>(out),
                      counts_in(matrix, target.ranks() * target.ranks(), "matrix"),
                      common_type(type, out_type));
  });
}

HcclResult HcclSend(void* in, uint64_t count, HcclDataType type, uint32_t peer, HcclComm comm,
                    aclrtStream stream) {
  return unless_empty(count, comm, stream, [&](const Target& target) {
    send(target, in, elements_of(count, type), other_rank_in(target, peer));
  });
}

HcclResult HcclRecv(void* out, uint64_t count, HcclDataType type, uint32_t peer, HcclComm comm,
                    aclrtStream stream) {
  return unless_empty(count, comm, stream, [&](const Target& target) {
    receive(target, out, elements_of(count, type), other_rank_in(target, peer));
  });
}

HcclResult HcclBatchSendRecv(HcclSendRecvItem* items, uint32_t count, HcclComm comm, aclrtStream stream) {
  return unless_empty(count, comm, stream, [&](const Target& target) {
    const std::span batch(&require(items, "items"), count);
    in_one_group([&] {
      for (const HcclSendRecvItem& item : batch) post_item(target, item);
      require_paired_own_items(batch, target.rank());
    });
  });
}

HcclResult HcclBarrier(HcclComm comm, aclrtStream stream) { return on_stream(comm, stream, barrier); }
