#include "sass/effects.h"
#include "sass/operations.h"
#include "sass/sync.h"

namespace cudaext::sass {
namespace {

struct Writes {
  bool uniform = false;  ///< Which kind of registers and predicates.
  u32 registers = 0;     ///< From the destination on.
  u32 predicates = 0;    ///< How many of the fields at bits 81 and 84 it uses.
};

u32 words_of_constant(const Instruction& in) {
  return in.bits(73, 3) < 5 ? 1 : 2U << (in.bits(73, 3) - 5);
}

std::optional<Writes> arithmetic(const Instruction& in, u32 op) {
  const u32 width = is_wide(in, op) ? 2 : 1;
  // With these two, FSEL, FMNMX, IABS, PRMT, SGXT, BMSK, P2R, FSET, IDP, and arithmetic on floats
  // and halves.
  if (among(op, {kMov, kSel,   0x008, 0x009, 0x013, 0x016, 0x01a, 0x01b, 0x003, 0x00a, 0x026,
                 kShf, kViadd, 0x020, 0x021, 0x023, 0x030, 0x031, 0x032, 0x03e, 0x045})) {
    return Writes{false, width, 0};
  }
  if (among(op, {kLea, kLop3, kImad, kImadHigh, 0x006})) return Writes{false, 1, 1};  // And VOTE.
  if (among(op, {kIadd3, kIadd})) return Writes{false, width, 2};
  // IMNMX and its kin.
  if (among(op, {0x017, 0x046, 0x048})) return Writes{false, 1U + in.encoding()->wide_integers, 2};
  // CS2R, and arithmetic on doubles.
  if (among(op, {0x005, 0x028, 0x029, 0x02b})) return Writes{false, 2, 0};
  if (op == kImadWide) return Writes{false, 2, 1};
  // The comparisons.
  if (among(op, {0x00b, kIsetp, kPlop3, 0x02a, 0x034})) return Writes{false, 0, 2};
  return {};
}

std::optional<Writes> writes_of(const Instruction& in) {
  const u32 op = in.operation();
  if (const std::optional<Access> access = in.memory_access()) {
    if (access->size > 16 && access->kind == Access::kLoad) return {};  // It has two destinations.
    return Writes{false, access->destination == kZeroRegister ? 0 : (access->size + 3) / 4,
                  access->kind == Access::kAtomic ? 1U : 0U};
  }
  if (mbarrier_poll(in)) return Writes{false, 0, 1};
  if (op == 0x097) return Writes{true, 2, 2};  // UIADD3.64, which is no twin of IMNMX.
  if (is_uniform_twin(op)) {
    std::optional<Writes> twin = arithmetic(in, op - kUniformTwin);
    if (twin) twin->uniform = true;
    return twin;
  }
  if (op == kUldc || op == kLdcu) return Writes{true, words_of_constant(in), 0};
  if (op == kLdc) return Writes{false, words_of_constant(in), 0};
  if (among(op, {kS2ur, 0x0bf, 0x1c4})) return Writes{true, 1, 0};  // And UPOPC and REDUX.
  // With S2R: BREV, MUFU, POPC, BMOV, and conversions of 32 bits.
  if (among(op, {kS2r, 0x101, 0x108, 0x109, 0x155, 0x104, 0x105, 0x106, 0x107}))
    return Writes{false, 1, 0};
  // FLO, B2R, SHFL, MATCH and QSPC.
  if (among(op, {0x100, 0x11c, 0x189, 0x1a1, 0x1aa})) return Writes{false, 1, 1};
  if (op == 0x102) return Writes{false, 0, 1};  // FCHK.
  // LEPC, and conversions of 64 bits.
  if (among(op, {0x14e, 0x110, 0x111, 0x112, 0x113})) return Writes{false, 2, 0};
  // Control; NOP, DEPBAR, ENDCOLLECTIVE, BAR, CCTL, MEMBAR, ERRBAR, LDGSTS and LDGDEPBAR. A store's
  // fault often arrives in these.
  if ((op >= 0x140 && op < 0x160) ||
      among(op, {0x118, 0x11a, 0x11b, 0x11d, 0x18f, 0x192, 0x1ab, 0x1ae, 0x1af})) {
    return Writes{};
  }
  return arithmetic(in, op);
}

}  // namespace

bool may_write(const Instruction& in, File file, u32 number) {
  if (in.encoding() == nullptr) return true;
  if (among(in.operation(), {kR2ur, kOldR2ur})) {
    return file == File::kUniform ? number == in.destination()
                                  : file == File::kPredicate && in.bits(81, 3) == number;
  }
  if (in.operation() == kR2p) return file == File::kPredicate;
  const std::optional<Writes> writes = writes_of(in);
  if (!writes) return true;
  if (writes->uniform != (file == File::kUniform || file == File::kUniformPredicate)) return false;
  if (file == File::kGeneral || file == File::kUniform) {
    const u32 zero = writes->uniform ? in.encoding()->zero_uniform() : kZeroRegister;
    return in.destination() != zero && number - in.destination() < writes->registers;
  }
  return (writes->predicates > 0 && in.bits(81, 3) == number) ||
         (writes->predicates > 1 && in.bits(84, 3) == number);
}

}  // namespace cudaext::sass
