#pragma once

#include "sass/instruction.h"

// What one instruction does to registers.

namespace cudaext::sass {

using File = arch::RegisterFile;

/// Thrown where a value cannot be established.
struct Lost {};

/// What an instruction reads. Each may throw Lost.
class Inputs {
 public:
  virtual ~Inputs() = default;
  /// Never asked for a register that is constant, such as RZ or PT.
  virtual u32 read(File file, u32 number) = 0;
  virtual u32 constant(u32 bank, u32 offset) = 0;
  /// By the number that S2R gives it.
  virtual u32 special(u32 number) = 0;
};

/// Errs towards yes: an instruction that is not known may write anything.
bool may_write(const Instruction& in, File file, u32 number);
/// Whether its guard lets it run.
bool is_enabled(const Instruction& in, Inputs& inputs);
/// What it leaves in a register that it may write. Throws Lost if that is not sure.
u32 result(const Instruction& in, File file, u32 number, Inputs& inputs);

}  // namespace cudaext::sass
