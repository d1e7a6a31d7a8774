#include "shm/shared_config.hpp"

#include "base/json_file.hpp"
#include "base/text.hpp"
#include "base/types.hpp"
#include "net/secret.hpp"

namespace tutti::core {
namespace {

struct Term {
  std::string_view setting;
  std::string (*value)(const Settings&);
};

constexpr std::array<Term, std::tuple_size_v<decltype(SharedConfig::shared_settings)>> kTerms{{
    {"TUTTI_BUFFSIZE", [](const Settings& settings) { return std::to_string(settings.staging_bytes); }},
    {"TUTTI_ALGO", [](const Settings& settings) { return settings.algorithm; }},
    {"TUTTI_TRANSPORT", [](const Settings& settings) { return std::string(name_of(settings.transport)); }},
    {"TUTTI_REPRODUCIBLE",
     [](const Settings& settings) {
       return std::string(std::array{"0", "", "1"}[static_cast<std::size_t>(settings.reproducible)]);
     }},
    // Each host has certificates of its own.
    {"TUTTI_TLS", [](const Settings& settings) { return std::string(name_of(settings.tls.mode)); }},
    // Its contents count, since each host may keep the file in another place.
    {"TUTTI_TUNING",
     [](const Settings& settings) {
       if (!settings.tuning) return std::string();
       return fmt::format("a table with the checksum {:016x}",
                          Secret::from_text(settings.tuning->canonical_text()).sign("table"));
     }},
}};

}  // namespace

SharedConfig SharedConfig::of(int rank, int ranks, const Settings& settings) {
  if (ranks < 1 || ranks > kMaxRanks)
    fail(TUTTI_INVALID_ARGUMENT, "the size is {}; a communicator has 1 to {} ranks", ranks, kMaxRanks);
  if (rank < 0 || rank >= ranks)
    fail(TUTTI_INVALID_ARGUMENT, "the rank is {}; with size {} it must be 0 to {}", rank, ranks, ranks - 1);
  SharedConfig config{rank, ranks, settings.staging_bytes, {}};
  for (std::size_t index = 0; index < kTerms.size(); ++index) {
    const std::string value = kTerms[index].value(settings);
    const std::string source = settings.source_of(kTerms[index].setting);
    Setting& setting = config.shared_settings[index];
    setting.hash = Secret::from_text(value).sign("clause");
    set_text(setting.text, fmt::format("'{}'{}", printable(value, 70),
                                       source == kTerms[index].setting ? "" : " from " + source));
  }
  return config;
}

void SharedConfig::require_same(const SharedConfig& earlier) const {
  if (ranks != earlier.ranks)
    fail(TUTTI_MISMATCH, "rank {} joined with size {} but rank {} with size {}", author, ranks,
         earlier.author, earlier.ranks);
  for (std::size_t index = 0; index < kTerms.size(); ++index)
    if (shared_settings[index].hash != earlier.shared_settings[index].hash)
      fail(TUTTI_MISMATCH, "{} is {} on rank {} but {} on rank {}; set it alike on all ranks",
           kTerms[index].setting, text_in(shared_settings[index].text), author,
           text_in(earlier.shared_settings[index].text), earlier.author);
}

Error repeated_rank(int rank, int ranks) {
  return {TUTTI_MISMATCH,
          fmt::format("two callers joined as rank {}; give each rank from 0 to {} to exactly one", rank,
                      ranks - 1)};
}

}  // namespace tutti::core
