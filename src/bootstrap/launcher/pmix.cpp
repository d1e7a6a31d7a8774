// A client of PMIx. The library is loaded only when it is needed, and the build uses none of its headers, so
// the few types and constants below restate the PMIx standard's binary interface.
#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdlib>

#include "base/text.hpp"
#include "bootstrap/launcher/channel.hpp"
#include "bootstrap/launcher/connection.hpp"

namespace tutti::core {
namespace {

struct PmixProcess {
  std::array<char, 256> job;
  std::uint32_t rank;
};

// NOLINTNEXTLINE(bugprone-tagged-union-member-count): `largest` only gives the union its size.
struct PmixValue {
  enum class Type : std::uint16_t { flag = 1, text = 3, number = 14 };

  Type type;
  union {
    bool flag;
    char* text;
    std::uint32_t number;
    std::array<void*, 3> largest;
  };
};

struct PmixInfo {
  std::array<char, 512> key;
  std::uint32_t directives;
  PmixValue value;
};

constexpr std::uint32_t kPmixWholeJob = UINT32_MAX - 1;
constexpr std::uint8_t kPmixGlobalScope = 3;
constexpr int kPmixDoneAtOnce = -157;
// No status is above 0.
constexpr int kFencePending = 1;

struct PmixLibrary {
  static PmixLibrary load() {
    // It is never unloaded, since its threads and an MPI library may go on using it.
    void* const handle = dlopen("libpmix.so.2", RTLD_NOW | RTLD_LOCAL);
    PmixLibrary library{};
    const auto bind = [&]<class Function>(Function*& function, const char* name) {
      function = handle == nullptr ? nullptr : reinterpret_cast<Function*>(dlsym(handle, name));
      if (function == nullptr) throw ChannelUnavailable(fmt::format("cannot load PMIx: {}", dlerror()));
    };
    bind(library.init, "PMIx_Init");
    bind(library.finalize, "PMIx_Finalize");
    bind(library.put, "PMIx_Put");
    bind(library.commit, "PMIx_Commit");
    bind(library.start_fence, "PMIx_Fence_nb");
    bind(library.get, "PMIx_Get");
    bind(library.describe, "PMIx_Error_string");
    return library;
  }

  int (*init)(PmixProcess*, PmixInfo*, std::size_t);
  int (*finalize)(const PmixInfo*, std::size_t);
  int (*put)(std::uint8_t, const char*, PmixValue*);
  int (*commit)();
  int (*start_fence)(const PmixProcess*, std::size_t, const PmixInfo*, std::size_t, void (*)(int, void*),
                     void*);
  int (*get)(const PmixProcess*, const char*, const PmixInfo*, std::size_t, PmixValue**);
  const char* (*describe)(int);
};

bool names_pmix_server() {
  for (char** entry = environ; *entry != nullptr; ++entry)
    if (std::string_view(*entry).starts_with("PMIX_SERVER_URI")) return true;
  return false;
}

// PMIx counts its users, so this one's `init` and `finalize` leave those of an MPI library alone.
class PmixChannel final : public LauncherChannel {
 public:
  JobSize job_size(Seconds /*timeout*/) override {
    open();
    const auto number = [&](const char* key) {
      return static_cast<int>(
          std::min<std::uint32_t>(get(kPmixWholeJob, key, PmixValue::Type::number)->number, INT_MAX));
    };
    return {number("pmix.job.size"), number("pmix.local.size")};
  }

  std::string broadcast(const Broadcast& request) override {
    open();
    const std::string key = fmt::format("tutti-{}", broadcasts_);
    if (!in_fence_) {
      if (request.rank == 0) put(key, request.make_text({}));
      start_fence();
    }
    if (!ask_until([&] { return fence_status_.load(std::memory_order_acquire) != kFencePending; },
                   request.timeout))
      fail(TUTTI_TIMEOUT,
           "not all of the {} ranks joined within {} s; the launcher's barrier does not say which",
           request.ranks, request.timeout.count());
    in_fence_ = false;
    require(fence_status_.load(std::memory_order_acquire), "wait for the other ranks");
    std::string text = get(0, key.c_str(), PmixValue::Type::text)->text;
    ++broadcasts_;
    return text;
  }

 private:
  using Value = std::unique_ptr<PmixValue, void (*)(PmixValue*)>;

  void open() {
    if (is_open_) return;
    if (!names_pmix_server()) throw ChannelUnavailable("no PMIX_SERVER_URI variable is set");
    library_ = PmixLibrary::load();
    const SignalShield shield;
    if (const int status = library_.init(&self_, nullptr, 0); status != 0)
      throw ChannelUnavailable(fmt::format("cannot reach the PMIx server: {}", library_.describe(status)));
    is_open_ = true;
    // No sooner, since a server drops the job's data when a client leaves, and a later MPI_Init would fail.
    // Channels live until the process ends.
    on_exit([](int /*status*/, void* self) { static_cast<const PmixChannel*>(self)->close(); }, this);
  }

  void close() const {
    if (!in_fence_.load(std::memory_order_acquire) && !mark_.inherited()) library_.finalize(nullptr, 0);
  }

  void require(int status, std::string_view action) const {
    if (status != 0)
      fail(TUTTI_SYSTEM_ERROR, "cannot {} through PMIx: {}; set TUTTI_MEETING to start without it", action,
           library_.describe(status));
  }

  void put(const std::string& key, std::string text) const {
    PmixValue value{.type = PmixValue::Type::text, .text = text.data()};
    require(library_.put(kPmixGlobalScope, key.c_str(), &value), "publish the meeting");
    require(library_.commit(), "publish the meeting");
  }

  void start_fence() {
    static constexpr PmixInfo kCollect{{"pmix.collect"}, 0, {.type = PmixValue::Type::flag, .flag = true}};
    const auto on_end = [](int status, void* result) {
      static_cast<std::atomic<int>*>(result)->store(status, std::memory_order_release);
    };
    fence_status_.store(kFencePending, std::memory_order_release);
    const int status = library_.start_fence(nullptr, 0, &kCollect, 1, on_end, &fence_status_);
    if (status != 0) on_end(status == kPmixDoneAtOnce ? 0 : status, &fence_status_);
    in_fence_ = true;
  }

  Value get(std::uint32_t rank, const char* key, PmixValue::Type type) const {
    const PmixProcess owner{self_.job, rank};
    PmixValue* found = nullptr;
    require(library_.get(&owner, key, nullptr, 0, &found), fmt::format("read {}", key));
    Value value(found, [](PmixValue* old) {
      if (old->type == PmixValue::Type::text) std::free(old->text);
      std::free(old);
    });
    if (!value || value->type != type) fail(TUTTI_SYSTEM_ERROR, "PMIx gave {} a value of another type", key);
    return value;
  }

  const ProcessMark mark_;
  PmixLibrary library_{};
  PmixProcess self_{};
  bool is_open_ = false;
  std::atomic<bool> in_fence_{false};
  std::atomic<int> fence_status_{0};
  int broadcasts_ = 0;
};

}  // namespace

std::unique_ptr<LauncherChannel> make_pmix_channel() { return std::make_unique<PmixChannel>(); }

}  // namespace tutti::core
