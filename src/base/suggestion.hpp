// Finds the name that a misspelt one was meant to be.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace tutti::core {

// The known word that takes the fewest edits, or empty if none is near. A word is near within one edit for
// every three letters, up to `most_edits`. Case, leading dashes, and a dash for an underscore cost nothing.
std::string_view nearest_word(std::string_view typed, std::span<const std::string_view> known,
                              std::size_t most_edits = 3);

// The only known word that `typed` abbreviates or extends, or empty.
std::string_view only_word_with_stem(std::string_view typed, std::span<const std::string_view> known);

// "; did you mean ring?" to end an error message with, or empty. It offers either of the above.
std::string did_you_mean(std::string_view typed, std::span<const std::string_view> known);

}  // namespace tutti::core
