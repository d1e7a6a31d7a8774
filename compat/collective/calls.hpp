// The library's collectives and messages on a stream, with their buffers checked against their allocations.
#pragma once

#include <array>

#include "collective/group.hpp"

#pragma GCC visibility push(default)
namespace tutti::compat {

// A constant, or a sum whose inputs are first multiplied by a scalar.
struct Reduction {
  tutti_op op = TUTTI_SUM;
  std::optional<std::array<std::byte, 8>> scalar{};
  // Read when the call runs.
  const void* scalar_on_device = nullptr;
};

struct Elements {
  std::size_t count;
  tutti_type type;
};

using Counts = std::vector<std::size_t>;

struct Layout {
  Counts counts;
  // Empty if the blocks are packed.
  Counts offsets;
};

// A collective without elements is checked and then dropped. `bias`, unless null, is added to the result.
void all_reduce(const Target& target, const void* in, void* out, Elements elements,
                const Reduction& reduction, const void* bias = nullptr);
void reduce(const Target& target, const void* in, void* out, Elements elements, const Reduction& reduction,
            int root);
void reduce_scatter(const Target& target, const void* in, void* out, Elements elements,
                    const Reduction& reduction);
void broadcast(const Target& target, const void* in, void* out, Elements elements, int root);
void all_gather(const Target& target, const void* in, void* out, Elements elements);
void gather(const Target& target, const void* in, void* out, Elements elements, int root);
void scatter(const Target& target, const void* in, void* out, Elements elements, int root);
void all_to_all(const Target& target, const void* in, void* out, Elements elements);

// The rest always take place.
void reduce_scatter_v(const Target& target, const void* in, const Layout& blocks, void* out, tutti_type type,
                      tutti_op op);
void all_gather_v(const Target& target, const void* in, void* out, const Layout& blocks, tutti_type type);
void all_to_all_v(const Target& target, const void* in, const Layout& in_blocks, void* out,
                  const Layout& out_blocks, tutti_type type);
void all_to_all_matrix(const Target& target, const void* in, void* out, const Counts& matrix,
                       tutti_type type);
void barrier(const Target& target);
void send(const Target& target, const void* in, Elements elements, int peer);
void receive(const Target& target, void* out, Elements elements, int peer);
// `offset` counts bytes.
void put_with_signal(const Target& target, const void* in, Elements elements, int peer, tutti_window* window,
                     std::size_t offset, int signal);

// Fails where the product would not fit.
std::size_t times(std::size_t count, std::size_t factor);

}  // namespace tutti::compat
#pragma GCC visibility pop
