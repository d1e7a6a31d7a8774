#include "watchdog/trace.hpp"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "base/text.hpp"
#include "base/trace_format.hpp"

namespace tutti::core {
namespace {

std::int64_t nanoseconds_in(auto duration) { return std::chrono::nanoseconds(duration).count(); }

std::string plain_host_name(const PeerInfo& peer_info) {
  std::string name = printable(std::string(text_in(peer_info.host_name)));
  std::ranges::replace_if(
      name,
      [](unsigned char header) {
        return header < 0x80 && std::isalnum(header) == 0 && header != '-' && header != '.';
      },
      '_');
  return name;
}

// On the calendar. It is never early, so that a process does not seem to overlap the one before it.
std::int64_t start_of_process(const PeerInfo& peer_info) {
  constexpr std::int64_t kSecond = 1'000'000'000;
  timespec uptime{};
  clock_gettime(CLOCK_BOOTTIME, &uptime);
  const std::int64_t age = uptime.tv_sec * kSecond + uptime.tv_nsec -
                           (peer_info.start_time + 1) * (kSecond / sysconf(_SC_CLK_TCK));
  return nanoseconds_in(std::chrono::system_clock::now().time_since_epoch()) -
         (peer_info.start_time < 0 ? 0 : std::max<std::int64_t>(age, 0));
}

// Past this limit the kernel would answer with a fatal signal.
bool has_room(int file, std::size_t bytes) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY ||
         lseek(file, 0, SEEK_END) + bytes + kPage < limit.rlim_cur;
}

}  // namespace

class Trace::Timed final : public Operation {
 public:
  Timed(Trace& trace, Operation& call, std::unique_ptr<Operation> owner = nullptr)
      : trace_(trace), call_(call), owner_(std::move(owner)) {}
  ~Timed() override {
    try {
      if (began_ != Clock::time_point() && !is_done_) record();
    } catch (...) {
      // Memory has run out, and the call has failed already.
    }
  }

  Progress progress() override {
    note_wait();
    if (began_ == Clock::time_point()) {
      began_ = looked_;
      on_calendar_ = std::chrono::system_clock::now();
    }
    const Progress progress = call_.progress();
    looked_ = Clock::now();
    blocker_ = progress == Progress::blocked ? call_.blocker() : TUTTI_NO_RANK;
    is_done_ = progress == Progress::done;
    if (is_done_) record();
    return progress;
  }

  void enlist() noexcept override { call_.enlist(); }
  bool is_short() const override { return call_.is_short(); }
  Futex* futex() override { return call_.futex(); }
  void watch(std::vector<pollfd>& watched) override { call_.watch(watched); }
  WaitPolicy policy() const override { return call_.policy(); }
  bool crowded() const override { return call_.crowded(); }
  bool holds_up_others() override { return call_.holds_up_others(); }
  void inspect(Seconds stalled) override { call_.inspect(stalled); }
  void abandon() override { call_.abandon(); }

 private:
  void note_wait() {
    const Clock::time_point before = std::exchange(looked_, Clock::now());
    if (blocker_ >= 0) waits_[trace_.membership_.world_rank(blocker_)] += looked_ - before;
  }

  void record() {
    note_wait();
    std::vector<std::string> waits;
    waits.reserve(waits_.size());
    for (const auto& [peer, time] : waits_)
      waits.push_back(fmt::format(R"({{"peer":{},"time":{}}})", peer, nanoseconds_in(time)));
    trace_.write(fmt::format(R"({{"call":"{}","start":{},"length":{},"waits":[{}],"failed":{}}})",
                             call_.describe(), nanoseconds_in(on_calendar_.time_since_epoch()),
                             nanoseconds_in(looked_ - began_), fmt::join(waits, ","), is_done_ ? 0 : 1));
  }

  Trace& trace_;
  Operation& call_;
  std::unique_ptr<Operation> owner_;
  // Only the calendar's clock is shared by hosts.
  std::chrono::system_clock::time_point on_calendar_;
  Clock::time_point began_;
  Clock::time_point looked_;
  int blocker_ = TUTTI_NO_RANK;
  std::map<int, Clock::duration> waits_;
  bool is_done_ = false;
};

std::unique_ptr<Trace> Trace::open(const std::string& folder, const Membership& membership,
                                   std::uint64_t world, Log log) {
  if (folder.empty()) return nullptr;
  const int rank = membership.rank();
  const std::string path = fmt::format("{}/{:016x}-{}{}", folder, membership.identity(), rank, kTraceSuffix);
  auto trace = std::make_unique<Trace>(
      Descriptor::open(
          "create " + path,
          [&] { return ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666); }),
      membership, log);
  const PeerInfo& peer_info = membership.peer_info(rank);
  trace->write(fmt::format(
      R"({{"format":"{}","version":{},"world":"{}","communicator":"{}","ranks":{},"world_rank":{},"host":"{}",)"
      R"("pid":{},"process":"{:016x}","parent":"{:016x}","began":{}}})",
      kTraceFormat, kTraceVersion, short_identity(world), short_identity(membership.identity()),
      membership.ranks(), membership.world_rank(rank), plain_host_name(peer_info), peer_info.pid,
      peer_info.process, mix(peer_info.machine, getppid()), start_of_process(peer_info)));
  return trace;
}

void Trace::write(const std::string& line) {
  const int file = file_.get();
  if (file < 0 || is_broken_.load(std::memory_order_relaxed)) return;
  const std::string whole = line + '\n';
  if (has_room(file, whole.size()) && ::write(file, whole.data(), whole.size()) == std::ssize(whole)) return;
  if (!is_broken_.exchange(true, std::memory_order_relaxed))
    log_.write(LogLevel::warn, "the trace ends here, since its file can grow no further");
}

void Trace::run(Operation& call) {
  Timed timed(*this, call);
  drive(timed);
}

std::unique_ptr<Operation> Trace::wrap(std::unique_ptr<Operation> call) {
  Operation& inner = *call;
  return std::make_unique<Timed>(*this, inner, std::move(call));
}

}  // namespace tutti::core
