#include "plan/msccl_file.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <pugixml.hpp>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

using Node = pugi::xml_node;
using MscclType = MscclProgram::Type;

constexpr auto kMscclTypes = std::to_array<MscclType>({
    {.name = "s", .reads_source = true, .sends = true},
    {.name = "r", .receives = true, .writes = true},
    {.name = "rcs", .receives = true, .writes = true, .sends = true},
    {.name = "rrc", .receives = true, .reads_source = true, .writes = true},
    {.name = "rrs", .receives = true, .reads_source = true, .sends = true},
    {.name = "rrcs", .receives = true, .reads_source = true, .writes = true, .sends = true},
    {.name = "cpy", .reads_source = true, .writes = true},
    {.name = "re", .reads_source = true, .reads_destination = true, .writes = true},
    {.name = "nop"},
});
constexpr auto kMscclBuffers =
    std::to_array<Word<Space>>({{"i", Space::in}, {"o", Space::out}, {"s", Space::scratch}});
constexpr auto kStepAttributes = std::to_array<std::string_view>(
    {"s", "type", "srcbuf", "srcoff", "dstbuf", "dstoff", "cnt", "depid", "deps", "hasdep"});
constexpr int kMostScratchChunks = kMaxBlocks;
// Finding races takes a clock with an entry for each thread block, at each step.
constexpr std::size_t kMostThreadsTimesSteps = std::size_t{1} << 28;
constexpr int kMostThreads = 8192;
// The parser takes up to 128 bytes for a tag, however short. A <step> and its end tag have 30 or more.
constexpr std::size_t kLeastBytesPerTag = 14;
constexpr std::size_t kFewTags = 65536;

// Each would cost a clock. One stays, for the steps that depend on any of them.
void drop_idle_threads(std::vector<MscclProgram::Thread>& threads) {
  std::vector<MscclProgram::Thread> kept;
  std::vector<int> new_places;
  std::optional<int> idle;
  for (MscclProgram::Thread& thread : threads) {
    const int place = static_cast<int>(kept.size());
    if (thread.steps.empty() && !idle) idle = place;
    new_places.push_back(thread.steps.empty() ? idle.value_or(place) : place);
    if (new_places.back() == place) kept.push_back(std::move(thread));
  }
  for (MscclProgram::Thread& thread : kept)
    for (MscclProgram::Step& step : thread.steps)
      if (step.awaited_thread >= 0) step.awaited_thread = new_places[step.awaited_thread];
  threads = std::move(kept);
}

class MscclReader {
 public:
  MscclReader(const std::string& text, const std::string& origin) : origin_(origin) {
    if (const std::size_t tags = std::ranges::count(text, '<');
        tags > kFewTags + text.size() / kLeastBytesPerTag)
      fail(TUTTI_INVALID_ARGUMENT, "{}: {} tags in {} bytes cannot have the attributes that MSCCL's need",
           origin_, tags, text.size());
    for (std::size_t at = 0; at < text.size(); ++at)
      if (text[at] == '\n' || (text[at] == '\r' && text[at + 1] != '\n')) line_ends_.push_back(at);
    const pugi::xml_parse_result parsed =
        document_.load_buffer(text.data(), text.size(), pugi::parse_default, pugi::encoding_utf8);
    if (parsed.status == pugi::status_out_of_memory) throw std::bad_alloc();
    if (!parsed)
      fail(TUTTI_INVALID_ARGUMENT, "{}: line {}: invalid XML: {}", origin_, line_at(parsed.offset),
           parsed.description());
  }

  MscclProgram read() {
    const std::vector<Node> roots = children(document_, "algo");
    if (roots.size() != 1) refuse(document_.first_child(), "the file must hold one <algo>");
    const Node algo = roots.front();
    const bool in_place = number(algo, "inplace", 0, 1, 0) == 1;
    MscclProgram program{read_frame(algo), in_place, number(algo, "outofplace", 0, 1, 0) == 1 || !in_place};
    const std::vector<Node> gpus = numbered(algo, "gpu", "id");
    if (std::ssize(gpus) != program.frame.ranks())
      refuse(algo, fmt::format("ngpus is {}, but there are {} of <gpu>", program.frame.ranks(), gpus.size()));
    for (int rank = 0; rank < std::ssize(gpus); ++rank) read_gpu(gpus[rank], rank, program);
    drop_idle_threads(program.threads);
    return program;
  }

 private:
  int line_at(std::ptrdiff_t offset) const {
    return 1 + static_cast<int>(std::ranges::lower_bound(line_ends_, offset) - line_ends_.begin());
  }

  [[noreturn]] void refuse(Node node, std::string_view cause,
                           tutti_status status = TUTTI_INVALID_ARGUMENT) const {
    fail(status, "{}: line {}, <{}>: {}", origin_, line_at(node.offset_debug()), printable(node.name(), 20),
         cause);
  }

  std::string word(Node node, const char* name) const {
    if (!node.attribute(name)) refuse(node, fmt::format("{} is missing", name));
    return lower_case(trim(node.attribute(name).value()));
  }

  int number(Node node, const char* name, int least, int most, std::optional<int> fallback = {}) const {
    if (fallback && !node.attribute(name)) return *fallback;
    const std::int64_t value = parse_integer(word(node, name)).value_or(INT64_MIN);
    if (value < least || value > most)
      refuse(node, fmt::format("{} is '{}'; it must be {} to {}", name, printable(word(node, name), 20),
                               least, most));
    return static_cast<int>(value);
  }

  std::vector<Node> children(Node parent, std::string_view name) const {
    std::vector<Node> found;
    for (const Node child : parent.children()) {
      if (child.type() != pugi::node_element) continue;
      if (child.name() != name) refuse(child, fmt::format("only <{}> belongs here", name));
      found.push_back(child);
    }
    return found;
  }

  // In the order of their numbers, which must be dense.
  std::vector<Node> numbered(Node parent, std::string_view name, const char* key) const {
    const std::vector<Node> listed = children(parent, name);
    std::vector<Node> ordered(listed.size());
    for (const Node node : listed) {
      Node& entry = ordered[number(node, key, 0, static_cast<int>(listed.size()) - 1)];
      if (entry) refuse(node, fmt::format("its {} is that of line {}", key, line_at(entry.offset_debug())));
      entry = node;
    }
    return ordered;
  }

  Blueprint read_frame(Node algo) const {
    const auto squeezed = [](std::string name) { return std::erase(name, '_'), name; };
    const std::string wanted = squeezed(word(algo, "coll"));
    const auto* const meaning = std::ranges::find(
        kMeanings, wanted, [&](const Meaning& known) { return squeezed(std::string(known.name)); });
    if (meaning == kMeanings.end() || !meaning->moves_data())
      refuse(algo,
             fmt::format("coll is '{}'; Tutti knows the results of allreduce, reduce, broadcast, "
                         "reducescatter, allgather, gather, scatter and alltoall",
                         printable(wanted, 20)),
             TUTTI_UNSUPPORTED);
    const int ranks = number(algo, "ngpus", 1, kMostBlueprintRanks);
    const int blocks = meaning->sliceable() ? 1 : ranks;
    const int chunks = number(algo, "nchunksperloop", 1, INT32_MAX);
    if (chunks % blocks != 0)
      refuse(algo, fmt::format("nchunksperloop is {}; it must be a multiple of ngpus", chunks));
    const int root = number(algo, "root", 0, ranks - 1, 0);
    try {
      return {algo.attribute("name").as_string("unnamed"),
              static_cast<Collective>(meaning - kMeanings.begin()), ranks, chunks / blocks, root};
    } catch (const Error& error) {
      refuse(algo, error.what());
    }
  }

  void read_gpu(Node gpu, int rank, MscclProgram& program) {
    const int peers = program.frame.ranks() - 1;
    const auto declared = [&](const char* name, Space buffer) {
      const int whole = program.frame.chunks_in(buffer, rank);
      const int stated = number(gpu, name, 0, INT32_MAX, 0);
      return stated == 0 ? whole : std::min(stated, whole);
    };
    sizes_ = {{Space::in, declared("i_chunks", Space::in)},
              {Space::out, declared("o_chunks", Space::out)},
              {Space::scratch, number(gpu, "s_chunks", 0, kMostScratchChunks, 0)}};
    // In place, a rank that has only one of the two buffers may call it by either name.
    only_buffer_.reset();
    for (const auto& [absent, present] : {std::pair(Space::in, Space::out), std::pair(Space::out, Space::in)})
      if (!program.out_of_place && program.frame.meaning().sliceable() && sizes_[absent] == 0)
        only_buffer_ = present;
    const std::vector<Node> blocks = numbered(gpu, "tb", "id");
    const int first_thread = static_cast<int>(program.threads.size());
    // Both give thread blocks, by peer and channel.
    std::map<std::pair<int, int>, int> senders;
    std::map<std::pair<int, int>, int> receivers;
    for (int id = 0; id < std::ssize(blocks); ++id) {
      const Node block = blocks[id];
      MscclProgram::Thread thread{rank, id, number(block, "send", -1, peers),
                                  number(block, "recv", -1, peers), number(block, "chan", 0, INT32_MAX, 0)};
      if (thread.send_peer == rank || thread.receive_peer == rank) refuse(block, "its peer is its own gpu");
      const auto first_user = [&](auto& users, int peer) {
        return peer < 0 ? id : users.try_emplace({peer, thread.channel}, id).first->second;
      };
      if (const int other =
              std::min(first_user(senders, thread.send_peer), first_user(receivers, thread.receive_peer));
          other != id)
        refuse(block,
               fmt::format("tb {} uses the same peer and chan, so their messages have no order", other));
      for (const Node node : numbered(block, "step", "s")) {
        MscclProgram::Step& step = thread.steps.emplace_back(read_step(node, thread));
        if (const int awaited = number(node, "depid", -1, static_cast<int>(blocks.size()) - 1, -1);
            awaited >= 0) {
          step.awaited_thread = first_thread + awaited;
          step.awaited_step = number(node, "deps", 0, INT32_MAX);
        }
        steps_ += 1;
        moved_chunks_ += step.count;
      }
      program.threads.push_back(std::move(thread));
      if (program.threads.size() > kMostThreads || program.threads.size() * steps_ > kMostThreadsTimesSteps ||
          moved_chunks_ > kMostBlueprintSteps)
        refuse(block,
               fmt::format("the program is too large; the limits are {} thread blocks, {} moved chunks, and "
                           "2^28 for blocks times steps",
                           kMostThreads, kMostBlueprintSteps),
               TUTTI_UNSUPPORTED);
    }
  }

  MscclProgram::Step read_step(Node node, const MscclProgram::Thread& thread) const {
    for (const pugi::xml_attribute attribute : node.attributes())
      if (std::ranges::count(kStepAttributes, attribute.name()) == 0 ||
          node.attribute(attribute.name()) != attribute)
        refuse(node, fmt::format("the attribute {} is unknown or repeated", printable(attribute.name(), 20)));
    const std::string name = word(node, "type");
    const auto* const type = std::ranges::find(kMscclTypes, name, &MscclType::name);
    if (type == kMscclTypes.end())
      refuse(node, fmt::format("type is '{}'; it must be s, r, rcs, rrc, rrs, rrcs, cpy, re or nop",
                               printable(name, 20)));
    if (type->sends && thread.send_peer < 0) refuse(node, "it sends, but its tb has no send peer");
    if (type->receives && thread.receive_peer < 0) refuse(node, "it receives, but its tb has no recv peer");
    MscclProgram::Step step{.type = *type,
                            .publishes = number(node, "hasdep", 0, 1, 0) == 1,
                            .line = line_at(node.offset_debug())};
    if (type->reads_source || type->writes) step.count = number(node, "cnt", 1, kMostBlueprintSteps, 1);
    if (type->reads_source) step.source = read_range(node, "srcbuf", "srcoff", step.count);
    if (type->writes) step.destination = read_range(node, "dstbuf", "dstoff", step.count);
    return step;
  }

  MscclProgram::Range read_range(Node node, const char* buffer_key, const char* offset_key, int count) const {
    const std::string name = word(node, buffer_key);
    auto buffer = look_up(kMscclBuffers, name);
    if (buffer && buffer != Space::scratch && only_buffer_) buffer = only_buffer_;
    if (!buffer)
      refuse(node, fmt::format("{} is '{}'; it must be i, o or s", buffer_key, printable(name, 20)));
    const int first = number(node, offset_key, 0, INT32_MAX);
    if (first > sizes_.at(*buffer) - count)
      refuse(node, fmt::format("{} is {} and cnt is {}, but buffer {} has {} chunks", offset_key, first,
                               count, name, sizes_.at(*buffer)));
    return {*buffer, first};
  }

  const std::string& origin_;
  std::deque<std::uint32_t> line_ends_;
  pugi::xml_document document_;
  // Of the gpu that is being read, in chunks.
  std::map<Space, int> sizes_;
  std::optional<Space> only_buffer_;
  std::size_t steps_ = 0;
  std::size_t moved_chunks_ = 0;
};

}  // namespace

MscclProgram read_msccl(const std::string& text, const std::string& origin) {
  return MscclReader(text, origin).read();
}

}  // namespace tutti::core
