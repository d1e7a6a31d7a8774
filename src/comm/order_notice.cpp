#include "comm/order_notice.hpp"

#include "net/local_socket.hpp"

namespace tutti::core {
namespace {

// Each group has a rank 0, but only one on a host gets the socket's name. It keeps that until it exits.
bool is_first_on_host(std::uint64_t world) try {
  Descriptor socket = open_local_socket(SOCK_DGRAM);
  if (!bind_local(socket, Secret::from_text("order of sums").sign("notice", world))) return false;
  std::swap(immortal<Descriptor>(), socket);
  return true;
} catch (const Error&) {
  return true;
}

// A process that has taken part in such a sum knows that someone has given the notice.
bool gives_notice(const Communicator& comm) {
  static std::atomic<std::uint64_t> first_world{0};
  static std::atomic<bool> has_tried{false};
  std::uint64_t earlier = 0;
  first_world.compare_exchange_strong(earlier, comm.world);
  return comm.rank == 0 && (earlier == 0 || earlier == comm.world) && !has_tried.exchange(true) &&
         is_first_on_host(comm.world);
}

}  // namespace

void watch_order_of_sums(Communicator& comm) {
  // A program that names an algorithm in its options knows what it has asked for.
  if (comm.settings.algorithm.empty() || comm.settings.source_of("TUTTI_ALGO").starts_with("options->"))
    return;
  comm.collectives.selector.on_lost_order([&comm](Collective collective) {
    if (gives_notice(comm))
      comm.log.write(
          LogLevel::warn,
          "{} forces an algorithm for {} that gives up the fixed order of sums, so their last bits may "
          "differ from the default's; unset it, or set TUTTI_REPRODUCIBLE=1, to keep them",
          comm.settings.source_of("TUTTI_ALGO"), meaning_of(collective).name);
  });
}

}  // namespace tutti::core
