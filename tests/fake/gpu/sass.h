#pragma once

#include <bitset>
#include <map>
#include <stdexcept>
#include <vector>

#include "wire.h"

namespace fake {

constexpr u64 kInstructionSize = 16;
constexpr u32 kZeroRegister = 255, kZeroUniform = 63, kTruePredicate = 7;

/// Every opcode suffix that is either obeyed or harmless. Any other makes an instruction unknown.
constexpr std::string_view kModifiers =
    "32 64 128 U8 S8 U16 S16 U32 S32 U64 S64 F16 BF16 F32 F64 HI WIDE X EX SX32 L R W LT LE GT GE "
    "EQ NE LTU LEU GTU GEU EQU NEU NUM NAN AND OR XOR ADD MIN MAX EXCH CAS INC RP RM RZ RN TRUNC "
    "FLOOR CEIL RCP RSQ SQRT EX2 LG2 RCP64H ABS REL CLEAR ALL ANY IDX UP DOWN BFLY SH MOV IADD "
    "SHL LUT E STRONG GPU SYS SM CTA CONSTANT SC VC FTZ NTZ MMA NOINC NODEC SYNC DEFER_BLOCKING "
    "TRAP U PF2 IVALL LU COLLECTIVE DIV CONV ARV ARRIVE PHASECHK TRANS64 TRYWAIT A1T0 ART0 "
    "RED VIEW ASYNC S D G SYNCS EF ";
constexpr size_t kModifierCount = std::ranges::count(kModifiers, ' ');

/// Throws std::out_of_range if there is no such suffix.
constexpr size_t modifier_index(std::string_view name) {
  size_t index = 0;
  for (std::string_view rest = kModifiers; !rest.empty(); ++index) {
    if (rest.substr(0, rest.find(' ')) == name) return index;
    rest.remove_prefix(rest.find(' ') + 1);
  }
  throw std::out_of_range("suffix");
}

/// A suffix's number, found at compile time.
struct Modifier {
  consteval Modifier(const char* name) : index(modifier_index(name)) {}
  size_t index;
};

struct Predicate {
  u32 number = kTruePredicate;
  bool uniform = false, inverted = false;
};

struct Operand {
  enum class Kind : u8 { kRegister, kUniform, kImmediate, kConstant, kAddress, kName };
  Kind kind = Kind::kImmediate;
  bool negated = false, inverted = false, absolute = false;
  bool wide = false;  ///< An address's register is a pair.
  u32 reg = kZeroRegister, uniform = kZeroUniform, bank = 0;
  u64 value = 0;     ///< An integer, a label's address, an offset, or a barrier's number.
  double real = 0;   ///< An immediate, to a floating-point instruction.
  std::string name;  ///< A special register, or the choice of a register's halves.
};

class Execution;
using Handler = void (*)(Execution&);

struct Instruction {
  Handler handler = nullptr;  ///< Null if the instruction is unknown.
  Predicate guard;
  std::bitset<kModifierCount> modifiers;
  std::vector<Operand> operands;  ///< All but the predicates.
  std::vector<Predicate> predicates;
  u32 leading = 0;  ///< How many predicates precede the second operand.
  bool breakpoint = false;
  std::string text;

  bool has(Modifier modifier) const { return modifiers[modifier.index]; }
};

/// The lines of nvdisasm's listing of `cubin`, by section name. Throws if nvdisasm fails.
std::map<std::string, std::vector<std::string>> disassemble(const std::string& cubin);

/// Decodes a section loaded at `base`. `relocated` has the values of symbolic operands by offset.
std::vector<Instruction> decode(const std::vector<std::string>& lines, u64 base,
                                const std::map<u64, u64>& relocated);

/// Decodes bare instructions, which are at those addresses.
std::vector<Instruction> decode_words(const std::string& words, const std::vector<u64>& addresses);

}  // namespace fake
