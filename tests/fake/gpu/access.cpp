// Operands, and the instructions that move data.

#include <chrono>
#include <stdexcept>

#include "gpu/execution.h"

namespace fake {

using Kind = Operand::Kind;

Space Warp::resolve(const Memory& memory, Space space, u64& address) {
  if (space != Space::kGeneric) return space;
  const u64 window = address / kWindowSize * kWindowSize;
  if (window != memory.shared_window() && window != memory.local_window()) return Space::kGlobal;
  address -= window;
  return window == memory.shared_window() ? Space::kShared : Space::kLocal;
}

char* Warp::find(const Memory& memory, u32 lane, Space space, u64 address, u64 size) {
  const auto within = [size](auto& bytes, u64 offset) {
    return offset < bytes.size() && size <= bytes.size() - offset ? &bytes[offset] : nullptr;
  };
  space = resolve(memory, space, address);
  if (space == Space::kShared) return within(block->shared, address);
  if (space == Space::kLocal) return within(local[lane], address - kLocalBottom);
  return memory.find(address, size);
}

Lanes<u32> Execution::raw(size_t index, u32 word) const {
  const Operand& from = operand(index);
  Lanes<u32> row;
  switch (from.kind) {
    case Kind::kRegister:
      return warp.registers[std::min(from.reg + word, kZeroRegister)];
    case Kind::kConstant:
      return constant(from, word);
    case Kind::kUniform:
      row.fill(warp.uniforms[std::min(from.uniform + word, kZeroUniform)]);
      return row;
    case Kind::kImmediate:
      row.fill(word == 0 ? from.value : from.value >> 32);
      return row;
    default:
      throw std::logic_error("operand");
  }
}

Lanes<u64> Execution::raw_pair(size_t index) const {
  const auto low = raw(index), high = raw(index, 1);
  Lanes<u64> row;
  for (u32 lane = 0; lane < kLanes; ++lane) row[lane] = u64{high[lane]} << 32 | low[lane];
  return row;
}

Lanes<u32> Execution::constant(const Operand& from, u32 word) const {
  const Bank bank = warp.grid().bank(from.bank);
  const std::string_view bytes(memory.find(bank.address, bank.size), bank.size);
  const u32 offset = from.value + warp.uniforms[from.uniform] + word * sizeof(u32);
  Lanes<u32> row{};
  for (const u32 lane : Bits{lanes})
    row[lane] = value_at<u32>(bytes, offset + warp.registers[from.reg][lane]);
  return row;
}

void Execution::put(const Lanes<u32>& row, u32 word) {
  const Operand& to = operand(0);
  if (to.kind == Kind::kUniform) {
    if (to.uniform + word < kZeroUniform) warp.uniforms[to.uniform + word] = row[*Bits{lanes}];
  } else if (to.reg + word < kZeroRegister) {
    Lanes<u32>& target = warp.registers[to.reg + word];
    if (lanes == kAllLanes) {
      target = row;
    } else {
      for (const u32 lane : Bits{lanes}) target[lane] = row[lane];
    }
  }
}

void Execution::set_predicate(size_t index, u32 mask) {
  const Predicate to = in.predicates.at(index);
  if (to.uniform) {
    warp.uniform_predicates[to.number] = (mask & lanes) != 0 ? kAllLanes : 0;
  } else {
    warp.predicates[to.number] = (warp.predicates[to.number] & ~lanes) | (mask & lanes);
  }
}

void Execution::set_comparison(u32 mask) {
  const auto combine = [this, other = test(2)](u32 value) {
    if (has("XOR")) return value ^ other;
    return has("OR") ? value | other : value & other;
  };
  set_predicate(0, combine(mask));
  set_predicate(1, combine(~mask));
}

namespace {

u32 width(const Execution& e) {
  if (e.has("U8") || e.has("S8")) return 1;
  if (e.has("U16") || e.has("S16")) return 2;
  if (e.has("64") || e.has("TRANS64") || e.has("S64") || e.has("F64")) return 8;
  return e.has("128") ? 16 : 4;
}

u32 extend(const Execution& e, u32 value) {
  if (e.has("S8")) return static_cast<i32>(value << 24) >> 24;
  if (e.has("S16")) return static_cast<i32>(value << 16) >> 16;
  if (e.has("U8")) return value & 0xff;
  return e.has("U16") ? value & 0xffff : value;
}

/// Where operand `index` points in each lane. A lane that faults gets null.
Lanes<char*> locate(Execution& e, size_t index, Space given) {
  const Operand& at = e.operand(index);
  Warp& warp = e.warp;
  const u32 size = width(e);
  const bool narrow = given == Space::kShared || given == Space::kLocal;
  u64 base = at.value + warp.uniforms[at.uniform];
  if (!narrow && at.uniform != kZeroUniform) base += u64{warp.uniforms[at.uniform + 1]} << 32;
  Lanes<char*> places{};
  for (const u32 lane : Bits{e.lanes}) {
    u64 address = base + warp.registers[at.reg][lane];
    if ((at.wide || (!narrow && at.uniform == kZeroUniform)) && at.reg != kZeroRegister)
      address += u64{warp.registers[at.reg + 1][lane]} << 32;
    if (narrow) address %= kWindowSize;
    const Space space = Warp::resolve(e.memory, given, address);
    auto code = CUDBG_EXCEPTION_WARP_MISALIGNED_ADDRESS;
    if (address % size == 0) {
      places[lane] = warp.find(e.memory, lane, space, address, size);
      code = space == Space::kGlobal ? CUDBG_EXCEPTION_WARP_ILLEGAL_ADDRESS
                                     : CUDBG_EXCEPTION_WARP_OUT_OF_RANGE_ADDRESS;
    }
    if (places[lane] == nullptr) warp.fault = {code, warp.pc - kInstructionSize};
  }
  return places;
}

template <Space kSpace>
void load(Execution& e) {
  const auto places = locate(e, 1, kSpace);
  const u32 size = width(e);
  for (u32 word = 0; word * 4 < size; ++word) {
    Lanes<u32> row{};
    for (const u32 lane : Bits{e.lanes}) {
      if (places[lane] != nullptr)
        row[lane] = extend(e, value_at<u32>({places[lane], size}, word * sizeof(u32)));
    }
    e.put(row, word);
  }
}

template <Space kSpace>
void store(Execution& e) {
  const auto places = locate(e, 0, kSpace);
  const u32 size = width(e);
  for (u32 word = 0; word * 4 < size; ++word) {
    const auto row = e.raw(1, word);
    for (const u32 lane : Bits{e.lanes}) {
      if (places[lane] != nullptr)
        std::memcpy(places[lane] + word * sizeof(u32), &row[lane], std::min(size, 4U));
    }
  }
  // Nothing waits for a global store, so a warp that exits next is gone before the fault arrives.
  if (e.warp.fault.code != CUDBG_EXCEPTION_WARP_ILLEGAL_ADDRESS) return;
  const Instruction* next = e.warp.instruction();
  if (next != nullptr && next->text.starts_with("EXIT")) std::swap(e.late_fault, e.warp.fault);
}

u64 combine(const Execution& e, u64 old, u64 value) {
  if (e.has("F32"))
    return std::bit_cast<u32>(std::bit_cast<float>(static_cast<u32>(old)) +
                              std::bit_cast<float>(static_cast<u32>(value)));
  if (e.has("F64"))
    return std::bit_cast<u64>(std::bit_cast<double>(old) + std::bit_cast<double>(value));
  if (e.has("ADD")) return old + value;
  if (e.has("AND")) return old & value;
  if (e.has("OR")) return old | value;
  if (e.has("XOR")) return old ^ value;
  if (e.has("INC")) return old >= value ? 0 : old + 1;
  if (e.has("EXCH")) return value;
  const u64 sign = e.has("S32") || e.has("S64") ? u64{1} << (width(e) * 8 - 1) : 0;
  return ((old ^ sign) < (value ^ sign)) == e.has("MIN") ? old : value;
}

template <Space kSpace>
void atomic(Execution& e) {
  const size_t address = e.operand(0).kind == Kind::kAddress ? 0 : 1;
  const auto places = locate(e, address, kSpace);
  const u32 size = width(e);
  const u64 mask = size == 8 ? ~u64{0} : kAllLanes;
  const auto first = e.raw_pair(address + 1), last = e.raw_pair(e.in.operands.size() - 1);
  Lanes<u64> old{};
  for (const u32 lane : Bits{e.lanes}) {
    if (places[lane] == nullptr) continue;
    old[lane] = value_at<u64>({places[lane], size});
    if (e.has("CAS") && old[lane] != (first[lane] & mask)) continue;
    const u64 value = e.has("CAS") ? last[lane] : combine(e, old[lane], first[lane] & mask);
    std::memcpy(places[lane], &value, size);
  }
  if (address == 0) return;
  if (size == 8) return e.set([&](u32 lane) { return old[lane]; });
  e.set([&](u32 lane) { return static_cast<u32>(old[lane]); });
}

/// The word of an mbarrier after some arrivals, which also expect `bytes` more.
u64 arrive(u64 word, u64 arrivals, u64 bytes) {
  const u64 expected = word >> 1 & 0xfffff;
  const u64 owed = ((word >> 21) - bytes) & 0x1fffff;
  const u64 pending = ((word >> 43) + arrivals) & 0xfffff;
  const bool over = pending == 0 && owed == 0;
  return expected << 1 | owed << 21 | (over ? expected : pending) << 43 |
         (word >> 63 ^ (over ? 1 : 0)) << 63;
}

void mbarrier(Execution& e) {
  const size_t address = e.has("PHASECHK") ? 0 : 1;
  const auto places = locate(e, address, Space::kShared);
  const auto operand = e.raw_pair(address + 1);
  Lanes<u64> old{};
  for (const u32 lane : Bits{e.lanes}) {
    if (places[lane] == nullptr) continue;
    u64 word = old[lane] = value_at<u64>({places[lane], sizeof(u64)});
    const auto given = static_cast<u32>(operand[lane]);
    if (e.has("EXCH")) word = operand[lane];
    if (e.has("ARRIVE"))
      word = arrive(word, e.has("ART0") ? given : 1, e.has("ART0") || e.has("A1T0") ? 0 : given);
    std::memcpy(places[lane], &word, sizeof word);
  }
  if (address == 1) return e.set([&](u32 lane) { return old[lane]; });
  e.set_predicate(
      0, lanes_where([&](u32 lane) { return old[lane] >> 63 != (operand[lane] >> 31 & 1); }));
}

void query_space(Execution& e) {
  const Operand& at = e.operand(1);
  const Space wanted = e.has("S") ? Space::kShared : e.has("L") ? Space::kLocal : Space::kGlobal;
  e.set_predicate(0, lanes_where([&](u32 lane) {
                    u64 address = u64{e.warp.registers[at.reg + 1][lane]} << 32 |
                                  e.warp.registers[at.reg][lane];
                    return Warp::resolve(e.memory, Space::kGeneric, address) == wanted;
                  }));
}

void load_constant(Execution& e) {
  const auto low = e.raw(1);
  if (e.has("64")) e.put(e.raw(1, 1), 1);
  e.set([&](u32 lane) { return extend(e, low[lane]); });
}

u64 special(const Execution& e, std::string_view name, u32 lane) {
  const auto axis = [name](Dim3 value) {
    return std::array{value.x, value.y, value.z}.at(name.back() - 'X');
  };
  if (name.starts_with("SR_TID.")) return axis(e.warp.thread(lane));
  if (name.starts_with("SR_CTAID.")) return axis(e.warp.block->index);
  if (name == "SRZ" || name == "SR_CgaCtaId") return 0;
  if (name == "SR_LMEMHIOFF") return kLocalBottom;
  if (name == "SR_SWINHI") return e.memory.shared_window() >> 32;
  if (name == "SR_LANEID") return lane;
  if (name == "SR_LTMASK") return (1U << lane) - 1;
  if (name == "SR_VIRTUALSMID") return e.warp.sm;
  if (name != "SR_GLOBALTIMERLO" && name != "SR_CLOCKLO")
    throw std::logic_error("special register");
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void read_special(Execution& e) {
  e.set([&](u32 lane) { return static_cast<u32>(special(e, e.operand(1).name, lane)); });
}

void read_special_pair(Execution& e) {
  if (e.has("32")) return read_special(e);
  e.set([value = special(e, e.operand(1).name, 0)](u32) { return value; });
}

void shuffle(Execution& e) {
  const auto value = e.get(1), offset = e.get(2), limits = e.get(3);
  u32 found = 0;
  e.set([&](u32 lane) {
    const u32 segment = limits[lane] >> 8 & 31, by = offset[lane] & 31;
    const u32 bound = (lane & segment) | (limits[lane] & 31 & ~segment);
    u32 from = (lane & segment) | (by & ~segment);
    if (e.has("UP")) from = lane - by;
    if (e.has("DOWN")) from = lane + by;
    if (e.has("BFLY")) from = lane ^ by;
    if (from >= kLanes || (e.has("UP") ? from < bound : from > bound)) return value[lane];
    found |= 1U << lane;
    return value[from];
  });
  e.set_predicate(0, found);
}

void vote(Execution& e) {
  const u32 ayes = e.test(1) & e.lanes;
  if (!e.in.operands.empty()) e.set([ayes](u32) { return ayes; });
  const bool carried = e.has("ANY") ? ayes != 0 : ayes == e.lanes || (e.has("EQ") && ayes == 0);
  e.set_predicate(0, carried ? kAllLanes : 0);
}

void move(Execution& e) { e.put(e.raw(1)); }

/// Its predicate marks the lanes whose value was not the one taken.
void make_uniform(Execution& e) {
  const auto row = e.raw(1);
  e.put(row);
  if (e.in.predicates.empty()) return;
  const u32 others = lanes_where([&](u32 lane) { return row[lane] != row[*Bits{e.lanes}]; });
  e.set_predicate(0, others | (e.has("OR") ? e.test(0) : 0));
}

}  // namespace

const Handlers& access_handlers() {
  using enum Space;
  static const Handlers handlers = {{"MOV", move},
                                    {"R2UR", make_uniform},
                                    {"LDC", load_constant},
                                    {"LD", load<kGeneric>},
                                    {"LDG", load<kGlobal>},
                                    {"LDS", load<kShared>},
                                    {"LDL", load<kLocal>},
                                    {"ST", store<kGeneric>},
                                    {"STG", store<kGlobal>},
                                    {"STS", store<kShared>},
                                    {"STL", store<kLocal>},
                                    {"ATOM", atomic<kGeneric>},
                                    {"ATOMG", atomic<kGlobal>},
                                    {"ATOMS", atomic<kShared>},
                                    {"RED", atomic<kGeneric>},
                                    {"REDG", atomic<kGlobal>},
                                    {"SYNCS", mbarrier},
                                    {"QSPC", query_space},
                                    {"S2R", read_special},
                                    {"S2UR", read_special},
                                    {"CS2R", read_special_pair},
                                    {"SHFL", shuffle},
                                    {"VOTE", vote},
                                    {"VOTEU", vote}};
  return handlers;
}

}  // namespace fake
