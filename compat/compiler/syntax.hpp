// As much of C++'s grammar as the rewriting needs. What it cannot follow, it leaves to the host's compiler.
#pragma once

#include <optional>

#include "compiler/source.hpp"

namespace tutti::compiler {

// Both give 0 if the bracket belongs to no template.
At closing_angle(const Source& source, At opening);
At opening_angle(const Source& source, At closing);
// Whether chevrons start here. The vendors' compilers allow spaces between them.
bool are_three(const Source& source, At at, std::string_view angle);
// Also steps over an attribute, and over a name's template arguments.
At next_in_declaration(const Source& source, At at);
// Cuts at the commas outside brackets and template arguments.
std::vector<Span> split_list(const Source& source, Span list);
// Such as "::outer::inner", or empty for the global namespace. None if the token is in a class or a function.
std::optional<std::string> namespace_of(const Source& source, At at);

// One that has __global__, __device__, __shared__ or the like among its words.
struct Declaration {
  bool has(const Source& source, std::initializer_list<std::string_view> words) const {
    return source.find(head, words) != head.end;
  }
  bool is_function() const { return parameters != 0 || is_lambda; }

  At marker = 0;
  // From its start to a function's parameters, or to a variable's semicolon.
  Span head;
  bool is_lambda = false;
  // Opening brackets, or 0.
  At parameters = 0;
  At body = 0;
};

bool is_marker(const Source& source, At at);
std::vector<Declaration> marked_declarations(const Source& source);
// The names that a declaration of variables declares.
std::vector<At> declared_names(const Source& source, Span declaration);

}  // namespace tutti::compiler
