#include "detour/lift.h"

#include "symbols/host_abi.h"
#include "symbols/locations.h"

namespace cudaext::detour {
namespace {

using namespace agent;
using Stack = std::vector<Formula>;

constexpr int kMostSteps = 20'000;
constexpr u64 kRecord = host::record_address(0);
constexpr u32 kThreadIndex = 0x21, kBlockIndex = 0x25;

/// Runs bytecode on formulas, down both arms of each branch that depends on the thread.
class Lifter {
 public:
  Lifter(const CodePlace& place, const Inputs& inputs)
      : place_(place), inputs_(inputs), row_(place.module->unwind_row(place.link)) {}

  Formula run(Reader code, Stack stack) try {
    while (--budget_ > 0) {
      const auto op = static_cast<Op>(code.get<u8>());
      if (op == kEnd) return truth(pop(stack), true);
      if (op != kGoto && op != kIfGoto) {
        execute(op, code, stack);
        continue;
      }
      const u64 target = immediate(code, 2);
      const Formula test = op == kGoto ? constant(1) : pop(stack);
      Reader taken = code;
      taken.seek(target);
      if (test->kind == Node::kConstant) {
        if (test->value != 0) code = taken;
        continue;
      }
      return either(test, run(taken, stack), run(code, stack));
    }
    return truth(unknown(), true);
  } catch (const Error&) {  // The engine leaves such a thread to gdb.
    return truth(unknown(), true);
  }

  bool whole = true;

 private:
  Formula truth(const Formula& value, bool wanted) {
    whole &= value->known;
    return may_be(value, wanted);
  }

  /// Both arms of a branch run on into the rest of the condition, which a stub needs only once.
  Formula either(const Formula& test, const Formula& yes, const Formula& no) {
    for (const Op op : {kBitOr, kBitAnd}) {
      if (const std::optional<Factors> parts = factors(op, yes, no))
        return truth(operate(op, either(test, parts->one, parts->other), parts->common), true);
    }
    const Formula holds = truth(test, true), fails = truth(test, false);
    if (is_constant(yes, 1)) return operate(kBitOr, holds, no);
    if (is_constant(no, 1)) return operate(kBitOr, fails, yes);
    return truth(operate(kBitOr, operate(kBitAnd, holds, yes), operate(kBitAnd, fails, no)), true);
  }

  static u64 immediate(Reader& code, u64 size) {
    u64 value = 0;
    for (const u8 byte : code.take(size)) value = value << 8 | byte;
    return value;
  }

  static Formula& top(Stack& stack, u64 below = 0) {
    if (below >= stack.size()) throw FormatError("bytecode underflows its stack");
    return stack[stack.size() - 1 - below];
  }

  static Formula pop(Stack& stack) {
    Formula value = top(stack);
    stack.pop_back();
    return value;
  }

  void execute(Op op, Reader& code, Stack& stack) const {
    const auto push = [&](Formula value) { stack.push_back(std::move(value)); };
    if (op >= kConst8 && op <= kConst64)
      return push(constant(immediate(code, 1 << (op - kConst8))));
    if (op >= kRef8 && op <= kRef64) return push(load(pop(stack), 1 << (op - kRef8)));
    if (op == kReg) return push(host_register(immediate(code, 2)));
    if (op == kExt || op == kZeroExt) return push(extend(op, pop(stack), immediate(code, 1)));
    if (op == kDup || op == kPick) return push(top(stack, op == kDup ? 0 : immediate(code, 1)));
    if (op == kSwap || op == kRot) {
      std::swap(top(stack), top(stack, 1));
      if (op == kRot) std::swap(top(stack, 1), top(stack, 2));
      return;
    }
    const Formula last = pop(stack);
    if (op != kPop) push(unary(op, 0) ? operate(op, last) : operate(op, pop(stack), last));
  }

  Formula host_register(u32 number) const {
    if (number == host::remote::kFrameRecord) return constant(kRecord);
    if (number == host::remote::kParameterBase) return constant(host::kParameters);
    const bool from_stack_pointer =
        row_ != nullptr && row_->cfa_base == Home::of(Home::kRegister, sass::kStackPointer);
    return number == host::remote::kFrameBase && from_stack_pointer
               ? leaf(Node::kFrame, row_->cfa_offset)
               : unknown();
  }

  Formula load(const Formula& address, u32 size) const {
    const u64 at = address->value;
    const bool framed = address->kind == Node::kFrame;
    if (!framed && address->kind != Node::kConstant)
      return inputs_.global_memory ? detour::load(address, size) : unknown();
    if (!framed && at == host::kNewValue && inputs_.new_value) return inputs_.new_value;
    if (at % size != 0) return unknown();
    if (framed && at + size > static_cast<u64>(row_->cfa_offset)) return unknown();
    const auto word = [&](u64 offset) {
      return framed ? leaf(Node::kLocal, offset) : word_at(offset);
    };
    if (size == 8) return pair(word(at), word(at + 4));
    return extend(kZeroExt, operate(kRshUnsigned, word(at / 4 * 4), constant(at % 4 * 8)),
                  8 * size);
  }

  Formula word_at(u64 address) const {
    if (address - kRecord < host::kRecordSize) return slot_word(address - kRecord);
    if (address - host::kParameters < host::kWindowSize)
      return parameter(address - host::kParameters);
    const u64 builtin = (address - host::kBuiltins) / 16, axis = address % 16 / 4;
    if (builtin > 3 || axis > 2) return unknown();
    if (builtin < 2)
      return leaf(Node::kSpecial, (builtin == 0 ? kThreadIndex : kBlockIndex) + axis);
    return leaf(Node::kParameter, 12 * (builtin - 2) + 4 * axis);  // blockDim, then gridDim.
  }

  Formula parameter(u64 offset) const {
    if (!place_.function->kernel) return unknown();
    const auto all = place_.module->parameters(*place_.function);
    const bool inside = !all.empty() && offset < all.back().offset + all.back().size;
    return inside ? leaf(Node::kParameter, offset) : unknown();
  }

  Formula slot_word(u64 offset) const {
    const auto layout = place_.module->layouts.find(place_.function);
    const u64 index = offset / host::kSlotSize - 1, within = offset % host::kSlotSize;
    if (layout == place_.module->layouts.end() || index >= layout->second.slots.size())
      return unknown();
    Formula found = constant(0);
    u64 start = 0;
    for (const auto& [name, size] : layout->second.slots[index]) {
      if (start % 4 != 0) return unknown();
      for (u32 at = 0; at < size; at += 4) {
        const Formula value = home_word(name, at / 4);
        if (!value->known) return unknown();
        if (start + at == within) found = extend(kZeroExt, value, 8 * std::min(4U, size - at));
      }
      start += size;
    }
    return within == host::kSlotValueSize ? constant(1) : found;
  }

  Formula home_word(const std::string& name, u32 word) const {
    if (fixed_home(name)) return unknown();
    for (const Residence& it : place_.module->register_map().find(place_.function->name, name)) {
      if (it.word != word || !it.live.contains(place_.offset())) continue;
      const u32 payload = it.home.payload();
      if (it.home.kind() == Home::kRegister) return leaf(Node::kRegister, payload);
      if (it.home.kind() == Home::kUniform) return leaf(Node::kUniform, payload);
      if (it.home.kind() == Home::kHalf)
        return operate(kRshUnsigned, leaf(Node::kRegister, payload / 2),
                       constant(payload % 2 * 16ULL));
      if (it.home.kind() == Home::kSpill && payload >> 16 == sass::kStackPointer)
        return leaf(Node::kLocal, payload & 0xffff);
    }
    return unknown();
  }

  CodePlace place_;
  const Inputs& inputs_;
  const UnwindRow* row_;
  int budget_ = kMostSteps;
};

}  // namespace

Lifted lift(std::span<const Bytes> conditions, const CodePlace& place, const Inputs& inputs) {
  Lifter lifter(place, inputs);
  Formula any = constant(conditions.empty() ? 1 : 0);
  for (const Bytes& code : conditions)
    any = may_be(operate(kBitOr, any, lifter.run({code, "bytecode"}, {})), true);
  Lifted found{any, lifter.whole};
  each_node(any, [&](const Node& node) { found.loads |= node.kind == Node::kLoad; });
  return found;
}

}  // namespace cudaext::detour
