// Reads MSCCL's XML. All that one step can get wrong by itself is refused here.
#pragma once

#include <string>
#include <vector>

#include "plan/blueprint.hpp"

namespace tutti::core {

struct MscclProgram {
  // Chunks of `in`, `out` or `scratch`.
  struct Range {
    Space buffer = Space::in;
    int first = 0;
  };
  // What a step does is the sum of these. The message that it receives comes first, then the source, then the
  // destination.
  struct Type {
    std::string_view name;
    bool receives = false;
    bool reads_source = false;
    bool reads_destination = false;
    bool writes = false;
    bool sends = false;
  };
  struct Step {
    Type type;
    Range source{};
    Range destination{};
    int count = 0;
    // An index of `threads` or -1, and a step of that thread.
    int awaited_thread = -1;
    int awaited_step = 0;
    bool publishes = false;
    int line = 0;
  };
  // A thread block. Its steps run in order.
  struct Thread {
    int rank;
    int id;
    int send_peer;
    int receive_peer;
    int channel;
    std::vector<Step> steps{};
  };

  // It has no steps yet.
  Blueprint frame;
  // It claims to work in at least one of these ways.
  bool in_place;
  bool out_of_place;
  std::vector<Thread> threads{};
};

// `origin` begins every error message.
MscclProgram read_msccl(const std::string& text, const std::string& origin);

}  // namespace tutti::core
