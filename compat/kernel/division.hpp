// A GPU divides an integer by zero without a fault, and programs count on that. x86 raises SIGFPE.
#pragma once

namespace tutti::compat::kernel {

// While one exists, such a division on this thread gives a quotient of all ones, as on NVIDIA's GPUs. Other
// threads' signals go to the handler that the program had.
class TolerantDivision {
 public:
  explicit TolerantDivision(const char* kernel);
  TolerantDivision(const TolerantDivision&) = delete;
  TolerantDivision& operator=(const TolerantDivision&) = delete;
  // Warns if there was one.
  ~TolerantDivision();

 private:
  const char* kernel_;
};

}  // namespace tutti::compat::kernel
