// The words in which messages describe calls, so that a framework's users read its names and not Tutti's.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/types.hpp"

namespace tutti::core {

enum class Routine : std::uint8_t;

struct Vocabulary {
  // Tutti's own, for a value that is not known. It may come from another process.
  static const Vocabulary& of(tutti_words words);

  std::string_view (*routine)(Routine);
  std::string (*type)(tutti_type);
  std::string (*op)(Operator, tutti_type);
  // How many of the library's elements make one of the user's.
  std::size_t (*lanes)(tutti_type);

  // Each of these is followed by its value.
  std::string_view count;
  std::string_view total;
  std::string_view sending_root;
  std::string_view receiving_root;
  std::string_view from;
  std::string_view to;
  std::string_view tag;

  std::string_view any_source;
  // It follows the count of one block among several.
  std::string_view per_rank;
  std::string_view communicator;
  // It precedes a communicator's name.
  std::string_view title;
  std::string_view chosen_timeout;
  // How to make calls that cannot block each other.
  std::string_view way_out_of_deadlock;
};

}  // namespace tutti::core
