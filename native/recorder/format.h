#pragma once

// The files in the folder that CUDAEXT_RECORD names: `settings`, and a `PID.ring` for each process
// that has used the GPU. python/cudaext/launches/ has the other half. Both halves are built
// together, so there are no versions.

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace cudaext::recorder {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;

constexpr u32 kMagic = 0x31525843;

/// cudaext.cpython.Layout.
struct PythonLayout {
  u32 minor, cframe, frame, previous, code, instruction, owner, bytecode;
  u32 file, name, first_line, lines, ascii, wide, thread_id;
};

struct Settings {
  u32 magic;
  u32 tracer;   ///< The process whose descendants may attach, or 0.
  u32 hold_ms;  ///< How long after its last call a process waits for a late fault's dump.
  /// Launches from this line are announced to gdb.
  std::atomic<u32> stop_line;
  u32 stop_length;
  std::array<u32, 255> stop_file;      ///< The code points that its file's path ends in.
  std::array<char, 1024> dump_prefix;  ///< A pid completes it.
  std::array<std::array<char, 32>, 4> rank_variables;
  std::array<PythonLayout, 8> pythons;
};

/// Where something is in Ring::heap; 0 for nothing.
using Offset = u32;

/// Followed by its characters.
struct Text {
  u32 size, width;
};

/// A Python frame, or with no line a return address in the file that `file` names.
struct Site {
  u64 address, address_in_file;
  Offset file, function;
  u32 line, unused;
};

struct Entry {
  enum Kind : u16 { kRefused, kLaunch, kReplay, kWaitForStream, kWaitForContext };
  enum Flags : u8 { kBorrowedStack = 1, kKnowsParameters = 2 };
  static constexpr u32 kFrames = 48;

  std::atomic<u64> serial;  ///< From 1; 0 while it is being written.
  Kind kind;
  u8 flags, depth;
  u32 thread;
  u64 context, stream;
  /// Of a launch, its parameters' hash. Of a wait, the last serial from before it began.
  u64 digest;
  Offset kernel;
  std::array<u32, 3> grid, block;
  u32 shared, parameters_size, unused;
  std::array<Offset, kFrames> stack;
  std::array<u8, 112> parameters;  ///< The first of them, each padded to 8 bytes.
};
static_assert(sizeof(Entry) == 384);

struct Ring {
  static constexpr u32 kEntries = 4096;

  std::atomic<u32> magic;
  u32 pid;
  std::int32_t rank;  ///< Or -1.
  Offset program;
  Offset unknown_python;   ///< The version of a Python whose frames cannot be read.
  Offset rival;            ///< The variable that shows another of NVIDIA's tools to be at work.
  std::atomic<u32> error;  ///< The first CUresult that has told the program of a fault.
  std::atomic<u32> heap_used;
  std::atomic<u64> recorded, captured;
  /// Calls that have ended well, those in progress, and queries that have found work unfinished.
  std::atomic<u64> progress, inside, not_ready;
  std::atomic<u64> callbacks;  ///< Nonzero once the program has given the driver a function to run.
  std::atomic<u64> unsettled;  ///< Nonzero if a hold has run out while the driver was still busy.
  std::array<u64, 5> unused;
  /// Launches that go into a graph are kept apart, since they run long afterwards.
  std::array<Entry, kEntries> recent, in_graphs;
  std::array<u8, 2 << 20> heap;
};
static_assert(offsetof(Ring, recent) == 128);

}  // namespace cudaext::recorder
