#include "sass/forecast.h"

#include "sass/operations.h"

namespace cudaext::sass {
namespace {

using Word = History::Word;
/// Bounds both our own work and the time for which the GPU then runs.
constexpr int kBudget = 2'000'000;
constexpr u32 kWordSize = 4;

/// What is known of a lane at one place, on all the paths that lead there.
struct State {
  /// By slot. A register is absent while it is as the GPU has it now.
  std::vector<std::optional<Word>> written;
  /// What the callees have put on the stack, by address.
  std::map<u32, u32> saved;
  /// Whether a branch has had a known condition since the last backward one.
  bool counts = true;
};

/// The return addresses of the calls that have been entered, then the PC. In this order, paths that
/// have parted are merged before either goes on.
using Place = std::vector<u64>;

}  // namespace

class Forecast::Run final : Inputs {
 public:
  Run(Forecast& forecast, const History::Now& lane) : forecast_(forecast), lane_(lane) {}

  bool ends() {
    for (place_ = {lane_.pc}; forecast_.budget_ > 0; --forecast_.budget_) {
      Step* step = forecast_.fetch(place_.back());
      if (step == nullptr || !execute(*step)) return false;
      const bool ended = has_ended(place_);
      if (!ended && (pending_.empty() || place_ < pending_.begin()->first)) continue;
      if (!ended) postpone(place_);
      if (pending_.empty()) return true;
      auto next = pending_.extract(pending_.begin());
      place_ = std::move(next.key());
      state_ = std::move(next.mapped());
    }
    return false;
  }

 private:
  u32 read(File file, u32 number) override {
    return taken(value(state_, forecast_.slot(file, number)));
  }
  u32 constant(u32 bank, u32 offset) override {
    if (doubt_) return 0;  // Then the offset may be wrong.
    const auto [found, added] = forecast_.constants_.try_emplace({bank, offset});
    if (added) found->second = lane_.read_constant(bank, offset);
    return taken(found->second);
  }
  u32 special(u32 number) override {
    const auto found = lane_.special.find(number);
    return taken(found == lane_.special.end() ? Word() : found->second);
  }
  /// Throwing Lost would be too slow for something so common.
  u32 taken(Word word) {
    doubt_ |= !word;
    return word.value_or(0);
  }

  Word value(const State& state, size_t slot) {
    if (slot < state.written.size()) {
      if (const std::optional<Word>& written = state.written[slot]) return *written;
    }
    const auto [found, added] = initial_.try_emplace(slot);
    if (added) found->second = std::apply(lane_.read_register, forecast_.registers_[slot]);
    return found->second;
  }

  bool has_ended(const Place& place) const {
    return !forecast_.loop_.contains(place.front() - (place.size() > 1 ? kSize : 0)) ||
           forecast_.stops_.contains(place.back());
  }

  /// Leaves a copy of the state to be taken up at `place`.
  void postpone(const Place& place) {
    if (has_ended(place)) return;
    const auto [found, added] = pending_.try_emplace(place, state_);
    if (added) return;
    State& other = found->second;
    other.written.resize(forecast_.registers_.size());
    state_.written.resize(forecast_.registers_.size());
    for (size_t slot = 0; slot < other.written.size(); ++slot) {
      if (other.written[slot] == state_.written[slot]) continue;
      if (value(other, slot) != value(state_, slot)) other.written[slot] = Word();
    }
    std::erase_if(other.saved, [&](const auto& word) {
      const auto own = state_.saved.find(word.first);
      return own == state_.saved.end() || own->second != word.second;
    });
    other.counts |= state_.counts;
  }

  /// False if the loop cannot be shown to end.
  bool execute(Step& step) {
    const Instruction& in = step.instruction;
    if (among(in.operation(), {kNanosleep, kSyncs})) return false;  // Each can take long.
    doubt_ = false;
    const bool enabled = is_enabled(in, *this);
    const u64 pc = std::exchange(place_.back(), place_.back() + kSize);
    if (in.flow() == Flow::kNext || in.flow() == Flow::kTrap) {
      if (enabled || doubt_) compute(step, !doubt_);
      return true;
    }
    if (doubt_ || (enabled && !in.follows_guard())) {
      postpone(place_);
    } else {
      state_.counts |= in.guarded();
      if (!enabled) return true;
    }
    return jump(in, pc);
  }

  bool jump(const Instruction& in, u64 pc) {
    switch (in.flow()) {
      case Flow::kBranch:
        place_.back() = in.target(pc);
        return in.target(pc) > pc || std::exchange(state_.counts, false);
      case Flow::kCall:
        place_.push_back(in.target(pc));
        return true;
      case Flow::kReturn:
        place_.pop_back();
        if (place_.size() == 1) state_.saved.clear();
        return !place_.empty();
      default:
        return false;
    }
  }

  void compute(Step& step, bool surely) {
    const std::optional<Access> access = step.instruction.memory_access();
    const bool on_stack = access && access->space == Access::kLocal;
    const Word address = on_stack && surely ? stack_address(*access) : Word();
    if (on_stack && access->kind == Access::kStore) return save(step.instruction, *access, address);
    results_.clear();
    for (const auto& [file, number] : step.writes) {
      if (address) {
        const auto found = state_.saved.find(*address + kWordSize * (number - access->destination));
        results_.push_back(found == state_.saved.end() ? Word() : found->second);
      } else {
        results_.push_back(surely && !access ? result_of(step, file, number) : Word());
      }
    }
    auto word = results_.begin();
    for (const auto& [file, number] : step.writes) {
      const size_t slot = forecast_.slot(file, number);
      state_.written.resize(forecast_.registers_.size());
      state_.written[slot] = *word++;
    }
  }

  Word result_of(Step& step, File file, u32 number) try {
    if (!step.computable) return {};
    doubt_ = false;
    const u32 word = result(step.instruction, file, number, *this);
    return doubt_ ? Word() : word;
  } catch (const Lost&) {
    step.computable = false;
    return {};
  }

  /// Only callees' frames are followed, for the registers that they save.
  Word stack_address(const Access& access) {
    if (place_.size() == 1 || access.base != kStackPointer || access.uniform ||
        access.size < kWordSize) {
      return {};
    }
    const Word top = value(state_, forecast_.slot(File::kGeneral, kStackPointer));
    return top ? Word(*top + access.offset) : Word();
  }

  void save(const Instruction& in, const Access& access, Word address) {
    if (!address) return state_.saved.clear();
    const u32 source = in.bits(32, 8);
    for (u32 word = 0; word < access.size / kWordSize; ++word) {
      const Word kept = source == kZeroRegister
                            ? 0
                            : value(state_, forecast_.slot(File::kGeneral, source + word));
      state_.saved.erase(*address + kWordSize * word);
      if (kept) state_.saved.emplace(*address + kWordSize * word, *kept);
    }
  }

  Forecast& forecast_;
  const History::Now& lane_;
  std::map<size_t, Word> initial_;
  Place place_;
  State state_;
  std::map<Place, State> pending_;
  std::vector<Word> results_;
  bool doubt_ = false;  ///< Whether an operand that is not known has been read.
};

Forecast::Forecast(Decode decode, Range loop, std::set<u64> stops)
    : decode_(std::move(decode)), loop_(loop), stops_(std::move(stops)), budget_(kBudget) {}

size_t Forecast::slot(File file, u32 number) {
  std::optional<u16>& known = slots_[static_cast<u8>(file)][number % slots_[0].size()];
  if (!known) {
    known = registers_.size();
    registers_.emplace_back(file, number);
  }
  return *known;
}

Forecast::Step* Forecast::fetch(u64 pc) {
  if (const auto known = steps_.find(pc); known != steps_.end()) return &known->second;
  const std::optional<Instruction> in = decode_(pc);
  if (!in) return nullptr;
  Step step{*in, {}};
  for (const auto& [file, count] : {Register{File::kGeneral, kZeroRegister},
                                    {File::kUniform, kZeroRegister},
                                    {File::kPredicate, kTrue},
                                    {File::kUniformPredicate, kTrue}}) {
    for (u32 number = 0; number < count; ++number) {
      if (may_write(*in, file, number)) step.writes.emplace_back(file, number);
    }
  }
  return &steps_.emplace(pc, std::move(step)).first->second;
}

bool Forecast::ends_soon(const History::Now& lane) { return Run(*this, lane).ends(); }

}  // namespace cudaext::sass
