// A short text in shared memory, which anyone may replace at any time. Nobody waits: a reader that meets a
// writer gets a mixture of both texts, which is still bounded and printable.
#pragma once

#include <array>
#include <atomic>
#include <string>
#include <string_view>

#include "base/text.hpp"

namespace tutti::core {

template <std::size_t kBytes>
class SharedText {
 public:
  void write(std::string_view given) {
    const std::string text = printable(std::string(whole_characters(given, kBytes)));
    for (std::size_t at = 0; at < kBytes; ++at)
      letters_[at].store(at < text.size() ? text[at] : '\0', std::memory_order_release);
  }

  std::string read() const {
    std::array<char, kBytes> text{};
    for (std::size_t at = 0; at < kBytes; ++at) text[at] = letters_[at].load(std::memory_order_acquire);
    return printable(std::string(text_in(text)));
  }

 private:
  std::array<std::atomic<char>, kBytes> letters_;
};

}  // namespace tutti::core
