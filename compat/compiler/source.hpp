// Preprocessed C++ as tokens, and edits that keep every token on its line.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace tutti::compiler {

// The place of a token. Token 0 and the last one are empty, and 0 also stands for none.
using At = std::size_t;

// From `first` up to, but not including, `end`.
struct Span {
  At first = 0;
  At end = 0;
};

struct Token {
  enum class Kind : std::uint8_t { word, literal, sign };

  std::string_view text;
  Kind kind = Kind::sign;
  // For a bracket, the other one of its pair.
  At partner = 0;
  // The innermost bracket that is open around it.
  At parent = 0;
  std::string_view file{};
  unsigned line = 0;
};

class Source {
 public:
  explicit Source(std::string text);
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  At end() const { return tokens_.size() - 1; }
  const Token& operator[](At at) const { return tokens_[at < tokens_.size() ? at : 0]; }
  bool is(At at, std::string_view text) const { return (*this)[at].text == text; }
  bool is(At at, std::initializer_list<std::string_view> texts) const;
  bool is_word(At at) const { return (*this)[at].kind == Token::Kind::word; }
  // The token after this one, or after the brackets that it opens.
  At after(At at) const { return std::max(at, (*this)[at].partner) + 1; }
  // Looks only outside brackets. Gives the span's end if there is none.
  At find(Span span, std::initializer_list<std::string_view> texts) const;
  bool mentions(Span span, std::initializer_list<std::string_view> texts) const;
  // On one line, and without edits.
  std::string text_of(Span span) const;
  const std::set<std::string_view>& files() const { return files_; }
  // As it stands, with its line markers.
  std::string_view written() const { return text_; }
  std::string_view written(Span span) const {
    return {tokens_[span.first].text.begin(), tokens_[span.end - 1].text.end()};
  }

  void replace(At at, std::string text);
  void replace(Span span, std::string text);
  void insert_before(At at, const std::string& text) { edits_[at].before += text + ' '; }
  void insert_after(At at, const std::string& text) { edits_[at].after.insert(0, ' ' + text); }
  // Ahead of all code.
  void declare(const std::string& text) { declarations_ += text + '\n'; }
  std::string edited() const;

  // Throws a message in the form of a compiler's.
  [[noreturn]] void refuse(At at, std::string_view reason) const;

 private:
  struct Edit {
    std::string before;
    bool is_erased = false;
    std::string text;
    std::string after;
  };

  std::size_t read_directive(std::size_t first, Token& place);

  std::string text_;
  std::vector<Token> tokens_;
  std::set<std::string_view> files_;
  std::map<At, Edit> edits_;
  std::string declarations_;
};

}  // namespace tutti::compiler
