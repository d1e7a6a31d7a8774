#include "api/submission.hpp"
#include "p2p/message_call.hpp"

using namespace tutti::api;
using namespace tutti::core;

tutti_status tutti_send(tutti_comm* comm, const void* in, size_t count, tutti_type type, int peer, int tag) {
  return guard([&] { run_or_group<MessageCall>(comm, MessageArguments{true, in, count, type, peer, tag}); });
}

tutti_status tutti_recv(tutti_comm* comm, void* out, size_t count, tutti_type type, int peer, int tag,
                        int* sender) {
  return guard([&] {
    run_or_group<MessageCall>(comm, MessageArguments{false, out, count, type, peer, tag, sender});
  });
}

tutti_status tutti_send_async(tutti_comm* comm, const void* in, size_t count, tutti_type type, int peer,
                              int tag, tutti_stream* stream, tutti_request** request) {
  return guard([&] {
    enqueue<MessageCall>(comm, MessageArguments{true, in, count, type, peer, tag}, stream, request);
  });
}

tutti_status tutti_recv_async(tutti_comm* comm, void* out, size_t count, tutti_type type, int peer, int tag,
                              int* sender, tutti_stream* stream, tutti_request** request) {
  return guard([&] {
    enqueue<MessageCall>(comm, MessageArguments{false, out, count, type, peer, tag, sender}, stream, request);
  });
}
