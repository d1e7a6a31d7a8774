#include "cuda/driver.hpp"

#include <dlfcn.h>

#include "base/error.hpp"

namespace tutti::core::cuda {
namespace {

template <class Pointer>
void look_up(Pointer& function, void* library, const char* symbol) {
  function = reinterpret_cast<Pointer>(dlsym(library, symbol));
  if (function == nullptr)
    fail(TUTTI_UNSUPPORTED, "NVIDIA's driver lacks {}; install one for CUDA 12 or later", symbol);
}

Driver load_driver() {
  void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr)
    fail(TUTTI_UNSUPPORTED, "there is no GPU, since NVIDIA's driver cannot be loaded ({}); install it",
         std::string(dlerror()));
  Driver table{};
#define TUTTI_LOOK_UP(member, symbol, ...) look_up(table.member, library, #symbol);
  TUTTI_FOR_EACH_DRIVER_FUNCTION(TUTTI_LOOK_UP)
#undef TUTTI_LOOK_UP
  return table;
}

std::string describe(Result result) {
  const char* text = nullptr;
  driver().error_text(result, &text);
  return fmt::format("{} (CUDA error {})", text != nullptr ? text : "unknown", static_cast<int>(result));
}

}  // namespace

const Driver& driver() {
  static const Driver table = load_driver();
  return table;
}

int device_count() {
  if (const Result result = driver().init(0); result != Result::success)
    fail(TUTTI_UNSUPPORTED,
         "there is no GPU that this process can use: {}; see to CUDA_VISIBLE_DEVICES, and do not fork once "
         "CUDA is in use",
         describe(result));
  int count = 0;
  check(driver().device_count(&count), "count the GPUs");
  return count;
}

void check(Result result, const char* action) {
  if (result != Result::success) fail(TUTTI_SYSTEM_ERROR, "cannot {}: {}", action, describe(result));
}

}  // namespace tutti::core::cuda
