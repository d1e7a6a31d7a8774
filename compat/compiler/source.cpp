#include "compiler/source.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <stdexcept>

namespace tutti::compiler {
namespace {

bool is_in_word(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '$' || (c & 0x80) != 0;
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }

std::size_t length_of_quoted(std::string_view text) {
  std::size_t at = 1;
  while (at < text.size() && text[at] != text[0] && text[at] != '\n') at += text[at] == '\\' ? 2 : 1;
  return std::min(at + 1, text.size());
}

std::size_t length_of_raw_string(std::string_view text) {
  const std::string closing = fmt::format("){}\"", text.substr(1, text.find('(') - 1));
  return std::min(text.find(closing), text.size() - closing.size()) + closing.size();
}

std::size_t length_of_number(std::string_view text) {
  std::size_t at = 1;
  for (; at < text.size(); ++at) {
    const char c = text[at];
    const bool is_sign = (c == '+' || c == '-') && std::string_view("eEpP").find(text[at - 1]) != text.npos;
    const bool is_separator = c == '\'' && at + 1 < text.size() && is_in_word(text[at + 1]);
    if (!is_in_word(c) && c != '.' && !is_sign && !is_separator) break;
  }
  return at;
}

// Angle brackets stay single, since they may close templates or make chevrons.
std::size_t length_of_sign(std::string_view text) {
  constexpr std::array<std::string_view, 22> kSigns{
      "<<=", ">>=", "<=>", "...", "::", "->", "==", "!=", "<=", ">=", "+=",
      "-=",  "*=",  "/=",  "%=",  "&=", "|=", "^=", "&&", "||", "++", "--"};
  const auto* const sign = std::ranges::find_if(kSigns, [&](auto known) { return text.starts_with(known); });
  return sign == kSigns.end() ? 1 : sign->size();
}

Token first_token(std::string_view text) {
  if (is_digit(text[0]) || (text[0] == '.' && text.size() > 1 && is_digit(text[1])))
    return {text.substr(0, length_of_number(text)), Token::Kind::literal};
  const std::size_t word = std::ranges::find_if_not(text, is_in_word) - text.begin();
  const std::string_view rest = text.substr(word);
  const bool is_raw = word != 0 && word <= 3 && text[word - 1] == 'R' && rest.starts_with('"');
  if (is_raw) return {text.substr(0, word + length_of_raw_string(rest)), Token::Kind::literal};
  if (word != 0) return {text.substr(0, word), Token::Kind::word};
  if (text[0] == '"' || text[0] == '\'')
    return {text.substr(0, length_of_quoted(text)), Token::Kind::literal};
  return {text.substr(0, length_of_sign(text)), Token::Kind::sign};
}

}  // namespace

Source::Source(std::string text) : text_(std::move(text)), tokens_(1) {
  Token place;
  std::vector<At> open{0};
  for (std::size_t at = 0; at < text_.size();) {
    if (std::isspace(static_cast<unsigned char>(text_[at])) != 0) {
      place.line += text_[at++] == '\n' ? 1 : 0;
      continue;
    }
    if (text_[at] == '#') {
      at = read_directive(at, place);
      continue;
    }
    Token token = first_token(std::string_view(text_).substr(at));
    at += token.text.size();
    token.file = place.file;
    token.line = place.line;
    if (token.kind == Token::Kind::literal) place.line += std::ranges::count(token.text, '\n');
    const At own = tokens_.size();
    if (open.size() > 1 && (token.text == ")" || token.text == "]" || token.text == "}")) {
      token.partner = open.back();
      tokens_[open.back()].partner = own;
      open.pop_back();
    }
    token.parent = open.back();
    if (token.text == "(" || token.text == "[" || token.text == "{") open.push_back(own);
    tokens_.push_back(token);
  }
  tokens_.emplace_back();
}

// Follows line markers, and blanks the pragmas that only the vendors' compilers know.
std::size_t Source::read_directive(std::size_t first, Token& place) {
  const std::size_t end = std::min(text_.find('\n', first), text_.size());
  const std::string_view line = std::string_view(text_).substr(first, end - first);
  const std::size_t quote = line.find('"');
  if (line.size() > 2 && is_digit(line[2]) && quote != line.npos) {
    std::from_chars(line.begin() + 2, line.end(), place.line);
    --place.line;
    place.file = line.substr(quote + 1, line.rfind('"') - quote - 1);
    files_.insert(place.file);
  }
  for (const char* pragma :
       {"#pragma unroll", "#pragma nounroll", "#pragma nv_", "#pragma hd_warning", "#pragma diag_"})
    if (line.starts_with(pragma)) text_.replace(first, line.size(), line.size(), ' ');
  return end;
}

bool Source::is(At at, std::initializer_list<std::string_view> texts) const {
  return std::ranges::find(texts, (*this)[at].text) != texts.end();
}

At Source::find(Span span, std::initializer_list<std::string_view> texts) const {
  At at = span.first;
  while (at < span.end && !is(at, texts)) at = after(at);
  return std::min(at, span.end);
}

bool Source::mentions(Span span, std::initializer_list<std::string_view> texts) const {
  for (At at = span.first; at < span.end; ++at)
    if (is(at, texts)) return true;
  return false;
}

std::string Source::text_of(Span span) const {
  std::string text;
  for (At at = span.first; at < span.end; ++at) {
    const std::string_view before = tokens_[at - 1].text;
    if (at != span.first && before.end() != tokens_[at].text.begin()) text += ' ';
    text += tokens_[at].text;
  }
  return text;
}

void Source::replace(At at, std::string text) {
  edits_[at].is_erased = true;
  edits_[at].text = std::move(text);
}

void Source::replace(Span span, std::string text) {
  replace(span.first, std::move(text));
  for (At at = span.first + 1; at < span.end; ++at) replace(at, "");
}

std::string Source::edited() const {
  // The first line names the file for the debugger.
  const char* copied = text_.data() + text_.find('\n') + 1;
  std::string text(text_.data(), copied);
  text += declarations_;
  for (const auto& [at, edit] : edits_) {
    const std::string_view old = tokens_[at].text;
    text.append(copied, old.begin()).append(edit.before).append(edit.is_erased ? edit.text : old);
    // So that later columns stay right where they can.
    if (edit.is_erased && edit.text.size() < old.size()) text.append(old.size() - edit.text.size(), ' ');
    text += edit.after;
    copied = old.end();
  }
  return text.append(copied, text_.data() + text_.size());
}

void Source::refuse(At at, std::string_view reason) const {
  throw std::runtime_error(fmt::format("{}:{}: {}", (*this)[at].file, (*this)[at].line, reason));
}

}  // namespace tutti::compiler
