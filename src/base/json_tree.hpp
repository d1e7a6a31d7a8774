// A JSON document in one flat list. It takes eight bytes for a value, and ending it allocates nothing, which
// is not so for the library's own tree.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace tutti::core {

inline constexpr std::size_t kMaxJsonDepth = 32;

class JsonTree {
 public:
  enum class Kind : std::uint8_t { null, boolean, number, string, list, object };
  // The root is 0. The value of an object's member comes right after its key.
  using Index = std::uint32_t;

  // `origin` begins every error message.
  JsonTree(const std::string& text, std::string origin);

  const std::string& origin() const { return origin_; }
  // The path of one key that is given twice, or else empty.
  const std::string& repeated_key() const { return repeated_key_; }

  Kind kind(Index value) const { return static_cast<Kind>(nodes_[value].kind); }
  bool is_container(Index value) const { return kind(value) >= Kind::list; }
  // Of a list or an object.
  std::size_t entries(Index container) const { return nodes_[container].size; }
  // The characters of a string, or else the spelling of the value.
  std::string_view text(Index scalar) const { return {&texts_[nodes_[scalar].place], nodes_[scalar].size}; }
  // What follows the value and all that it holds.
  Index after(Index value) const { return is_container(value) ? nodes_[value].place : value + 1; }
  // In the order of their texts. Of equal keys only the last counts.
  std::vector<Index> keys(Index object) const;

 private:
  class Builder;
  struct Node {
    std::uint32_t kind : 3;
    std::uint32_t size : 29;
    // Where a container ends in `nodes_`, or a text begins in `texts_`.
    std::uint32_t place;
  };

  std::string origin_;
  std::deque<Node> nodes_;
  std::string texts_;
  std::string repeated_key_;
};

}  // namespace tutti::core
