// `kernel<<<configuration>>>(arguments)` becomes `(Configuration(configuration), kernel(arguments))`.
#include <fmt/core.h>

#include "compiler/rewrite.hpp"

namespace tutti::compiler {
namespace {

bool is_name(const Source& source, At at) {
  return source.is_word(at) &&
         !source.is(at, {"if", "constexpr", "else", "for", "while", "do", "switch", "return", "template"});
}

// The first token of the name, with its template arguments, or of the brackets that end at `last`.
At start_of_part(const Source& source, At last) {
  if (source.is(last, {")", "]"})) return source[last].partner;
  const At name = source.is(last, ">") ? opening_angle(source, last) - 1 : last;
  return is_name(source, name) ? name : 0;
}

At start_of_callee(const Source& source, At last) {
  for (At first = start_of_part(source, last); first != 0;) {
    if (source.is(first - 1, "template")) --first;
    const bool is_joined = source.is(first - 1, {"::", ".", "->"});
    if (!is_joined && !source.is(first, {"(", "["})) return first;
    first -= is_joined ? 1 : 0;
    const At before = start_of_part(source, first - 1);
    // Those are the brackets of an `if` or a cast.
    const bool is_part =
        before != 0 && (!source.is(before, "(") || !source.is_word(before - 1) ||
                        is_name(source, before - 1) || source.is(before - 1, {"else", "do", "return"}));
    if (!is_part || (source.is(first, "::") && source.is(before, "(") && !source.is(before - 1, "decltype")))
      return first;
    first = before;
  }
  return 0;
}

At closing_chevrons(const Source& source, At at) {
  for (; at < source.end() && !source.is(at, {";", ")", "}"}); at = source.after(at))
    if (are_three(source, at, ">") && source.is(at + 3, "(") && source[at + 3].partner != 0) return at;
  return 0;
}

}  // namespace

void rewrite_launches(Source& source) {
  for (At at = 1; at < source.end(); ++at) {
    if (!are_three(source, at, "<") || source.is(at - 1, "operator")) continue;
    const At callee = start_of_callee(source, at - 1);
    const At closing = closing_chevrons(source, at + 3);
    if (callee == 0 || closing == 0)
      source.refuse(at, "a launch must have the form kernel<<<grid, block, bytes, stream>>>(arguments)");
    // Moving the callee, and not the configuration, keeps the lines that errors are likelier to be on.
    source.replace({callee, at + 3}, "(::tutti_compat::Configuration(");
    source.replace({closing, closing + 3}, fmt::format("), {}", source.text_of({callee, at})));
    source.insert_after(source[closing + 3].partner, ")");
  }
}

}  // namespace tutti::compiler
