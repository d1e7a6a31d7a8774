// Threads of a block take turns only where one of them waits. Code that talks through volatile memory waits
// without saying so: it polls a flag, or counts on the lanes of a warp to move together.
#include <set>

#include "compiler/rewrite.hpp"

namespace tutti::compiler {
namespace {

using VolatileNames = std::set<std::string_view>;

// What the declaration that has the keyword declares. Casts and template arguments declare nothing.
std::vector<At> names_after(const Source& source, At keyword) {
  At end = keyword;
  const bool is_parameter = source.is(source[keyword].parent, "(");
  while (end < source.end() && !source.is(end, {";", ")", ">", "{", "}"}) &&
         !(is_parameter && source.is(end, ",")))
    end = next_in_declaration(source, end);
  std::vector<At> names = declared_names(source, {keyword + 1, end});
  std::erase_if(names, [&](At name) {
    return name == keyword + 1 || !source.is(name + 1, {";", ",", ")", "=", "[", "{"}) ||
           source[name].text.starts_with("__");
  });
  return names;
}

void keep_in_step(Source& source, At declared, At end) {
  for (At at = declared + 1; at < end; ++at) {
    if (!source.is(at, source[declared].text) || source.is(at - 1, {".", "->", "::"})) continue;
    if (!source.is(at + 1, {"[", "->"}) && !source.is(at - 1, "*")) continue;
    source.insert_before(at, "::tutti_compat::in_step(");
    source.insert_after(at, ")");
  }
}

bool touches_volatile(const Source& source, Span code, const VolatileNames& names) {
  for (At at = code.first; at < code.end; ++at)
    if (names.contains(source[at].text) ||
        (source.is(at, "volatile") && !source.is(at - 1, {"asm", "__asm__", "__asm"})))
      return true;
  return false;
}

void pause_in_loops(Source& source, Span body, const VolatileNames& names) {
  for (At at = body.first; at < body.end; ++at) {
    if (!source.is(at, {"while", "for"}) || !source.is(at + 1, "(")) continue;
    const At closing = source[at + 1].partner;
    const At before = source.is(at - 1, "}") ? source[at - 1].partner : at;
    const Span loop{source.is(before - 1, "do") ? before : at,
                    source.after(source.find({closing + 1, body.end}, {";", "{"}))};
    if (!touches_volatile(source, loop, names)) continue;
    const Span header{at + 2, closing};
    if (source.is(at, "for") && source.find(header, {";"}) != closing)
      source.insert_before(
          closing, source.is(closing - 1, ";") ? "::tutti_compat::pause()" : ", ::tutti_compat::pause()");
    else if (source.is(at, "while") && source.find(header, {"=", "{"}) == closing)
      source.insert_after(at + 1, "::tutti_compat::pause(),");
  }
}

}  // namespace

void rewrite_volatile_uses(Source& source, std::span<const Declaration> declarations) {
  // Members and globals. A name that means something else in a function only costs time.
  VolatileNames everywhere;
  for (At at = 1; at < source.end(); ++at) {
    if (!source.is(at, "volatile")) continue;
    const At parent = source[at].parent;
    if (parent != 0 && (!source.is(parent, "{") || source.is(parent - 1, ")"))) continue;
    for (const At name : names_after(source, at)) everywhere.insert(source[name].text);
  }
  At done = 0;
  for (const Declaration& function : declarations) {
    if (function.body <= done || function.has(source, {"constexpr"}) ||
        !function.has(source, {"__global__", "__device__"}))
      continue;
    done = source[function.body].partner;
    VolatileNames names = everywhere;
    for (At at = function.head.end; at < done; ++at) {
      if (!source.is(at, "volatile") || source.is(at - 1, {"asm", "__asm__", "__asm"})) continue;
      for (const At name : names_after(source, at)) {
        names.insert(source[name].text);
        keep_in_step(source, name, at < function.body ? done : source[source[at].parent].partner);
      }
    }
    pause_in_loops(source, {function.body, done}, names);
    // The loop may be its caller's.
    if (!function.has(source, {"__global__"}) && touches_volatile(source, {function.body, done}, names))
      source.insert_after(function.body, "::tutti_compat::pause();");
  }
}

}  // namespace tutti::compiler
