#include "net/ofi/library.hpp"

#include <dlfcn.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <mutex>

#include "base/error.hpp"
#include "base/settings.hpp"

namespace tutti::core::ofi {
namespace {

constexpr const char* kFileName = "libfabric.so.1";

// Some of the libraries that libfabric links take over SIGINT, SIGTERM and the faults as they load.
class SignalHandlerGuard {
 public:
  SignalHandlerGuard() {
    for (int number = 1; number < NSIG; ++number) sigaction(number, nullptr, &saved_[number]);
  }
  SignalHandlerGuard(const SignalHandlerGuard&) = delete;
  SignalHandlerGuard& operator=(const SignalHandlerGuard&) = delete;
  ~SignalHandlerGuard() {
    for (int number = 1; number < NSIG; ++number) {
      struct sigaction found {};
      if (sigaction(number, nullptr, &found) == 0 && found.sa_handler != saved_[number].sa_handler)
        sigaction(number, &saved_[number], nullptr);
    }
  }

 private:
  std::array<struct sigaction, NSIG> saved_{};
};

struct Loaded {
  Library functions{};
  std::string failure;
};

Loaded load() {
  const SignalHandlerGuard guard;
  // Without this EFA may abort at a fork, as of a data loader. With it, EFA refuses huge pages.
  if (const std::string_view huge = environment("FI_EFA_USE_HUGE_PAGE"); huge.empty() || huge == "0")
    setenv("FI_EFA_FORK_SAFE", "1", 0);
  Loaded loaded;
  void* const handle = dlopen(kFileName, RTLD_NOW | RTLD_LOCAL);
  const auto find = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(handle, name));
    return function != nullptr;
  };
  Library& api = loaded.functions;
  if (handle != nullptr && find(api.getinfo, "fi_getinfo") && find(api.dupinfo, "fi_dupinfo") &&
      find(api.freeinfo, "fi_freeinfo") && find(api.fabric, "fi_fabric") &&
      find(api.strerror, "fi_strerror") && find(api.version, "fi_version")) {
    // The first query loads the providers that are plug-ins, and the libraries that they link.
    fi_info* providers = nullptr;
    if (api.getinfo(api.interface_version(), nullptr, nullptr, FI_PROV_ATTR_ONLY, nullptr, &providers) == 0)
      api.freeinfo(providers);
  } else {
    const char* const reason = dlerror();
    loaded.failure = reason != nullptr ? reason : kFileName;
  }
  return loaded;
}

}  // namespace

const Library& library() {
  // Unlike the guard of a static, a once_flag is not left locked in a child that is forked meanwhile.
  static std::once_flag once;
  // Never destroyed: threads may still use it while the process exits.
  static const Loaded* loaded = nullptr;
  std::call_once(once, [] { loaded = new Loaded(load()); });
  if (!loaded->failure.empty())
    fail(TUTTI_UNSUPPORTED, "cannot load libfabric ({}); install it (libfabric1 on Debian)", loaded->failure);
  return loaded->functions;
}

std::string describe(long code) { return library().strerror(static_cast<int>(std::labs(code))); }

void require(long result, const char* action) {
  if (result < 0) fail(TUTTI_SYSTEM_ERROR, "libfabric cannot {}: {}", action, describe(result));
}

}  // namespace tutti::core::ofi
