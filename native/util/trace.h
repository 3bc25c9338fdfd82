#pragma once

#include <string>

// The file of `set debug cuda`. gdb and its engines append to it, one whole line at a time.

namespace cudaext {

/// An empty path ends the trace. Throws Error.
void trace_to(const std::string& path);
bool tracing();
/// Writes the time, this process's id, `kind` and the start of `text`.
void trace(std::string_view kind, std::string_view text);

}  // namespace cudaext
