// A kernel's body becomes a lambda that holds the parameters, and calling the kernel enqueues that. So
// deduction, overloads and conversions work as in any call.
#include <fmt/ranges.h>

#include "compiler/rewrite.hpp"

namespace tutti::compiler {
namespace {

Span without_default(const Source& source, Span parameter) {
  At at = parameter.first;
  while (at < parameter.end && !source.is(at, "=")) at = next_in_declaration(source, at);
  return {parameter.first, std::min(at, parameter.end)};
}

// 0 if the parameter has none.
At name_of(const Source& source, Span parameter) {
  const At last = without_default(source, parameter).end - 1;
  const bool ends_type =
      source.is(last, {"typename", "class", "int", "long", "short", "char", "unsigned", "const"}) ||
      source.is(last - 1, {"::", "struct", "enum"}) ||
      (last == parameter.first + 1 && source.is(parameter.first, "const"));
  return last != parameter.first && source.is_word(last) && !ends_type ? last : 0;
}

// Such as "<T, kCount>". It names the parameters that have no name.
std::string template_arguments(Source& source, Span head) {
  const At keyword = source.find(head, {"template"});
  if (keyword == head.end) return "";
  std::vector<std::string> names;
  for (const Span parameter : split_list(source, {keyword + 2, closing_angle(source, keyword + 1)})) {
    const Span plain = without_default(source, parameter);
    const At name = name_of(source, parameter);
    names.push_back(name != 0 ? std::string(source[name].text) : fmt::format("tutti_{}", names.size()));
    if (name == 0) source.insert_after(plain.end - 1, names.back());
    if (!source.is(plain.end - (name != 0 ? 2 : 1), "...")) continue;
    // A pack takes all that follow.
    names.back() += "...";
    break;
  }
  return names.empty() ? "" : fmt::format("<{} >", fmt::join(names, ", "));
}

// A statement that makes the kernel known by its address. In the body, a parameter may hide the kernel's
// name, or a type of the list. For the latter there is no help, and such a kernel needs chevrons.
std::string introduction(Source& source, const Declaration& kernel, At name) {
  std::vector<std::string> parameters;
  std::string scope;
  for (const Span parameter :
       split_list(source, {kernel.parameters + 1, source[kernel.parameters].partner})) {
    parameters.push_back(source.text_of(without_default(source, parameter)));
    const At own = name_of(source, parameter);
    if (own == 0) continue;
    if (source.mentions({kernel.parameters, own}, {source[own].text})) return "";
    if (!source.is(own, source[name].text)) continue;
    const auto enclosing = namespace_of(source, name);
    if (!enclosing) return "";
    scope = *enclosing + "::";
  }
  const bool has_arguments = name + 1 != kernel.parameters;
  return fmt::format("static_cast<void>(&::tutti_compat::Known<void (*)({}), &{}{}{} >::is_added);",
                     fmt::join(parameters, ", "), scope, source.text_of({name, kernel.parameters}),
                     has_arguments ? "" : template_arguments(source, kernel.head));
}

// What a reference names must not be copied.
std::string captures(const Source& source, const Declaration& kernel) {
  std::string list = "=";
  for (const Span parameter :
       split_list(source, {kernel.parameters + 1, source[kernel.parameters].partner})) {
    const Span plain = without_default(source, parameter);
    At at = plain.first;
    while (at < plain.end && !source.is(at, {"&", "&&"}) && !(source.is(at, "(") && source.is(at + 1, "&")))
      at = next_in_declaration(source, at);
    if (at >= plain.end) continue;
    const At name = source.is(at, "(") ? source[at].partner - 1 : name_of(source, parameter);
    if (source.is_word(name))
      list += fmt::format(", &{}{}", source[name].text, source.is(name - 1, "...") ? "..." : "");
  }
  return list;
}

}  // namespace

void rewrite_kernel(Source& source, const Declaration& kernel, std::string_view attribute) {
  const At last = kernel.parameters - 1;
  const At name = source.is(last, ">") ? opening_angle(source, last) - 1 : last;
  if (kernel.is_lambda || !source.is_word(name))
    source.refuse(kernel.marker, "a kernel must be a function with a name");
  const At end = source[kernel.body].partner;
  for (At at = kernel.body; at < end; ++at) {
    if (are_three(source, at, "<"))
      source.refuse(at, "Tutti cannot launch a kernel from a kernel (dynamic parallelism)");
    if (source.is(at, {"__func__", "__FUNCTION__"}))
      source.replace(at, fmt::format("\"{}\"", source[name].text));
  }
  source.replace(kernel.body, fmt::format("{{ {} ::tutti_compat::launch(\"{}\", [{}]() mutable {} -> void {{",
                                          introduction(source, kernel, name), source[name].text,
                                          captures(source, kernel), attribute));
  source.replace(end, "}); }");
}

}  // namespace tutti::compiler
