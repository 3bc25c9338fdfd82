#include "sass/own_frame.h"

#include "sass/branches.h"
#include "sass/effects.h"
#include "sass/operations.h"

namespace cudaext::sass {
namespace {

/// Stand-ins. Only sums of them are followed, so no outcome depends on their real values.
constexpr u64 kWindow = 0x7f5a'c300'0000, kStack = 0x80'0000;
constexpr u32 kFirstKept = 16, kAlsoKept = 2;

/// The registers and carries that have one value on every path to an instruction.
class Known final : public Inputs {
 public:
  explicit Known(const arch::DriverBank& bank) : bank_(&bank) {
    values_[{File::kGeneral, kStackPointer}] = kStack;
  }

  u32 read(File file, u32 number) override {
    const auto found = values_.find({file, number});
    return found != values_.end() ? found->second : doubt();
  }
  u32 constant(u32 bank, u32 offset) override {
    if (bank != 0) return doubt();
    if (offset == bank_->stack_top) return kStack;
    if (offset == bank_->local_window) return static_cast<u32>(kWindow);
    return offset == bank_->local_window + sizeof(u32) ? kWindow >> 32 : doubt();
  }
  u32 special(u32) override { return doubt(); }

  void execute(const Instruction& in) {
    Values made;
    if (!in.guarded() && among(in.operation(), {kMov, kIadd3, kIadd, kViadd, kImad, kLdc})) {
      for (const Register& target : {Register{File::kGeneral, in.destination()},
                                     Register{File::kGeneral, in.destination() + 1},
                                     Register{File::kPredicate, in.bits(81, 3)}})
        compute(in, target, made);
    }
    std::erase_if(values_, [&](const auto& it) {
      const auto [file, number] = it.first;
      return in.is_call() ? !survives_call(it.first) : may_write(in, file, number);
    });
    values_.merge(made);
  }

  bool is_on_stack(const Access& access) {
    if (access.space != Access::kGeneric || !access.wide_base || access.uniform) return false;
    doubt_ = false;
    const u64 high = read(File::kGeneral, access.base + 1);
    const u64 address = (high << 32 | read(File::kGeneral, access.base)) + access.offset;
    return !doubt_ && address - kWindow < 2 * kStack;
  }

  bool has_stack_pointer() const { return values_.contains({File::kGeneral, kStackPointer}); }
  std::vector<u32> copies_of_entry_stack() const {
    std::vector<u32> numbers;
    for (const auto& [where, value] : values_) {
      if (where.first == File::kGeneral && value == kStack) numbers.push_back(where.second);
    }
    return numbers;
  }

  /// Forgets what `other` does not agree on, and returns whether there was any.
  bool meet(const Known& other) {
    return std::erase_if(values_, [&](const auto& it) {
             const auto found = other.values_.find(it.first);
             return found == other.values_.end() || found->second != it.second;
           }) != 0;
  }

 private:
  using Register = std::pair<File, u32>;
  using Values = std::map<Register, u32>;

  /// A result comes back below R16, or on the stack. The caller reads nothing else that was lost.
  static bool survives_call(Register it) {
    return it.first == File::kGeneral &&
           (it.second >= kFirstKept || it.second == kStackPointer || it.second == kAlsoKept);
  }

  void compute(const Instruction& in, Register target, Values& made) try {
    const auto [file, number] = target;
    if (!may_write(in, file, number) || (file == File::kPredicate && number == kTrue)) return;
    doubt_ = false;
    const u32 value = result(in, file, number, *this);
    if (!doubt_) made[target] = value;
  } catch (const Lost&) {
    return;
  }

  /// Throwing Lost would be too slow for something so common.
  u32 doubt() {
    doubt_ = true;
    return 0;
  }

  const arch::DriverBank* bank_;
  Values values_;
  bool doubt_ = false;
};

/// Shows `visit` what is known before each instruction. The last visit to each has the last word.
void follow(std::span<const Instruction> code, const arch::DriverBank& bank,
            const std::function<void(u64 pc, Known&)>& visit) {
  const Branches branches([&](u64 pc) { return std::optional(code[pc / kSize]); },
                          {0, code.size() * kSize});
  if (!branches.complete()) return;
  std::map<u64, Known> before;
  std::set<u64> due;
  const auto arrive = [&](u64 pc, const Known& known) {
    const auto [it, first] = before.try_emplace(pc, known);
    if (first || it->second.meet(known)) due.insert(pc);
  };
  // What is known at a place only shrinks.
  for (arrive(0, Known(bank)); !due.empty();) {
    u64 pc = due.extract(due.begin()).value();
    for (Known known = before.at(pc); pc / kSize < code.size();) {
      const Instruction& in = code[pc / kSize];
      visit(pc, known);
      known.execute(in);
      if (in.flow() == Flow::kBranch) arrive(in.target(pc), known);
      if (!in.falls_through()) break;
      if (branches.last_to(pc += kSize)) {
        arrive(pc, known);
        break;
      }
    }
  }
}

}  // namespace

std::set<u64> own_frame_accesses(std::span<const Instruction> code, const arch::DriverBank& bank) {
  std::set<u64> found;
  // A relative call keeps to no ABI, and can lead into this function.
  if (std::ranges::count(code, kCallRelative, &Instruction::operation) != 0) return found;
  follow(code, bank, [&](u64 pc, Known& known) {
    found.erase(pc);
    if (const auto access = code[pc / kSize].memory_access(); access && known.is_on_stack(*access))
      found.insert(pc);
  });
  return found;
}

std::optional<Realignment> realignment(std::span<const Instruction> code,
                                       const arch::DriverBank& bank) {
  const auto rounding = std::ranges::find_if(code, [](const Instruction& in) {
    return in.operation() == kLop3 && in.destination() == kStackPointer;
  });
  if (rounding == code.end()) return {};
  // `alloca` rounds too, but later, and under rules that are right.
  Known prologue(bank);
  for (const Instruction& in : std::span(code.begin(), rounding)) {
    if (const auto access = in.memory_access(); access && access->space == Access::kLocal)
      return {};
    prologue.execute(in);
  }
  if (!prologue.has_stack_pointer()) return {};
  Realignment found{static_cast<u32>(rounding->bits(32, 32)), {}};
  follow(code, bank,
         [&](u64 pc, Known& known) { found.copies[pc] = known.copies_of_entry_stack(); });
  return found;
}

}  // namespace cudaext::sass
