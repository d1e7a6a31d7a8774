#include "gpu/common.hpp"

using namespace tutti::compat;
using namespace tutti::compat::gpu;

namespace {

Registry<Graph>& graphs() {
  static auto* const registry = new Registry<Graph>("graph");
  return *registry;
}

Registry<Replayer>& replayers() {
  static auto* const registry = new Registry<Replayer>("instantiated graph");
  return *registry;
}

}  // namespace

Status GPU(StreamBeginCapture)(GPU(Stream_t) stream, GPU(StreamCaptureMode) mode) {
  return guard([&] { Capture::begin(*stream_of(stream), mode == GPU(StreamCaptureModeRelaxed)); });
}

Status GPU(StreamEndCapture)(GPU(Stream_t) stream, GPU(Graph_t) * graph) {
  return guard([&] {
    require(graph, "graph") = nullptr;
    *graph = graphs().add<GPU(Graph_t)>(Capture::end(*stream_of(stream)));
  });
}

Status GPU(StreamIsCapturing)(GPU(Stream_t) stream, GPU(StreamCaptureStatus) * status) {
  return guard([&] {
    const auto capture = stream_of(stream)->branch().capture;
    require(status, "status") = !capture                    ? GPU(StreamCaptureStatusNone)
                                : capture->is_invalidated() ? GPU(StreamCaptureStatusInvalidated)
                                                            : GPU(StreamCaptureStatusActive);
  });
}

Status GPU(StreamGetCaptureInfo)(GPU(Stream_t) stream, GPU(StreamCaptureStatus) * status,
                                 unsigned long long* id) {
  const Status result = guard([&] {
    if (id == nullptr) return;
    const auto capture = stream_of(stream)->branch().capture;
    *id = capture ? capture->id() : 0;
  });
  return result == GPU(Success) ? GPU(StreamIsCapturing)(stream, status) : result;
}

Status GPU(ThreadExchangeStreamCaptureMode)(GPU(StreamCaptureMode) * mode) {
  thread_local GPU(StreamCaptureMode) own = GPU(StreamCaptureModeGlobal);
  return guard([&] {
    std::swap(require(mode, "mode"), own);
    Capture::this_thread_is_relaxed() = own == GPU(StreamCaptureModeRelaxed);
  });
}

Status GPU(GraphGetNodes)(GPU(Graph_t) graph, GPU(GraphNode_t) * nodes, size_t* count) {
  return guard([&] {
    if (nodes != nullptr)
      fail(Fault::unsupported, "graphs cannot be edited here; pass NULL to count the nodes");
    require(count, "count") = graphs().find(graph)->nodes.size();
  });
}

Status GPU(GraphUpload)(GPU(GraphExec_t) exec, GPU(Stream_t) stream) {
  return guard([&] {
    replayers().find(exec);
    stream_of(stream);
  });
}

Status GPU(GraphInstantiateWithFlags)(GPU(GraphExec_t) * exec, GPU(Graph_t) graph,
                                      unsigned long long /*flags*/) {
  return guard([&] {
    require(exec, "exec");
    *exec = replayers().add<GPU(GraphExec_t)>(std::make_shared<Replayer>(graphs().find(graph)));
  });
}

#ifdef TUTTI_API_IS_HIP
Status hipGraphInstantiate(hipGraphExec_t* exec, hipGraph_t graph, hipGraphNode_t* /*bad_node*/,
                           char* /*log*/, size_t /*capacity*/) {
  return hipGraphInstantiateWithFlags(exec, graph, 0);
}
#else
Status cudaGraphInstantiate(cudaGraphExec_t* exec, cudaGraph_t graph, unsigned long long flags) {
  return cudaGraphInstantiateWithFlags(exec, graph, flags);
}
#endif

Status GPU(GraphLaunch)(GPU(GraphExec_t) exec, GPU(Stream_t) stream) {
  return guard([&] { replayers().find(exec)->launch(*stream_of(stream)); });
}

Status GPU(GraphDestroy)(GPU(Graph_t) graph) {
  return guard([&] {
    if (!is_inherited(graph)) graphs().take(graph);
  });
}

Status GPU(GraphExecDestroy)(GPU(GraphExec_t) exec) {
  return guard([&] {
    if (!is_inherited(exec)) replayers().take(exec);
  });
}
