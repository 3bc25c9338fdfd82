#pragma once

#include <cudadebugger.h>
#include <elf.h>

#include <set>

#include "gpu/memory.h"
#include "gpu/sass.h"

namespace fake {

/// The driver's device functions, by their distance in instructions from Memory::system_code().
enum class SystemCall : u8 { kUnknown, kAssertFail, kPrintf };

struct Bank {
  u64 address = 0, size = 0;
};

/// What driver 580 leaves free after each function.
constexpr u64 kCodeGap = 2176;

/// One .text section.
struct Function {
  std::string name;
  u64 address = 0;
  std::vector<Instruction> code;
  std::set<u32> callees;  ///< Section indices.
  std::vector<Parameter> parameters;
  u32 registers = 0, shared = 0;
  bool loaded = false;
  /// The driver's own copy, and what the GPU last saw. Both include the gap after the function.
  std::vector<Instruction> original;
  std::string original_bytes, fetched;

  /// Puts back the instruction at `pc`, as setting or removing a breakpoint does. At an exit, that
  /// puts back the whole function.
  void restore(const Memory& memory, u64 pc);
  /// Takes in what has been stored to its code.
  void refetch(const Memory& memory);
  bool in_gap(u64 pc) const { return pc - address >= original_bytes.size() - kCodeGap; }

  bool contains(u64 pc) const { return pc - address < code.size() * kInstructionSize; }
};

/// A cubin, placed in device memory and relocated.
class Module {
 public:
  /// Throws if the cubin is malformed or cannot be disassembled.
  Module(const std::string& cubin, Memory& memory, u64 handle, u64 context, bool eager);

  /// Marks the function in `section` and all it can call as loaded.
  void load(u32 section);
  /// The most registers that the function or a callee needs.
  u32 registers(u32 section) const;

  u64 handle, context;
  std::string image;  ///< What the debugger is given.
  std::map<u32, Function> functions;
  std::vector<CUDBGLoadedFunctionInfo> lazily_loaded;
  std::map<std::string, Bank> variables;
  std::map<u32, Bank> banks;

 private:
  std::string_view content(u32 section) const;
  std::string string_at(u32 table, u32 offset) const;
  std::set<u32> reachable(u32 section) const;
  void place_sections(Memory& memory);
  void place_symbols(Memory& memory, bool eager);
  std::map<u64, u64> relocate(Memory& memory, u32 section);
  void read_attributes(u32 section);

  std::vector<Elf64_Shdr> sections_;
  std::vector<std::string> names_;
  std::vector<u64> addresses_;      ///< Of sections; 0 for those that are not in global memory.
  std::vector<Elf64_Sym> symbols_;  ///< With final values.
  std::set<u32> indirect_callees_;
};

}  // namespace fake
