#include "view/agent.h"

#include "view/agent_ops.h"

namespace cudaext {
namespace {

using namespace agent;

constexpr int kMaxSteps = 10'000;

class Interpreter {
 public:
  Interpreter(ByteSpan code, Machine& machine) : code_(code, "bytecode"), machine_(machine) {}

  std::optional<u64> run() {
    for (int steps = 0; steps < kMaxSteps; ++steps) {
      const auto op = code_.get<u8>();
      if (op == kEnd) return pop();
      execute(op);
    }
    return {};
  }

 private:
  u64 immediate(u64 size) {
    u64 value = 0;
    for (const u8 byte : code_.take(size)) value = value << 8 | byte;
    return value;
  }
  u64& top(u64 below = 0) {
    if (below >= stack_.size()) code_.fail("underflows its stack");
    return stack_[stack_.size() - 1 - below];
  }
  u64 pop() {
    const u64 value = top();
    stack_.pop_back();
    return value;
  }
  void push(u64 value) { stack_.push_back(value); }

  void execute(u8 op) {
    switch (op) {
      case kConst8:
      case kConst16:
      case kConst32:
      case kConst64:
        return push(immediate(1 << (op - kConst8)));
      case kRef8:
      case kRef16:
      case kRef32:
      case kRef64: {
        u64 value = 0;
        machine_.read(pop(), bytes_of(value).first(1 << (op - kRef8)));
        return push(value);
      }
      case kReg: {
        const std::optional<u64> value = machine_.register_value(immediate(2));
        if (!value) throw Unavailable("unavailable register");
        return push(*value);
      }
      case kExt:
      case kZeroExt: {
        const u64 bits = immediate(1);
        if (bits == 0 || bits >= 64) return;
        return push(op == kExt ? sign_extend(pop(), bits) : pop() & ((u64{1} << bits) - 1));
      }
      case kGoto:
      case kIfGoto: {
        const u64 target = immediate(2);
        if (op == kGoto || pop() != 0) code_.seek(target);
        return;
      }
      case kDup:
        return push(top());
      case kPick:
        return push(top(immediate(1)));
      case kPop:
        pop();
        return;
      case kRot:
        std::swap(top(), top(1));
        return std::swap(top(1), top(2));
      case kSwap:
        return std::swap(top(), top(1));
      default: {
        const u64 last = pop();
        const std::optional<u64> result = unary(op, last);
        push(result ? *result : binary(op, pop(), last));
      }
    }
  }

  Reader code_;
  Machine& machine_;
  std::vector<u64> stack_;
};

}  // namespace

std::optional<u64> evaluate(ByteSpan code, Machine& machine) try {
  return Interpreter(code, machine).run();
} catch (const Unavailable&) {
  return {};
} catch (const AccessFailed&) {
  return {};
} catch (const FormatError&) {
  return {};
}

}  // namespace cudaext
