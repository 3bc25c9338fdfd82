#include <array>

#include "sass/instruction.h"

// Loads, stores and atomic operations.

namespace cudaext::sass {
namespace {

/// Which table gives the size.
enum Width : u8 { kPlain, kAtomic, kFloatAtomic, kOctet };

struct Shape {
  u32 operation;
  Access::Kind kind;
  Access::Space space;
  Width width;
  bool has_result;
};

constexpr auto kShapes = std::to_array<Shape>({
    {0x17e, Access::kLoad, Access::kGlobal, kOctet, true},
    {0x17f, Access::kStore, Access::kGlobal, kOctet, false},
    {0x180, Access::kLoad, Access::kGeneric, kPlain, true},
    {0x181, Access::kLoad, Access::kGlobal, kPlain, true},
    {0x183, Access::kLoad, Access::kLocal, kPlain, true},
    {0x184, Access::kLoad, Access::kShared, kPlain, true},
    {0x185, Access::kStore, Access::kGeneric, kPlain, false},
    {0x186, Access::kStore, Access::kGlobal, kPlain, false},
    {0x187, Access::kStore, Access::kLocal, kPlain, false},
    {0x188, Access::kStore, Access::kShared, kPlain, false},
    {0x18a, Access::kAtomic, Access::kGeneric, kAtomic, true},
    {0x18b, Access::kAtomic, Access::kGeneric, kAtomic, true},
    {0x18c, Access::kAtomic, Access::kShared, kAtomic, true},
    {0x18d, Access::kAtomic, Access::kShared, kAtomic, true},
    {0x18e, Access::kAtomic, Access::kGlobal, kAtomic, false},
    {0x1a2, Access::kAtomic, Access::kGeneric, kFloatAtomic, true},
    {0x1a3, Access::kAtomic, Access::kGlobal, kFloatAtomic, true},
    {0x1a6, Access::kAtomic, Access::kGlobal, kFloatAtomic, false},
    {0x1a8, Access::kAtomic, Access::kGlobal, kAtomic, true},
    {0x1a9, Access::kAtomic, Access::kGlobal, kAtomic, true},
});

/// 0 for a type that is not known.
u32 size_of(const Instruction& in, Width width) {
  static constexpr std::array<u32, 8> kPlainSizes = {1, 1, 2, 2, 4, 8, 16, 16};
  // u32, s32, u64, f32, f16x2, s64, f64.
  static constexpr std::array<u32, 8> kMixedSizes = {4, 4, 8, 4, 4, 8, 8};
  // u32, s32, u64, s64, b128.
  static constexpr std::array<u32, 8> kIntegerSizes = {4, 4, 8, 8, 16};
  // f16 and bf16 by two, four and eight; f32 that flushes denormals, and f32, by one, two and
  // four; f64.
  static constexpr std::array<u32, 16> kFloatSizes = {4, 8, 16, 4,  8, 16, 0,  0,
                                                      0, 4, 8,  16, 4, 8,  16, 8};
  const bool separate = in.encoding()->float_atomic_opcodes;
  switch (width) {
    case kPlain:
      return kPlainSizes[in.bits(73, 3)];
    case kAtomic:
      return (separate ? kIntegerSizes : kMixedSizes)[in.bits(73, 3)];
    case kFloatAtomic:
      return separate ? kFloatSizes[in.bits(73, 4)] : 0;
    default:
      return in.encoding()->uniform_bits == 8 ? 32 : 0;
  }
}

/// Blackwell took the bit that marks a register pair out of these instructions' offset.
bool has_short_offset(const Instruction& in, const Shape& shape) {
  return in.encoding()->uniform_bits == 8 && shape.kind == Access::kAtomic && shape.has_result &&
         shape.space != Access::kShared && in.bit(91);
}

/// Whether the base is a register pair, in an instruction that also names a uniform register.
bool has_wide_base(const Instruction& in, const Shape& shape) {
  if (shape.width == kOctet) return in.bit(75);
  if (has_short_offset(in, shape)) return in.bit(63);
  return in.bit(shape.kind == Access::kAtomic && shape.has_result ? 70 : 90);
}

/// Whether that uniform register is a memory descriptor, and no part of the address. nvcc makes it
/// so, but cuBLAS has kernels in which it is not.
bool has_descriptor(const Instruction& in, const Shape& shape) {
  if (has_short_offset(in, shape)) return in.bit(shape.width == kFloatAtomic ? 90 : 76);
  if (!in.encoding()->descriptors || !has_wide_base(in, shape)) return false;
  if (shape.kind != Access::kAtomic) return in.bit(76);
  return in.bit(in.encoding()->uniform_bits == 8 ? 81 : 71);
}

i64 offset_of(const Instruction& in, const Shape& shape) {
  const auto field = [&](unsigned first, unsigned count) {
    return sign_extend(in.bits(first, count), count);
  };
  if (shape.width == kOctet) return 32 * field(40, shape.kind == Access::kLoad ? 17 : 19);
  if (shape.width == kPlain && shape.space == Access::kGeneric && !in.bit(91)) return field(32, 32);
  return field(40, has_short_offset(in, shape) ? 23 : 24);
}

}  // namespace

std::optional<Access> Instruction::memory_access() const {
  const auto shape = std::ranges::find(kShapes, operation(), &Shape::operation);
  if (shape == kShapes.end() || encoding_ == nullptr) return {};
  Access access{shape->kind, shape->space, size_of(*this, shape->width), a()};
  if (access.size == 0) return {};
  const bool with_uniform = bit(91);
  access.offset = offset_of(*this, *shape);
  // In form 2, a shared compare-and-swap gives a predicate alone.
  if (shape->has_result && form() != 2) access.destination = destination();
  if (shape->kind == Access::kStore && shape->width == kPlain)
    access.source = bits(shape->space == Access::kGeneric && !with_uniform ? 64 : 32, 8);
  if (shape->space == Access::kShared && encoding_->scaled_shared && bits(78, 2) != 0) {
    access.shift = bits(78, 2) + 1;
  }
  access.wide_base = access.far() && (with_uniform ? has_wide_base(*this, *shape) : bit(72));
  if (with_uniform && !(access.far() && has_descriptor(*this, *shape))) {
    const u32 number = bits(shape->kind == Access::kLoad ? 32 : 64, encoding_->uniform_bits);
    if (number != encoding_->zero_uniform()) access.uniform = number;
  }
  return access;
}

}  // namespace cudaext::sass
