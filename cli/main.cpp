#include <fmt/core.h>

#include <tutti/error.hpp>

#include "base/error.hpp"
#include "base/settings.hpp"
#include "cli/bench/flags.hpp"
#include "cli/check/flags.hpp"
#include "cli/doctor/flags.hpp"
#include "cli/explain/flags.hpp"
#include "cli/mpi/flags.hpp"
#include "cli/run/flags.hpp"
#include "cli/status/flags.hpp"
#include "cli/trace/flags.hpp"
#include "cli/tune/flags.hpp"

namespace tutti::cli {
namespace {

std::string settings_help() {
  std::string text = "Environment:\n";
  for (const core::SettingInfo& setting : core::setting_table()) {
    text += fmt::format("  {:<23}{}: {}{}\n", setting.variable, setting.help, setting.accepts,
                        *setting.fallback == '\0' ? "" : fmt::format(" (default {})", setting.fallback));
    for (const core::SettingAlias& alias : setting.aliases)
      text += fmt::format("{:25}alias {}\n", "", alias.variable);
  }
  return text;
}

int dispatch(int argc, char** argv) {
  CLI::App app(
      "Collective communication: launch and diagnose jobs, time collectives, and prove, explain and tune "
      "algorithms.",
      "tutti");
  CommandLine line{{argv, argv + argc}};
  const std::array subcommands{add_run(app, line), add_mpi(app, line), add_bench(app, line),
                               add_check(app),     add_explain(app),   add_tune(app, line),
                               add_status(app),    add_trace(app),     add_doctor(app)};
  app.set_version_flag("--version", fmt::format("tutti {}", tutti_version()));
  app.require_subcommand(1);
  app.footer(settings_help() + "\nExample: tutti run -n 4 -- python train.py");
  try {
    app.parse(static_cast<int>(line.parsed_words), argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kSuccess : kBadUsage;
  }
  return std::ranges::find(subcommands, app.get_subcommands().front(), &Subcommand::parser)->execute();
}

int report(tutti_status status, const char* message) {
  static_cast<void>(std::fprintf(stderr, "tutti: %s\n", message));
  return status == TUTTI_INVALID_ARGUMENT || status == TUTTI_UNSUPPORTED ? kBadUsage : kFailure;
}

}  // namespace
}  // namespace tutti::cli

int main(int argc, char** argv) {
  using namespace tutti;
  try {
    return cli::dispatch(argc, argv);
  } catch (const Error& error) {
    return cli::report(error.status(), error.what());
  } catch (...) {
    const core::Error error = core::current_error();
    return cli::report(error.status(), error.what());
  }
}
