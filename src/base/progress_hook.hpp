// Lets another library advance its own messages while a thread waits in this one.
#pragma once

namespace tutti::core {

struct ProgressHook {
  explicit operator bool() const { return function != nullptr; }
  void run() const {
    if (function != nullptr) function(argument);
  }

  void (*function)(void*) = nullptr;
  void* argument = nullptr;
};

inline constinit thread_local ProgressHook progress_hook;

}  // namespace tutti::core
