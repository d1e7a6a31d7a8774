#include "kernel/division.hpp"

#include <ucontext.h>

#include <csignal>
#include <mutex>
#include <utility>

#include "host/failure.hpp"

namespace tutti::compat::kernel {
namespace {

thread_local volatile std::sig_atomic_t is_tolerant = 0;
thread_local volatile std::sig_atomic_t has_divided_by_zero = 0;

#ifdef __x86_64__
struct sigaction programs_action;

// Ends the DIV or IDIV that has faulted. The remainder is the dividend.
void finish_division(greg_t* registers) {
  const auto* code =
      reinterpret_cast<const std::uint8_t*>(registers[REG_RIP]);  // NOLINT(performance-no-int-to-ptr)
  std::uint64_t ones = 0xffffffff;
  for (; (*code & 0xfe) != 0xf6; ++code) {
    if (*code == 0x66) ones = 0xffff;
    if ((*code & 0xf8) == 0x48) ones = ~std::uint64_t{0};
  }
  const bool is_byte = *code++ == 0xf6;
  const unsigned mode = *code >> 6;
  unsigned base = *code++ & 7;
  if (mode != 3 && base == 4) base = *code++ & 7;
  code += mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0;
  registers[REG_RIP] = reinterpret_cast<greg_t>(code);
  const std::uint64_t dividend = registers[REG_RAX];
  if (!is_byte) registers[REG_RDX] = static_cast<greg_t>(dividend & ones);
  registers[REG_RAX] = static_cast<greg_t>(is_byte ? (dividend & 0xff) << 8 | 0xff : ones);
}

void on_arithmetic_fault(int signal, siginfo_t* details, void* context) {
  if (is_tolerant != 0 && details->si_code == FPE_INTDIV) {
    has_divided_by_zero = 1;
    return finish_division(static_cast<ucontext_t*>(context)->uc_mcontext.gregs);
  }
  if ((programs_action.sa_flags & SA_SIGINFO) != 0)
    return programs_action.sa_sigaction(signal, details, context);
  sigaction(SIGFPE, &programs_action, nullptr);
  // A fault comes again by itself.
  if (details->si_code <= 0) raise(signal);
}

void catch_faults() {
  static std::once_flag once;
  std::call_once(once, [] {
    struct sigaction own {};
    own.sa_sigaction = on_arithmetic_fault;
    own.sa_flags = SA_SIGINFO;
    sigaction(SIGFPE, &own, &programs_action);
  });
  // The library's threads block all signals, which would also keep a sanitizer from reporting a bad address.
  thread_local bool is_unblocked = false;
  if (std::exchange(is_unblocked, true)) return;
  sigset_t faults;
  sigemptyset(&faults);
  for (const int fault : {SIGFPE, SIGSEGV, SIGBUS}) sigaddset(&faults, fault);
  pthread_sigmask(SIG_UNBLOCK, &faults, nullptr);
}
#else
void catch_faults() {}
#endif

}  // namespace

TolerantDivision::TolerantDivision(const char* kernel) : kernel_(kernel) {
  catch_faults();
  is_tolerant = 1;
}

TolerantDivision::~TolerantDivision() {
  is_tolerant = 0;
  if (has_divided_by_zero == 0) return;
  has_divided_by_zero = 0;
  attempt(kernel_, [&] {
    warn(fmt::format("{} has divided an integer by zero; as on a GPU, the quotient has all bits set",
                     kernel_));
  });
}

}  // namespace tutti::compat::kernel
