#include "cli/common/printing.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/error.hpp"

namespace tutti::cli {
namespace {

constexpr int kReportVersion = 1;

struct Document {
  // What standard output was.
  std::FILE* stream;
  Json facts{{"version", kReportVersion}};
  bool is_withheld = false;
};

std::optional<Document> document;

}  // namespace

void reserve_output_for_json() {
  const int original = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  std::FILE* const stream = original < 0 ? nullptr : fdopen(original, "w");
  if (stream == nullptr) core::fail_system("write to standard output");
  document.emplace(Document{stream});
  if (dup2(STDERR_FILENO, STDOUT_FILENO) < 0) close(STDOUT_FILENO);
}

bool reports_json() { return document.has_value(); }

void print_text(std::string_view text) {
  if (document) return;
  fmt::print("{}", text);
  static_cast<void>(std::fflush(stdout));
}

void record(const Json& facts) {
  if (!document) return;
  for (const auto& fact : facts.items()) {
    Json& known = document->facts[fact.key()];
    if (known.is_array() && fact.value().is_array())
      known.insert(known.end(), fact.value().begin(), fact.value().end());
    else
      known = fact.value();
  }
}

void record_in(const char* list, const Json& item) { record({{list, Json::array({item})}}); }

void publish(const Json& report, void (*print)(const Json&)) { document ? record(report) : print(report); }

void withhold_document() {
  if (document) document->is_withheld = true;
}

void print_document(std::string_view error) {
  if (!document || document->is_withheld) return;
  if (!error.empty()) document->facts["error"] = error;
  const std::string text = document->facts.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
  if (std::fputs(text.c_str(), document->stream) < 0 || std::fflush(document->stream) != 0)
    core::fail_system("write to standard output");
}

}  // namespace tutti::cli
