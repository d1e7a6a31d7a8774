// A rank's side of the ledger, as witness.py is in Python. It knows nothing of Tutti.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <stdexcept>
#include <string>

namespace tutti::test {

// One short write, so that the lines of several processes do not mix.
inline void write_to_ledger(const std::string& folder, int rank, const std::string& event,
                            const std::string& text = "") {
  std::string line = (std::to_string(rank) + ' ' + event + ' ' + text).substr(0, 4000);
  std::replace(line.begin(), line.end(), '\n', ' ');
  line += '\n';
  const int ledger = open((folder + "/ledger").c_str(), O_WRONLY | O_CLOEXEC);
  if (ledger < 0 || write(ledger, line.data(), line.size()) < 0) throw std::runtime_error("no ledger");
  close(ledger);
}

class Witness {
 public:
  Witness() { report("started", std::to_string(getpid())); }

  void report(const std::string& event, const std::string& text = "") const {
    write_to_ledger(folder, rank, event, text);
  }
  void check(bool is_right, const std::string& what) {
    ++checked_;
    if (!is_right) report("wrong", what);
  }
  void report_end_of_work() const { report("checked", std::to_string(checked_)); }

  void stay_away_if_told() const {
    if (rank != victim || !is_raised("away")) return;
    report("away");
    while (is_raised("away")) usleep(20'000);
  }
  bool is_over() const { return is_raised("over"); }
  // A survivor that left at once would take the job with it, before the others could name anyone.
  void wait_until_over() const {
    while (!is_over()) usleep(20'000);
  }

  const std::string folder = variable("SOAK_FOLDER");
  const int rank = std::stoi(variable("SOAK_RANK"));
  const int ranks = std::stoi(variable("SOAK_RANKS"));
  const int victim = std::stoi(variable("SOAK_VICTIM"));
  const std::uint64_t seed = std::stoull(variable("SOAK_SEED"));

 private:
  static std::string variable(const char* name) {
    if (const char* value = std::getenv(name)) return value;
    throw std::runtime_error("only `soak` can start this program");
  }
  bool is_raised(const std::string& flag) const { return access((folder + '/' + flag).c_str(), F_OK) == 0; }

  int checked_ = 0;
};

}  // namespace tutti::test
