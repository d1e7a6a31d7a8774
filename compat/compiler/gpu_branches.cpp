// A source is preprocessed for the host, without __CUDA_ARCH__. That would give device code the branches for
// the oldest GPUs, which are often empty. So device functions take their bodies from a second pass, unless
// those hold PTX that cannot run and the host's are of use.
#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "compiler/rewrite.hpp"

namespace tutti::compiler {
namespace {

// The file, the text before the body, and how many such came before.
using Signature = std::tuple<std::string_view, std::string, int>;

Span body_of(const Source& source, const Declaration& function) {
  return {function.body, source[function.body].partner + 1};
}

std::map<Signature, Declaration> device_definitions(const Source& source) {
  std::map<Signature, Declaration> found;
  for (const Declaration& declaration : marked_declarations(source)) {
    const bool is_variable = !declaration.is_function() && namespace_of(source, declaration.marker);
    if (!is_variable && (declaration.body == 0 || !declaration.has(source, {"__global__", "__device__"})))
      continue;
    const At end = is_variable ? source.find(declaration.head, {"=", "["}) : declaration.body;
    Signature signature{source[declaration.marker].file, source.text_of({declaration.head.first, end}), 0};
    while (!found.emplace(signature, declaration).second) ++std::get<int>(signature);
  }
  return found;
}

// Whether the host's body is the GPU's with parts left out, or gives up where the GPU's does not.
bool lacks_work(const Source& for_host, Span host, const Source& for_gpu, Span gpu) {
  std::set<unsigned> gpu_lines;
  for (At at = gpu.first; at < gpu.end; ++at) gpu_lines.insert(for_gpu[at].line);
  for (At at = host.first; at < host.end; ++at)
    if (!gpu_lines.contains(for_host[at].line) &&
        for_host.is(at, {"__assert_fail", "__trap", "abort", "printf"}))
      return true;
  At next = host.first;
  for (At at = gpu.first; at < gpu.end && next < host.end; ++at)
    if (for_gpu[at].line == for_host[next].line && for_gpu[at].text == for_host[next].text) ++next;
  return next == host.end;
}

std::string line_marker(const Token& token) { return fmt::format("\n# {} \"{}\"\n", token.line, token.file); }

std::string placed(const Source& source, Span span) {
  return line_marker(source[span.first]).append(source.written(span));
}

class Merger {
 public:
  Merger(const Source& for_host, const Source& for_gpu) : for_host_(for_host), for_gpu_(for_gpu) {}

  void choose_body(const Declaration& host, const Declaration& gpu, Branches branches) {
    const Span own = body_of(for_host_, host);
    const Span other = body_of(for_gpu_, gpu);
    if (for_host_.text_of(own) == for_gpu_.text_of(other)) return;
    if ((branches == Branches::where_needed || has_refused_ptx(for_gpu_, other)) &&
        !lacks_work(for_host_, own, for_gpu_, other))
      return;
    std::string text = placed(for_gpu_, other);
    if (host.has(for_host_, {"__host__"})) {
      if (host.has(for_host_, {"constexpr"})) return;
      text =
          fmt::format("{{ if (::tutti_compat::is_in_kernel()) {} else {} }}", text, placed(for_host_, own));
    }
    changes_.emplace(own.first, Change{own.end, text + line_marker(for_host_[own.end - 1])});
  }

  // It goes before the next token that both passes have.
  void add_definition(const Declaration& gpu) {
    if (gpu.is_lambda) return;
    const Span whole{gpu.head.first, gpu.body != 0 ? body_of(for_gpu_, gpu).end : gpu.head.end + 1};
    if (places_.empty())
      for (At at = 1; at < for_host_.end(); ++at) places_.emplace(place_of(for_host_[at]), at);
    for (At at = whole.end; at < for_gpu_.end() && for_gpu_[at - 1].parent == for_gpu_[whole.first].parent;
         at = for_gpu_.after(at)) {
      const auto next = places_.find(place_of(for_gpu_[at]));
      if (next == places_.end()) continue;
      additions_[next->second].emplace(whole.first, placed(for_gpu_, whole));
      return;
    }
  }

  std::string text() {
    for (const auto& [at, definitions] : additions_) {
      std::string added;
      for (const auto& [order, definition] : definitions) added += definition;
      changes_.emplace(at, Change{at + 1, added + placed(for_host_, {at, at + 1})});
    }
    std::string text;
    const char* copied = for_host_.written().begin();
    for (const auto& [first, change] : changes_) {
      const std::string_view old = for_host_.written({first, change.end});
      if (old.begin() < copied) continue;
      text.append(copied, old.begin()).append(change.text);
      copied = old.end();
    }
    return text.append(copied, for_host_.written().end());
  }

 private:
  using Place = std::tuple<unsigned, std::string_view, std::string_view>;
  struct Change {
    At end;
    std::string text;
  };

  static Place place_of(const Token& token) { return {token.line, token.text, token.file}; }

  const Source& for_host_;
  const Source& for_gpu_;
  std::map<Place, At> places_;
  std::map<At, Change> changes_;
  std::map<At, std::map<At, std::string>> additions_;
};

}  // namespace

std::string with_gpu_branches(const Source& for_host, const Source& for_gpu, Branches branches) {
  Merger merger(for_host, for_gpu);
  const auto of_host = device_definitions(for_host);
  for (const auto& [signature, gpu] : device_definitions(for_gpu)) {
    const auto host = of_host.find(signature);
    if (host != of_host.end() && gpu.body != 0)
      merger.choose_body(host->second, gpu, branches);
    else if (host == of_host.end() && branches == Branches::where_possible)
      merger.add_definition(gpu);
  }
  return merger.text();
}

}  // namespace tutti::compiler
