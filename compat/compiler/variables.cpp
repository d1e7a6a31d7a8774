// A shared or device variable becomes a reference, of each thread of the host, to the right copy. The
// declaration stays under another name, and gives the type or the first value.
#include <fmt/core.h>

#include <set>

#include "compiler/rewrite.hpp"

namespace tutti::compiler {
namespace {

constexpr std::string_view kReference = "static thread_local __attribute__((unused)) auto&";

// Returns false if this scope has the reference already.
using IsNew = std::function<bool(At name)>;

void rewrite_shared(Source& source, const Declaration& declaration, const IsNew& is_new) {
  const Span head = declaration.head;
  const std::vector<At> names = declared_names(source, head);
  for (At at = head.first; at < head.end; at = source.after(at)) {
    if (source.is(at, {"static", "extern"})) source.replace(at, "");
    // The memory is aligned to more than programs ask for.
    if (source.is(at, {"alignas", "__attribute__"})) source.replace({at, source.after(at + 1)}, "");
  }
  // An anonymous union has no name to refer to.
  source.insert_before(head.first, names.empty() ? "static thread_local" : "__attribute__((unused)) typedef");
  std::string references;
  for (const At name : names) {
    source.replace(name, fmt::format("tutti_type_of_{}", source[name].text));
    if (is_new(name))
      references +=
          fmt::format("{0} {1} = ::tutti_compat::{2}shared_variable<tutti_type_of_{1}>();", kReference,
                      source[name].text, declaration.has(source, {"extern"}) ? "dynamic_" : "");
  }
  source.insert_after(head.end, references);
}

void rewrite_symbol(Source& source, const Declaration& declaration, const IsNew& is_new) {
  const Span head = declaration.head;
  const std::vector<At> names = declared_names(source, head);
  if (names.empty() || !namespace_of(source, declaration.marker)) return;
  const Span type{head.first, names.front()};
  const At constant = source.find(type, {"const"});
  const bool is_constant =
      source.is(names.front() - 1, "const") || (constant != type.end && !source.mentions(type, {"*"}));
  if (is_constant || declaration.has(source, {"constexpr", "template", "typedef"})) return;
  const bool defines = !declaration.has(source, {"extern"}) || declaration.has(source, {"="});
  std::string added;
  for (const At name : names) {
    source.replace(name, fmt::format("tutti_initial_{}", source[name].text));
    if (source.is(name - 1, "::")) continue;
    if (defines)
      added += fmt::format(
          "static const bool tutti_added_{0} __attribute__((unused)) = "
          "::tutti_compat::add_variable(tutti_initial_{0}, {1});",
          source[name].text, declaration.has(source, {"__managed__"}));
    if (is_new(name))
      added += fmt::format("{0} {1} = ::tutti_compat::device_variable(tutti_initial_{1});", kReference,
                           source[name].text);
  }
  source.insert_after(head.end, added);
}

}  // namespace

void rewrite_variables(Source& source, std::span<const Declaration> declarations) {
  std::set<std::string> known;
  const IsNew is_new = [&](At name) {
    At scope = source[name].parent;
    if (source.is(scope, "(")) scope = source[scope].parent;
    const std::string path = namespace_of(source, source[name].parent == scope ? name : source[name].parent)
                                 .value_or(std::to_string(scope));
    return known.insert(fmt::format("{}::{}", path, source[name].text)).second;
  };
  for (const Declaration& declaration : declarations) {
    if (declaration.is_function() || declaration.head.end == source.end()) continue;
    if (declaration.has(source, {"__shared__"}))
      rewrite_shared(source, declaration, is_new);
    else
      rewrite_symbol(source, declaration, is_new);
  }
}

}  // namespace tutti::compiler
