#pragma once

#include "util/bytes.h"
#include "util/thread.h"

namespace cudaext {

/// Whether the process has been sent Ctrl-C, and its debugger has yet to notice.
bool has_unseen_interrupt(u32 pid);

/// Whether all its threads have ended, although they may be yet to be collected.
bool has_ended(u32 pid);

bool is_traced(int pid);

/// The whole floating-point state of a stopped thread that the calling thread traces.
Bytes read_vector_registers(int thread);
void write_vector_registers(int thread, Bytes contents);

/// Calls `void function()` in a running process that no debugger traces, on its main thread, and
/// leaves that thread as it was. Throws Error, also if it does not return within `timeout`.
void call_in_process(int pid, u64 function, Seconds timeout);

}  // namespace cudaext
