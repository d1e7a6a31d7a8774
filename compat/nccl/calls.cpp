#include <cstring>

#include "collective/platform.hpp"
#include "host/memory.hpp"
#include "nccl/window_view.hpp"

using namespace tutti::compat;
using namespace tutti::compat::nccl;

namespace {

tutti_type type_of(ncclDataType_t type) {
  constexpr std::array<tutti_type, ncclNumTypes> kTypes{TUTTI_I8,  TUTTI_U8,   TUTTI_I32,     TUTTI_U32,
                                                        TUTTI_I64, TUTTI_U64,  TUTTI_F16,     TUTTI_F32,
                                                        TUTTI_F64, TUTTI_BF16, TUTTI_F8_E4M3, TUTTI_F8_E5M2};
  if (static_cast<std::size_t>(type) >= kTypes.size())
    fail(Fault::bad_value, "the type {} is unknown", static_cast<int>(type));
  return kTypes[type];
}

Reduction reduction_of(ncclRedOp_t op, ncclDataType_t type, ncclComm_t handle) {
  constexpr std::array<tutti_op, ncclNumOps> kOperators{TUTTI_SUM, TUTTI_PROD, TUTTI_MAX, TUTTI_MIN,
                                                        TUTTI_WRAPPING_AVG};
  if (static_cast<std::size_t>(op) < kOperators.size()) return {kOperators[op]};
  const auto comm = comms().find(handle);
  const std::lock_guard lock(comm->mutex);
  const auto found = comm->operators.find(op);
  if (found == comm->operators.end() || found->second.type != type_of(type))
    fail(Fault::bad_value, "the operator {} was not made for this communicator and type",
         static_cast<int>(op));
  return found->second.reduction;
}

Target target_of(ncclComm_t handle, cudaStream_t stream) {
  const auto comm = working_comm(handle);
  return {comm->rank, stream_of(stream, *comm->rank)};
}

Layout layout_of(const Target& target, const size_t* counts, const size_t* offsets) {
  return {{&require(counts, "counts"), counts + target.ranks()},
          {&require(offsets, "offsets"), offsets + target.ranks()}};
}

void require_plain(int context, unsigned flags) {
  if (context != 0 || flags != 0)
    fail(Fault::bad_value, "the context is {} and the flags are {}; both must be 0", context, flags);
}

// An older config ends before the event.
void* event_of(const ncclCollConfig_t* config) {
  if (config == nullptr) return nullptr;
  if (config->size < offsetof(ncclCollConfig_t, ext) || config->magic != NCCL_API_MAGIC)
    fail(Fault::bad_value, "the config is not initialised; start from NCCL_COLLCONFIG_INITIALIZER");
  return config->size < sizeof *config ? nullptr : config->launchCompletionEvent;
}

// CUDA lets the event of a launch come as late as the kernel's end, and here it does.
template <class Post>
ncclResult_t collective(const char* name, ncclComm_t comm, cudaStream_t stream,
                        const ncclCollConfig_t* config, Post post) {
  const auto body = [&] {
    const Target target = target_of(comm, stream);
    void* const event = event_of(config);
    if (event == nullptr) return post(target);
    std::function<void()> record = recorder_of(event, target.stream);
    post(target);
    at_end_of_group(std::move(record));
  };
  return guard(body, name);
}

}  // namespace

ncclResult_t pncclRedOpCreatePreMulSum(ncclRedOp_t* op, void* scalar, ncclDataType_t type,
                                       ncclScalarResidence_t residence, ncclComm_t comm) {
  // Unique in the process, so that one used on another communicator is refused.
  static std::atomic<int> next{ncclNumOps};
  return guard([&] {
    require(op, "op");
    const auto owner = ready_comm(comm);
    UserOperator made{type_of(type), {}};
    const std::size_t bytes = tutti_type_size(made.type);
    accessible(scalar, bytes, "the scalar");
    if (static_cast<unsigned>(residence) > ncclScalarHostImmediate)
      fail(Fault::bad_value, "the residence {} is unknown", static_cast<int>(residence));
    if (residence == ncclScalarDevice)
      made.reduction.scalar_on_device = scalar;
    else
      std::memcpy(made.reduction.scalar.emplace().data(), scalar, bytes);
    const std::lock_guard lock(owner->mutex);
    *op = static_cast<ncclRedOp_t>(owner->operators.emplace(next++, made).first->first);
  });
}

ncclResult_t pncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm) {
  return guard([&] {
    const auto owner = comms().find(comm);
    const std::lock_guard lock(owner->mutex);
    if (owner->operators.erase(op) == 0)
      fail(Fault::bad_value, "the operator {} was not made for this communicator", static_cast<int>(op));
  });
}

ncclResult_t pncclAllReduceConfig(const void* in, void* out, size_t count, ncclDataType_t type,
                                  ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream,
                                  const ncclCollConfig_t* config) {
  return collective("ncclAllReduce", comm, stream, config, [&](const Target& target) {
    all_reduce(target, in, out, {count, type_of(type)}, reduction_of(op, type, comm));
  });
}

ncclResult_t pncclAllReduce(const void* in, void* out, size_t count, ncclDataType_t type, ncclRedOp_t op,
                            ncclComm_t comm, cudaStream_t stream) {
  return pncclAllReduceConfig(in, out, count, type, op, comm, stream, nullptr);
}

ncclResult_t pncclAllReduceWithBias(const void* in, void* out, size_t count, ncclDataType_t type,
                                    ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream, const void* bias) {
  return guard([&] {
    require(static_cast<const char*>(bias), "bias");
    all_reduce(target_of(comm, stream), in, out, {count, type_of(type)}, reduction_of(op, type, comm), bias);
  });
}

ncclResult_t pncclReduceConfig(const void* in, void* out, size_t count, ncclDataType_t type, ncclRedOp_t op,
                               int root, ncclComm_t comm, cudaStream_t stream,
                               const ncclCollConfig_t* config) {
  return collective("ncclReduce", comm, stream, config, [&](const Target& target) {
    reduce(target, in, out, {count, type_of(type)}, reduction_of(op, type, comm), root);
  });
}

ncclResult_t pncclReduce(const void* in, void* out, size_t count, ncclDataType_t type, ncclRedOp_t op,
                         int root, ncclComm_t comm, cudaStream_t stream) {
  return pncclReduceConfig(in, out, count, type, op, root, comm, stream, nullptr);
}

ncclResult_t pncclReduceScatterConfig(const void* in, void* out, size_t count, ncclDataType_t type,
                                      ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream,
                                      const ncclCollConfig_t* config) {
  return collective("ncclReduceScatter", comm, stream, config, [&](const Target& target) {
    reduce_scatter(target, in, out, {count, type_of(type)}, reduction_of(op, type, comm));
  });
}

ncclResult_t pncclReduceScatter(const void* in, void* out, size_t count, ncclDataType_t type, ncclRedOp_t op,
                                ncclComm_t comm, cudaStream_t stream) {
  return pncclReduceScatterConfig(in, out, count, type, op, comm, stream, nullptr);
}

ncclResult_t pncclBroadcastConfig(const void* in, void* out, size_t count, ncclDataType_t type, int root,
                                  ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t* config) {
  return collective("ncclBroadcast", comm, stream, config, [&](const Target& target) {
    broadcast(target, in, out, {count, type_of(type)}, root);
  });
}

ncclResult_t pncclBroadcast(const void* in, void* out, size_t count, ncclDataType_t type, int root,
                            ncclComm_t comm, cudaStream_t stream) {
  return pncclBroadcastConfig(in, out, count, type, root, comm, stream, nullptr);
}

ncclResult_t pncclBcast(void* data, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                        cudaStream_t stream) {
  return pncclBroadcast(data, data, count, type, root, comm, stream);
}

ncclResult_t pncclAllGatherConfig(const void* in, void* out, size_t count, ncclDataType_t type,
                                  ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t* config) {
  return collective("ncclAllGather", comm, stream, config, [&](const Target& target) {
    all_gather(target, in, out, {count, type_of(type)});
  });
}

ncclResult_t pncclAllGather(const void* in, void* out, size_t count, ncclDataType_t type, ncclComm_t comm,
                            cudaStream_t stream) {
  return pncclAllGatherConfig(in, out, count, type, comm, stream, nullptr);
}

ncclResult_t pncclGatherConfig(const void* in, void* out, size_t count, ncclDataType_t type, int root,
                               ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t* config) {
  return collective("ncclGather", comm, stream, config, [&](const Target& target) {
    gather(target, in, out, {count, type_of(type)}, root);
  });
}

ncclResult_t pncclGather(const void* in, void* out, size_t count, ncclDataType_t type, int root,
                         ncclComm_t comm, cudaStream_t stream) {
  return pncclGatherConfig(in, out, count, type, root, comm, stream, nullptr);
}

ncclResult_t pncclScatterConfig(const void* in, void* out, size_t count, ncclDataType_t type, int root,
                                ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t* config) {
  return collective("ncclScatter", comm, stream, config, [&](const Target& target) {
    scatter(target, in, out, {count, type_of(type)}, root);
  });
}

ncclResult_t pncclScatter(const void* in, void* out, size_t count, ncclDataType_t type, int root,
                          ncclComm_t comm, cudaStream_t stream) {
  return pncclScatterConfig(in, out, count, type, root, comm, stream, nullptr);
}

ncclResult_t pncclAlltoAllConfig(const void* in, void* out, size_t count, ncclDataType_t type,
                                 ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t* config) {
  return collective("ncclAlltoAll", comm, stream, config, [&](const Target& target) {
    all_to_all(target, in, out, {count, type_of(type)});
  });
}

ncclResult_t pncclAlltoAll(const void* in, void* out, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  return pncclAlltoAllConfig(in, out, count, type, comm, stream, nullptr);
}

ncclResult_t pncclAllToAll(const void* in, void* out, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  return pncclAlltoAll(in, out, count, type, comm, stream);
}

ncclResult_t pncclAlltoAllv(const void* in, const size_t* in_counts, const size_t* in_offsets, void* out,
                            const size_t* out_counts, const size_t* out_offsets, ncclDataType_t type,
                            ncclComm_t comm, cudaStream_t stream) {
  return guard([&] {
    const Target target = target_of(comm, stream);
    all_to_all_v(target, in, layout_of(target, in_counts, in_offsets), out,
                 layout_of(target, out_counts, out_offsets), type_of(type));
  });
}

ncclResult_t pncclAllToAllv(const void* in, const size_t* in_counts, const size_t* in_offsets, void* out,
                            const size_t* out_counts, const size_t* out_offsets, ncclDataType_t type,
                            ncclComm_t comm, cudaStream_t stream) {
  return pncclAlltoAllv(in, in_counts, in_offsets, out, out_counts, out_offsets, type, comm, stream);
}

ncclResult_t pncclSend(const void* in, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                       cudaStream_t stream) {
  return guard([&] { send(target_of(comm, stream), in, {count, type_of(type)}, peer); });
}

ncclResult_t pncclRecv(void* out, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                       cudaStream_t stream) {
  return guard([&] { receive(target_of(comm, stream), out, {count, type_of(type)}, peer); });
}

ncclResult_t pncclPutSignal(const void* in, size_t count, ncclDataType_t type, int peer, ncclWindow_t window,
                            size_t offset, int signal, int context, unsigned flags, ncclComm_t comm,
                            cudaStream_t stream) {
  return guard([&] {
    const Target target = target_of(comm, stream);
    require_plain(context, flags);
    if (has_real_devices())
      fail(Fault::unsupported, "one-sided calls are not offered on real GPUs; use ncclSend");
    tutti_window* const mapped =
        WindowView::of(*comms().find(comm), window)->window().in_library.load(std::memory_order_acquire);
    if (mapped == nullptr)
      fail(Fault::misuse, "peers cannot reach the window; on every rank register memory from ncclMemAlloc");
    put_with_signal(target, in, {count, type_of(type)}, peer, mapped, offset, signal);
  });
}

ncclResult_t pncclSignal(int peer, int signal, int context, unsigned flags, ncclComm_t comm,
                         cudaStream_t stream) {
  return guard([&] {
    require_plain(context, flags);
    post({target_of(comm, stream), [=](tutti_comm* own) { return tutti_signal(own, peer, signal); }});
  });
}

ncclResult_t pncclWaitSignal(int count, ncclWaitSignalDesc_t* signals, ncclComm_t comm, cudaStream_t stream) {
  return guard([&] {
    const Target target = target_of(comm, stream);
    if (count < 1) fail(Fault::bad_value, "there are {} descriptions; give at least one", count);
    in_one_group([&] {
      for (const ncclWaitSignalDesc_t wanted : std::span(&require(signals, "signals"), count)) {
        require_plain(wanted.ctx, 0);
        if (wanted.opCnt < 1) fail(Fault::bad_value, "opCnt is {}; it must be at least 1", wanted.opCnt);
        post({target, [=](tutti_comm* own) {
                return tutti_wait_signal(own, wanted.peer, wanted.sigIdx, wanted.opCnt);
              }});
      }
    });
  });
}
