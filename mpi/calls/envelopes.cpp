#include "mpi/calls/envelopes.hpp"

#include <list>
#include <tutti/stream.hpp>

namespace tutti::mpi {

[[gnu::noinline]] void move_overflow(const Call& call, std::span<const OneBlock> sent,
                                     std::span<const OneBlock> expected) {
  std::list<Image> inputs;
  std::list<Image> outputs;
  Group group;
  for (const auto& [block, peer] : sent) {
    // In place, what is sent must be out of the way of what arrives.
    const Image& image =
        inputs.emplace_back(std::span(&block, 1), std::span<std::size_t>(), call.comm(), !expected.empty());
    if (image.is_copy()) image.pack();
    check(tutti_send(call.tutti(), image.data(), block.bytes(), TUTTI_U8, peer, 0));
  }
  for (const auto& [block, peer] : expected) {
    const Image& image =
        outputs.emplace_back(std::span(&block, 1), std::span<std::size_t>(), call.comm(), false);
    check(tutti_recv(call.tutti(), image.data(), block.bytes(), TUTTI_U8, peer, 0, nullptr));
  }
  group.end();
  for (const Image& image : outputs)
    if (image.is_copy()) image.unpack();
}

}  // namespace tutti::mpi
