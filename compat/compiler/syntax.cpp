#include "compiler/syntax.hpp"

#include <utility>

namespace tutti::compiler {
namespace {

bool is_attribute(const Source& source, At at) {
  return source.is(at, {"__attribute__", "alignas", "decltype", "__decltype", "__typeof__", "typeof"}) &&
         source.is(at + 1, "(");
}

bool is_class_key(const Source& source, At at) { return source.is(at, {"struct", "union", "class", "enum"}); }

bool opens_class(const Source& source, At brace) {
  return is_class_key(source, brace - 1) || (source.is_word(brace - 1) && is_class_key(source, brace - 2));
}

// As in `float (*name)(float)`.
bool groups_declarator(const Source& source, At at) {
  return source.is(at, "(") && source.is(at + 1, {"*", "&"}) && source.is(source.after(at), {"(", "["});
}

At start_of_declaration(const Source& source, At at) {
  while (at > 1 && !source.is(at - 1, {";", "{", "}", ":", "(", ","}))
    at = source.is(at - 1, {")", "]"}) && source[at - 1].partner != 0   ? source[at - 1].partner
         : source.is(at - 1, ">") && opening_angle(source, at - 1) != 0 ? opening_angle(source, at - 1)
                                                                        : at - 1;
  return at;
}

At body_after(const Source& source, At at) {
  bool has_initializers = false;
  for (; at < source.end() && !source.is(at, {";", "=", ")", "}"}); at = source.after(at)) {
    has_initializers |= source.is(at, ":");
    const bool initializes = has_initializers && (source.is_word(at - 1) || source.is(at - 1, ">"));
    if (source.is(at, "{") && !initializes) return source[at].partner != 0 ? at : 0;
  }
  return 0;
}

Declaration declaration_at(const Source& source, At marker) {
  Declaration found{.marker = marker, .head = {marker, marker + 1}};
  At at = marker;
  while (is_marker(source, at)) ++at;
  if (source.is(marker - 1, "]") && source.is(at, {"(", "{", "mutable"})) {
    found.is_lambda = true;
    found.head.end = at;
    found.body = body_after(source, at);
    return found;
  }
  found.head.first = start_of_declaration(source, marker);
  for (; at < source.end() && !source.is(at, {";", "=", ")", "}"}); at = next_in_declaration(source, at)) {
    if (source.is(at, "operator"))
      at = source.find({at + (source.is(at + 1, "(") ? 3 : 1), source.end()}, {"("});
    if (groups_declarator(source, at) || (source.is(at, "{") && !opens_class(source, at))) break;
    if (!source.is(at, "(")) continue;
    found.head.end = found.parameters = at;
    found.body = body_after(source, at);
    return found;
  }
  found.head.end = source.find({at, source.end()}, {";"});
  return found;
}

}  // namespace

At closing_angle(const Source& source, At opening) {
  int depth = 0;
  for (At at = opening; at < source.end() && !source.is(at, {";", ")", "]", "}"}); at = source.after(at)) {
    if (source.is(at, "<") && source.is(at + 1, "<"))
      ++at;
    else if (source.is(at, "<"))
      ++depth;
    else if (source.is(at, ">") && --depth == 0)
      return at;
  }
  return 0;
}

At opening_angle(const Source& source, At closing) {
  int depth = 0;
  for (At at = closing; at > 0 && !source.is(at, {";", "(", "[", "{"}); --at) {
    if (source[at].partner != 0)
      at = source[at].partner;
    else if (source.is(at, "<") && source.is(at - 1, "<"))
      --at;
    else if (source.is(at, ">"))
      ++depth;
    else if (source.is(at, "<") && --depth == 0)
      return at;
  }
  return 0;
}

bool are_three(const Source& source, At at, std::string_view angle) {
  return source.is(at, angle) && source.is(at + 1, angle) && source.is(at + 2, angle);
}

At next_in_declaration(const Source& source, At at) {
  if (is_attribute(source, at)) return source.after(at + 1);
  const At closing = source.is_word(at) && source.is(at + 1, "<") && !source.is(at + 2, "<")
                         ? closing_angle(source, at + 1)
                         : 0;
  return closing != 0 ? closing + 1 : source.after(at);
}

std::vector<Span> split_list(const Source& source, Span list) {
  std::vector<Span> items;
  At first = list.first;
  for (At at = first; at < list.end; at = next_in_declaration(source, at))
    if (source.is(at, ",")) items.push_back({std::exchange(first, at + 1), at});
  if (first < list.end) items.push_back({first, list.end});
  return items;
}

std::optional<std::string> namespace_of(const Source& source, At at) {
  std::string path;
  for (At brace = source[at].parent; brace != 0; brace = source[brace].parent) {
    if (!source.is(brace, "{")) return std::nullopt;
    if (source.is(brace - 2, "extern")) continue;
    const At keyword = source.find({start_of_declaration(source, brace), brace}, {"namespace"});
    if (keyword == brace) return std::nullopt;
    const At end = source.find({keyword, brace}, {"__attribute__", "["});
    if (end != keyword + 1) path.insert(0, "::" + source.text_of({keyword + 1, end}));
  }
  return path;
}

bool is_marker(const Source& source, At at) {
  return source[at].text.starts_with("__") &&
         source.is(at, {"__global__", "__device__", "__host__", "__shared__", "__constant__", "__managed__"});
}

std::vector<Declaration> marked_declarations(const Source& source) {
  std::vector<Declaration> found;
  for (At at = 1; at < source.end(); ++at) {
    const bool is_known = !found.empty() && at < found.back().head.end &&
                          source[at].parent == source[found.back().marker].parent;
    if (is_marker(source, at) && !is_known && !source.is(source[at].parent - 2, "__attribute__"))
      found.push_back(declaration_at(source, at));
  }
  return found;
}

std::vector<At> declared_names(const Source& source, Span declaration) {
  std::vector<At> names;
  for (const Span item : split_list(source, declaration)) {
    At name = 0;
    for (At at = item.first; at < item.end; at = next_in_declaration(source, at)) {
      if (groups_declarator(source, at)) {
        name = source.find({at + 1, source[at].partner}, {"["}) - 1;
        break;
      }
      if (source.is(at, "{") && opens_class(source, at))
        name = 0;
      else if (source.is(at, {"=", "{", "("}) || (source.is(at, "[") && !source.is(at + 1, "[")))
        break;
      else if (source.is_word(at) && !is_attribute(source, at) && !is_marker(source, at))
        name = at;
    }
    if (name != 0) names.push_back(name);
  }
  return names;
}

}  // namespace tutti::compiler
