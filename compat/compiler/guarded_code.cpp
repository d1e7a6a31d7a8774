// __CUDA_ARCH__ is undefined, so that code takes its portable branch. But a device function that has no such
// branch would then silently lose its work, so it gets the body that a GPU would run.
#include <set>
#include <tuple>

#include "compiler/rewrite.hpp"

namespace tutti::compiler {
namespace {

using Place = std::tuple<std::string_view, unsigned, std::string>;

std::map<Place, Span> device_bodies(const Source& source) {
  std::map<Place, Span> bodies;
  for (const Declaration& function : marked_declarations(source))
    if (function.body != 0 && !function.is_lambda && !function.has(source, {"__host__"}))
      bodies.emplace(Place{source[function.marker].file, source[function.marker].line,
                           source.text_of({function.marker, function.body})},
                     Span{function.body, source[function.body].partner + 1});
  return bodies;
}

// Whether the host's body is the GPU's with parts left out, or gives up where the GPU's does not.
bool lacks_work(const Source& for_host, Span host, const Source& for_gpu, Span gpu) {
  const std::initializer_list<std::string_view> kGivingUp{"__assert_fail", "__trap", "abort", "printf"};
  At next = host.first;
  bool gives_up = false;
  std::set<unsigned> gpu_lines;
  for (At at = gpu.first; at < gpu.end; ++at) gpu_lines.insert(for_gpu[at].line);
  for (At at = host.first; at < host.end; ++at)
    gives_up |= !gpu_lines.contains(for_host[at].line) && for_host.is(at, kGivingUp);
  for (At at = gpu.first; at < gpu.end && next < host.end; ++at)
    if (for_gpu[at].line == for_host[next].line && for_gpu[at].text == for_host[next].text) ++next;
  return gives_up || (next == host.end && gpu.end - gpu.first > host.end - host.first);
}

}  // namespace

std::string with_guarded_code(const Source& for_host, const Source& for_gpu) {
  const auto gpu_bodies = device_bodies(for_gpu);
  std::map<const char*, std::pair<const char*, std::string_view>> swaps;
  for (const auto& [place, host] : device_bodies(for_host)) {
    const auto gpu = gpu_bodies.find(place);
    if (gpu != gpu_bodies.end() && lacks_work(for_host, host, for_gpu, gpu->second))
      swaps[for_host.written(host).begin()] = {for_host.written(host).end(), for_gpu.written(gpu->second)};
  }
  std::string text;
  const char* copied = for_host.written().begin();
  for (const auto& [first, swap] : swaps) {
    if (first < copied) continue;
    text.append(copied, first).append(swap.second);
    copied = swap.first;
  }
  return text.append(copied, for_host.written().end());
}

}  // namespace tutti::compiler
