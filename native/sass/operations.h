#pragma once

#include <initializer_list>

#include "sass/instruction.h"

// The opcodes that several files name.

namespace cudaext::sass {

enum Operation : u16 {
  kMov = 0x002,
  kR2p = 0x004,
  kSel = 0x007,
  kIsetp = 0x00c,
  kIadd3 = 0x010,
  kLea = 0x011,
  kLop3 = 0x012,
  kShf = 0x019,
  kPlop3 = 0x01c,
  kImad = 0x024,
  kImadWide = 0x025,
  kImadHigh = 0x027,
  kIadd = 0x035,  ///< HFMA2.MMA, where there are no wide integers.
  kViadd = 0x036,
  kUldc = 0x0b9,
  kR2ur = 0x0ca,
  kS2r = 0x119,
  kBar = 0x11d,
  kCallRelative = 0x144,
  kWarpSync = 0x148,
  kNanosleep = 0x15d,
  kLdc = 0x182,
  kSyncs = 0x1a7,
  kLdcu = 0x1ac,
  kOldR2ur = 0x1c2,
  kS2ur = 0x1c3,
  kClusterBarrier = 0x1c7,
};

inline bool among(u32 operation, std::initializer_list<u32> list) {
  return std::ranges::count(list, operation) != 0;
}

/// An operation of the uniform datapath is its twin's plus this, and has the same fields.
constexpr u32 kUniformTwin = 0x080;
inline bool is_uniform_twin(u32 operation) { return operation >= 0x080 && operation < 0x0b0; }

/// Whether a MOV, SEL or IADD works on register pairs.
inline bool is_wide(const Instruction& in, u32 operation) {
  if (!in.encoding()->wide_integers) return false;
  if (operation == kIadd) return in.bit(73);
  if (operation == kMov) return in.form() == 2 || in.bit(80);
  return operation == kSel && among(in.form(), {2, 3, 7});
}

}  // namespace cudaext::sass
