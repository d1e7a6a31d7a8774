#include "hccl/config.hpp"

#include <strings.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "hccl/common.hpp"

namespace tutti::compat::hccl {
namespace {

struct ConfigHeader {
  std::size_t size;
  std::uint32_t magic;
  std::uint32_t version;
};

// Where the fields of versions 1, 2, ... end.
constexpr auto kVersionEnds = std::to_array<std::size_t>(
    {offsetof(HcclCommConfig, hcclCommName), offsetof(HcclCommConfig, hcclUdi),
     offsetof(HcclCommConfig, hcclOpExpansionMode), offsetof(HcclCommConfig, hcclRdmaTrafficClass),
     offsetof(HcclCommConfig, hcclWorldRankID), offsetof(HcclCommConfig, aclGraphZeroCopyEnable),
     offsetof(HcclCommConfig, hcclExecTimeOut), offsetof(HcclCommConfig, hcclBufferName),
     offsetof(HcclCommConfig, hcclQos), offsetof(HcclCommConfig, hcclChannelSqDepth),
     sizeof(HcclCommConfig)});
static_assert(kVersionEnds.size() == HCCL_COMM_CONFIG_VERSION);

constexpr std::array kDeterminism{"false", "true", "strict"};
// By the config's numbers, and by those of HcclOpExpansionMode.
constexpr std::array kConfiguredModes{"", "HOST", "AI_CPU", "AIV", "AIV", "CCU_MS", "CCU_SCHED"};
constexpr std::array<std::string_view, 6> kReportedModes{"AI_CPU",  "AIV",    "HOST",
                                                         "HOST_TS", "CCU_MS", "CCU_SCHED"};

// From HcclSetConfig.
std::atomic<std::uint32_t> process_determinism{HCCL_COMM_DETERMINISTIC_CONFIG_NOT_SET};

HcclCommConfig brought_up_to_date(const HcclCommConfig* given) {
  HcclCommConfig config;
  HcclCommConfigInit(&config);
  if (given == nullptr) return config;
  ConfigHeader header{};
  std::memcpy(&header, given, sizeof header);
  if (header.magic != HCCL_COMM_CONFIG_MAGIC_WORD)
    fail(Fault::bad_value, "the config is not initialised; call HcclCommConfigInit first");
  const std::size_t known = kVersionEnds[std::clamp<std::size_t>(header.version, 1, kVersionEnds.size()) - 1];
  std::memcpy(&config, given, std::min(header.size, known));
  return config;
}

void require_setting(const char* name, std::int64_t value, std::int64_t least, std::int64_t most) {
  if (value < least || value > most)
    fail(Fault::bad_value, "{} is {}; it must be {} to {}", name, value, least, most);
}

std::string text_in(std::span<const char> field, const char* name) {
  const std::size_t length = strnlen(field.data(), field.size());
  if (length == field.size())
    fail(Fault::bad_value, "{} lacks its final zero; it may have {} bytes", name, length - 1);
  return {field.data(), length};
}

}  // namespace

std::string Config::value_of(const std::string& variable) const {
  for (const std::string& entry : variables)
    if (entry.starts_with(variable + '=')) return entry.substr(variable.size() + 1);
  const char* const text = std::getenv(variable.c_str());
  return text == nullptr ? "" : text;
}

tutti_status Config::with_options(const std::function<tutti_status(const tutti_options*)>& use) const {
  std::vector<const char*> texts(variables.size() + 1);
  std::ranges::transform(variables, texts.begin(), &std::string::c_str);
  tutti_options options = TUTTI_OPTIONS_INIT;
  options.variables = texts.data();
  return use(&options);
}

Config read_config(const HcclCommConfig* given, const std::string& default_name) {
  const HcclCommConfig fields = brought_up_to_date(given);
  Config config{text_in(fields.hcclCommName, "hcclCommName"), {}};
  if (config.name.empty()) config.name = default_name.substr(0, COMM_NAME_MAX_LENGTH - 1);
  const auto set = [&](const char* variable, const std::string& value) {
    if (!value.empty()) config.variables.push_back(fmt::format("{}={}", variable, value));
  };

  require_setting("hcclBufferSize", fields.hcclBufferSize, 1, UINT32_MAX);
  require_setting("hcclOpExpansionMode", fields.hcclOpExpansionMode, 0, kConfiguredModes.size() - 1);
  require_setting("aclGraphZeroCopyEnable", fields.aclGraphZeroCopyEnable, 0, 1);
  require_setting("hcclExecTimeOut", fields.hcclExecTimeOut, -1, INT32_MAX);
  if (fields.hcclBufferSize != HCCL_COMM_BUFFSIZE_CONFIG_NOT_SET)
    set("HCCL_BUFFSIZE", std::to_string(fields.hcclBufferSize));
  if (fields.hcclExecTimeOut != -1) set("HCCL_EXEC_TIMEOUT", std::to_string(fields.hcclExecTimeOut));
  set("HCCL_OP_EXPANSION_MODE", kConfiguredModes[fields.hcclOpExpansionMode]);
  set("HCCL_ALGO", text_in(fields.hcclAlgo, "hcclAlgo"));

  std::uint32_t determinism = fields.hcclDeterministic;
  if (determinism == HCCL_COMM_DETERMINISTIC_CONFIG_NOT_SET) determinism = process_determinism;
  if (determinism == HCCL_COMM_DETERMINISTIC_CONFIG_NOT_SET) return config;
  require_setting("hcclDeterministic", determinism, 0, kDeterminism.size() - 1);
  set("HCCL_DETERMINISTIC", kDeterminism[determinism]);
  return config;
}

}  // namespace tutti::compat::hccl

using namespace tutti::compat;
using namespace tutti::compat::hccl;

uint32_t HcclGetCommConfigCapability() { return HCCL_COMM_CONFIG_RESERVED; }

HcclResult HcclSetConfig(HcclConfig setting, HcclConfigValue value) {
  return guard([&] {
    require_setting("the setting", setting, HCCL_DETERMINISTIC, HCCL_DETERMINISTIC);
    require_setting("the value", value.value, 0, kDeterminism.size() - 1);
    process_determinism = value.value;
  });
}

HcclResult HcclGetConfig(HcclConfig setting, HcclConfigValue* value) {
  return guard([&] {
    require_setting("the setting", setting, HCCL_DETERMINISTIC, HCCL_DETERMINISTIC);
    const std::string text = read_config(nullptr, "").value_of("HCCL_DETERMINISTIC");
    const auto* const found = std::ranges::find_if(
        kDeterminism, [&](const char* word) { return strcasecmp(word, text.c_str()) == 0; });
    require(value, "value").value =
        found == kDeterminism.end() ? 0 : static_cast<int32_t>(found - kDeterminism.begin());
  });
}

HcclResult HcclConfigGetInfo(HcclComm comm, HcclConfigType setting, uint32_t capacity, void* value) {
  return guard([&] {
    const auto owner = comms().find(comm);
    const auto give = [&](const void* bytes, std::size_t count) {
      if (count > capacity)
        fail(Fault::bad_value, "the value needs {} bytes, but has room for {}", count, capacity);
      std::memcpy(&require(static_cast<char*>(value), "value"), bytes, count);
    };
    require_setting("the setting", setting, HCCL_CONFIG_TYPE_OP_EXPANSION_MODE, HCCL_CONFIG_TYPE_HCCL_ALGO);
    const std::string text = owner->config.value_of(
        setting == HCCL_CONFIG_TYPE_HCCL_ALGO ? "HCCL_ALGO" : "HCCL_OP_EXPANSION_MODE");
    if (setting == HCCL_CONFIG_TYPE_HCCL_ALGO) return give(text.c_str(), text.size() + 1);
    const auto* const found = std::ranges::find(kReportedModes, text);
    HcclOpExpansionMode mode = text.empty() ? HCCL_OP_EXPANSION_MODE_HOST : HCCL_OP_EXPANSION_MODE_AI_CPU;
    if (found != kReportedModes.end())
      mode = static_cast<HcclOpExpansionMode>(found - kReportedModes.begin());
    give(&mode, sizeof mode);
  });
}
