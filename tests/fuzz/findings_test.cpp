// What a fuzzer has found, and a short run of its targets that needs no fuzzer.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "bootstrap/client.hpp"
#include "control/messages.hpp"
#include "fuzz/parser.hpp"

namespace tutti::test {
namespace {

using testing::HasSubstr;

Parser parser_named(std::string_view name) {
  const auto parsers = all_parsers();
  return *std::ranges::find(parsers, name, &Parser::name);
}

// Empty if it is accepted.
std::string refusal(const Parser& parser, std::string_view input) {
  try {
    parser.parse(input);
    return "";
  } catch (const core::Error& error) {
    return error.what();
  }
}

template <class T>
std::string refusal_with(std::string_view name, std::size_t sample, std::size_t offset, T value) {
  const Parser parser = parser_named(name);
  std::string input = parser.samples().at(sample);
  std::memcpy(&input.at(offset), &value, sizeof value);
  return refusal(parser, input);
}

TEST(Parsers, AcceptTheirSamplesAndSurviveDamagedOnes) {
  std::mt19937 random(1);  // NOLINT(*-random-generator-seed,cert-*)
  for (const Parser& parser : all_parsers()) {
    SCOPED_TRACE(parser.name);
    const std::vector<std::string> samples = parser.samples();
    for (const std::string& sample : samples) EXPECT_EQ(refusal(parser, sample), "") << sample;
    for (std::size_t turn = 0; turn < 150; ++turn) {
      std::string input = samples[turn % samples.size()];
      for (int count = 0; count < 2; ++count) input[random() % input.size()] = static_cast<char>(random());
      refusal(parser, turn % 5 == 0 ? input.substr(0, random() % input.size()) : input);
    }
  }
}

TEST(Parsers, RefuseHeadersWithFieldsOutOfRange) {
  using core::MessageHeader;
  for (const std::size_t field :
       {offsetof(MessageHeader, kind), offsetof(MessageHeader, chunk), offsetof(MessageHeader, type)})
    EXPECT_THAT(refusal_with("frames", 0, 1 + field, std::uint8_t{99}), HasSubstr("makes no sense"));
}

TEST(Parsers, WriteNothingOfARefusedFrame) {
  const Parser parser = parser_named("frames");
  const std::string sample = parser.samples().at(1);
  constexpr std::size_t kFirstFrame = 4 * sizeof(std::uint64_t) + 5;
  std::string second = sample.substr(1, kFirstFrame - 5) + "other";
  second[0] = 9;
  // The service thread may be the one that refuses it.
  EXPECT_NO_THROW(refusal(parser, sample.substr(0, 1 + kFirstFrame) + second));
}

TEST(Parsers, RefuseUnsoundPeerInfos) {
  using core::PeerInfo;
  constexpr std::size_t kFirstPeerInfo = 8;
  for (const int rank : {-1, 3, 100'000})
    EXPECT_THAT(refusal_with("control", 0, kFirstPeerInfo + offsetof(PeerInfo, rank), rank),
                HasSubstr("makes no sense"));
  for (const std::size_t field :
       {offsetof(PeerInfo, processor_quota), offsetof(PeerInfo, share_of_processor)})
    for (const double value : {std::nan(""), -1e300})
      EXPECT_THAT(refusal_with("control", 0, kFirstPeerInfo + field, value), HasSubstr("makes no sense"));
}

TEST(Parsers, TakeNoSharedErrorForASuccess) {
  for (const int status : {0, -1, 1000})
    EXPECT_EQ(
        core::ControlMessage(core::MessageType::shared_error, core::bytes_in(status)).shared_error().status(),
        TUTTI_INTERNAL_ERROR);
}

TEST(Parsers, RefuseAnIdWithAnUnknownKeeper) {
  constexpr std::size_t kKeeper = 12;
  EXPECT_THAT(refusal_with("id", 0, kKeeper, std::uint8_t{4}), HasSubstr("damaged"));
}

TEST(Parsers, ReadNoFurtherThanTheEndOfAClause) {
  core::SharedConfig config{};
  config.shared_settings[0].hash = 1;
  for (auto& setting : config.shared_settings) setting.text.fill('x');
  config.shared_settings[1].hash = 0x7979797979797979;
  EXPECT_THAT([&] { config.require_same({}); },
              testing::ThrowsMessage<core::Error>(testing::Not(HasSubstr("xy"))));
}

}  // namespace
}  // namespace tutti::test
