#pragma once

// What the parts of libcuda share in the application's process.

#include <functional>

#include "driver/client.h"

namespace fake {

Answer ask(std::string_view name, const Arguments& arguments, std::string_view data = {});
u64 current_context();
bool is_initialized();
/// The thread that cuInit leaves. From 13.1 it attaches a debugger that writes to its pipe.
void start_driver_thread();
/// Waits for the current context's grids: those of `stream`, or all if it is 0.
u32 synchronize(u64 stream = 0);
/// Runs `work` now, or at every replay if `stream` is being captured.
u32 submit(u64 stream, const std::function<u32()>& work);
/// Returns `result`, having told any debugger if it is a failure of `function`.
u32 report(u32 result, const char* function);

}  // namespace fake
