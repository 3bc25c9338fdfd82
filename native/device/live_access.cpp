#include "device/live.h"

// Registers and memory of a live device. Here a refusal is the value's problem, not the session's.

namespace cudaext {
namespace {

constexpr u32 kPredicates = 8;
constexpr u32 kMaxFrames = 1 << 12;
constexpr u64 kChunk = 1 << 24;

/// `absent` is what the call gives for something that does not exist.
void require(CUDBGResult result, const std::string& what, CUDBGResult absent = CUDBG_SUCCESS) {
  if (result == CUDBG_SUCCESS) return;
  if (result == absent) throw Unavailable("the driver finds nothing at " + what);
  throw AccessFailed("the CUDA driver failed to access " + what + " (" +
                     cudbgGetErrorString(result) + ")");
}

CUDBGResult absent_in(Space space) {
  return space == Space::kLocal ? CUDBG_ERROR_INVALID_ADDRESS : CUDBG_ERROR_INVALID_MEMORY_ACCESS;
}

}  // namespace

CUDBGResult LiveDevice::read_piece(LaneId id, Space space, u64 address, std::span<u8> out) {
  const auto [device, sm, warp] = id.warp;
  void* data = out.data();
  const u32 size = out.size();
  CUDBGResult result = CUDBG_ERROR_INVALID_ARGS;
  switch (space) {
    case Space::kShared:
      return api_.attempt(API(readSharedMemory), device, sm, warp, address, data, size);
    case Space::kLocal:
      return api_.attempt(API(readLocalMemory), device, sm, warp, id.lane, address, data, size);
    case Space::kParameter:
      return api_.attempt(API(readParamMemory), device, sm, warp, address, data, size);
    case Space::kCode:
      return api_.attempt(API(readCodeMemory), device, address, data, size);
    case Space::kGeneric:
      result = api_.attempt(API(readGenericMemory), device, sm, warp, id.lane, address, data, size);
      break;
    case Space::kGlobal:
      result = api_.attempt(API(readGlobalMemory), address, data, size);
  }
  if (result != CUDBG_ERROR_ADDRESS_NOT_IN_DEVICE_MEM) return result;
  result = api_.attempt(API(readPinnedMemory), address, data, size);
  const bool from_host = result != CUDBG_SUCCESS &&
                         host_.is_accessible({address, address + size}) && host_.read(address, out);
  return from_host ? CUDBG_SUCCESS : result;
}

CUDBGResult LiveDevice::write_piece(LaneId id, Space space, u64 address, ByteSpan in) {
  const auto [device, sm, warp] = id.warp;
  const void* data = in.data();
  const u32 size = in.size();
  CUDBGResult result = CUDBG_ERROR_INVALID_ARGS;
  switch (space) {
    case Space::kShared:
      return api_.attempt(API(writeSharedMemory), device, sm, warp, address, data, size);
    case Space::kLocal:
      return api_.attempt(API(writeLocalMemory), device, sm, warp, id.lane, address, data, size);
    case Space::kParameter:
      return api_.attempt(API(writeParamMemory), device, sm, warp, address, data, size);
    case Space::kCode:
      return result;
    case Space::kGeneric:
      result =
          api_.attempt(API(writeGenericMemory), device, sm, warp, id.lane, address, data, size);
      break;
    case Space::kGlobal:
      result = api_.attempt(API(writeGlobalMemory), address, data, size);
  }
  if (result != CUDBG_ERROR_ADDRESS_NOT_IN_DEVICE_MEM) return result;
  result = api_.attempt(API(writePinnedMemory), address, data, size);
  const bool to_host = result != CUDBG_SUCCESS && host_.is_accessible({address, address + size}) &&
                       host_.write(address, in);
  return to_host ? CUDBG_SUCCESS : result;
}

std::vector<u64> LiveDevice::return_addresses(LaneId id) {
  const auto [device, sm, warp] = id.warp;
  if (detoured_.contains(id)) throw Unavailable("the driver cannot unwind a detour");
  u32 depth = 0;
  u32 hidden = 0;
  require(api_.attempt(API(readCallDepth), device, sm, warp, id.lane, &depth), "the call stack");
  std::vector<u64> addresses(std::min(depth, kMaxFrames));
  if (depth == 0) return addresses;
  require(api_.attempt(API(readAllVirtualReturnAddresses), device, sm, warp, id.lane,
                       addresses.data(), addresses.size(), &depth, &hidden),
          "the call stack");
  addresses.erase(addresses.begin(), addresses.begin() + std::min<u32>(hidden, addresses.size()));
  return addresses;
}

u32 LiveDevice::register_count(WarpId id, RegisterFile file) {
  if (file == RegisterFile::kUniform)
    return api_.query<u32>(API(getNumUniformRegisters), id.device);
  if (file != RegisterFile::kGeneral) return kPredicates;
  CUDBGWarpResources resources{};
  require(api_.attempt(API(readWarpResources), id.device, id.sm, id.slot, &resources),
          "the warp's registers");
  return resources.numRegisters;
}

u32 LiveDevice::shared_size(WarpId id) {
  CUDBGWarpResources resources{};
  require(api_.attempt(API(readWarpResources), id.device, id.sm, id.slot, &resources),
          "the block's shared memory");
  if (driver_.handshake().driver < ApiVersion{12, 8})
    throw Unavailable("drivers before 570 do not give the size of shared memory");
  return resources.sharedMemSize;
}

std::vector<u32> LiveDevice::read_predicates(LaneId id, RegisterFile file) {
  const auto [device, sm, warp] = id.warp;
  std::vector<u32> values(kPredicates);
  u32* out = values.data();
  require(file == RegisterFile::kPredicate
              ? api_.attempt(API(readPredicates), device, sm, warp, id.lane, kPredicates, out)
              : api_.attempt(API(readUniformPredicates), device, sm, warp, kPredicates, out),
          "predicates");
  return values;
}

u32 LiveDevice::read_register(LaneId id, RegisterFile file, u32 number) {
  if (const std::optional<u64> saved = saved_at(id, file, number)) {
    const auto word = read_value<u32>(id, Space::kLocal, *saved);
    return file == RegisterFile::kGeneral ? word : (word | 1U << 7) >> number % kPredicates & 1;
  }
  if (file == RegisterFile::kPredicate || file == RegisterFile::kUniformPredicate) {
    return read_predicates(id, file)[number % kPredicates];
  }
  const auto [device, sm, warp] = id.warp;
  u32 value = 0;
  require(file == RegisterFile::kGeneral
              ? api_.attempt(API(readRegister), device, sm, warp, id.lane, number, &value)
              : api_.attempt(API(readUniformRegisterRange), device, sm, warp, number, 1, &value),
          "that register", CUDBG_ERROR_INVALID_ARGS);
  return value;
}

void LiveDevice::write_register(LaneId id, RegisterFile file, u32 number, u32 value) {
  if (saved_at(id, file, number))
    throw Unavailable("that register is lent to a breakpoint's test; step the thread first");
  const auto [device, sm, warp] = id.warp;
  CUDBGResult result = CUDBG_SUCCESS;
  if (file == RegisterFile::kGeneral) {
    result = api_.attempt(API(writeRegister), device, sm, warp, id.lane, number, value);
  } else if (file == RegisterFile::kUniform) {
    result = api_.attempt(API(writeUniformRegister), device, sm, warp, number, value);
  } else {
    std::vector<u32> flags = read_predicates(id, file);
    flags[number % kPredicates] = value != 0 ? 1 : 0;
    const u32* in = flags.data();
    result = file == RegisterFile::kPredicate
                 ? api_.attempt(API(writePredicates), device, sm, warp, id.lane, kPredicates, in)
                 : api_.attempt(API(writeUniformPredicates), device, sm, warp, kPredicates, in);
  }
  require(result, "that register");
}

void LiveDevice::read(LaneId id, Space space, u64 address, std::span<u8> out) {
  for (u64 done = 0; done < out.size(); done += kChunk) {
    const CUDBGResult result = read_piece(id, space, address + done,
                                          out.subspan(done, std::min(kChunk, out.size() - done)));
    if (result != CUDBG_SUCCESS)
      require(result, "address " + hex(address + done), absent_in(space));
  }
}

void LiveDevice::write(LaneId id, Space space, u64 address, ByteSpan data) {
  require(write_piece(id, space, address, data), "address " + hex(address), absent_in(space));
}

bool LiveDevice::reads_global(u64 address) try {
  read_value<u8>({}, Space::kGlobal, address);
  return true;
} catch (const Unavailable&) {
  return false;
}

bool LiveDevice::is_allocated(u64 address) {
  u8 byte = 0;
  return api_.attempt(API(readGlobalMemory), address, &byte, 1) == CUDBG_SUCCESS;
}

Presence LiveDevice::presence(LaneId id, Space space, u64 address) try {
  try {
    read_value<u8>(id, space, address);
    return Presence::kPresent;
  } catch (const Unavailable&) {
    if (space == Space::kShared || space == Space::kLocal) return Presence::kAbsent;
  }
  // The driver knows nothing past an allocation's last whole 4 kB, though all of that GPU page is
  // mapped. Nor does it know the host's pages, which some systems let the GPU use.
  const u64 page = address / kGpuPageSize * kGpuPageSize;
  const bool may_be_mapped =
      reads_global(page) || reads_global(page - 1) || host_.is_accessible({address, address + 1});
  return may_be_mapped ? Presence::kUnknown : Presence::kAbsent;
} catch (const AccessFailed&) {
  return Presence::kUnknown;
}

Range LiveDevice::constant_bank(const Grid& grid, u32 bank) {
  u64 address = 0;
  u32 size = 0;
  require(api_.attempt(API(getConstBankAddress), grid.device, grid.id, bank, &address, &size),
          "that constant bank", CUDBG_ERROR_MISSING_DATA);
  return {address, address + size};
}

std::vector<u64> LiveDevice::launch_stack(const Grid& grid) {
  std::vector<u64> addresses(256);
  u32 count = 0;
  const CUDBGResult result = api_.attempt(API(readCPUCallStack), grid.device, grid.id,
                                          addresses.data(), addresses.size(), &count);
  if (result == CUDBG_ERROR_NOT_SUPPORTED)
    throw Unavailable("Recording where a kernel was launched needs driver 575 or later.");
  if (result != CUDBG_SUCCESS || count == 0) {
    throw Unavailable(
        "The driver did not record this launch. \"set cuda launch-sites on\" before \"run\" has "
        "it record all but graph replays and device-side launches.");
  }
  addresses.resize(std::min<size_t>(count, addresses.size()));
  return addresses;
}

}  // namespace cudaext
