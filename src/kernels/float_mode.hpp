#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace tutti::core {

// Pins round-to-nearest, gradual underflow and masked traps while it lives. Frameworks often switch a
// thread to flush-to-zero, and a sum must not depend on which rank's thread computed it.
class StandardFloatMode {
 public:
  StandardFloatMode() : saved_(read()) {
    if (differs()) write(kStandard);
  }
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;
  ~StandardFloatMode() {
    if (differs()) write(saved_);
  }

 private:
#if defined(__x86_64__)
  using Register = unsigned;
  // MXCSR: the low six bits are sticky flags, the rest is control.
  static constexpr Register kControlBits = 0xffc0;
  static constexpr Register kStandard = 0x1f80;
  static Register read() { return _mm_getcsr(); }
  static void write(Register value) { _mm_setcsr(value); }
#elif defined(__aarch64__)
  using Register = std::uint64_t;
  // FPCR holds only control bits, all clear by default.
  static constexpr Register kControlBits = ~Register{0};
  static constexpr Register kStandard = 0;
  static Register read() {
    Register value = 0;
    __asm__ __volatile__("mrs %0, fpcr" : "=r"(value));
    return value;
  }
  static void write(Register value) { __asm__ __volatile__("msr fpcr, %0" : : "r"(value) : "memory"); }
#else
#error "Tutti supports x86-64 and AArch64"
#endif

  bool differs() const { return (saved_ & kControlBits) != kStandard; }

  Register saved_;
};

}  // namespace tutti::core
