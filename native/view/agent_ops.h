#pragma once

#include <optional>

#include "util/bytes.h"

// The operations of gdb's agent bytecode, and ours for floats.

namespace cudaext::agent {

enum Op : u8 {
  kAdd = 0x02,
  kSub,
  kMul,
  kDivSigned,
  kDivUnsigned,
  kRemSigned,
  kRemUnsigned,
  kLsh,
  kRshSigned,
  kRshUnsigned,
  kLogNot = 0x0e,
  kBitAnd,
  kBitOr,
  kBitXor,
  kBitNot,
  kEqual,
  kLessSigned,
  kLessUnsigned,
  kExt,
  kRef8,
  kRef16,
  kRef32,
  kRef64,
  kIfGoto = 0x20,
  kGoto,
  kConst8,
  kConst16,
  kConst32,
  kConst64,
  kReg,
  kEnd,
  kDup,
  kPop,
  kZeroExt,
  kSwap,
  kPick = 0x32,
  kRot,
  kFromInteger = 0x80,
  kFromFloat,
  kFromHalf,
  kFromBfloat,
  kRoundToFloat,
  kIsNan,
  kIsInf,
  kTruncate,
  kFloatAdd,
  kFloatSub,
  kFloatMul,
  kFloatDiv,
  kFloatLess,
  kFloatEqual,
};

/// Throws Unavailable if there is no result, and FormatError if `op` does not take two.
u64 binary(u8 op, u64 a, u64 b);
/// Nothing if `op` does not take one.
std::optional<u64> unary(u8 op, u64 a);

}  // namespace cudaext::agent
