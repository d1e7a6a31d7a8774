// The status of a process with a failure that there is no caller left to raise to.
#pragma once

namespace tutti::python {

// Makes this process, though not its forked children, exit with 1 where it would with 0.
void fail_at_exit();
bool has_failed_process();

}  // namespace tutti::python
