#include <sys/uio.h>

#include "device/live.h"

// Registers and memory of a live device. Here a refusal is the value's problem, not the session's.

namespace cudaext {
namespace {

using Api = CUDBGAPI_st;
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

/// Unlike /proc/PID/mem, this refuses the pages that only reserve the GPU's addresses.
bool transfer_host(decltype(process_vm_readv) transfer, u32 pid, u64 address, ByteSpan data) {
  const iovec ours{const_cast<u8*>(data.data()), data.size()};
  const iovec theirs{reinterpret_cast<void*>(address), data.size()};
  return std::cmp_equal(transfer(static_cast<pid_t>(pid), &ours, 1, &theirs, 1, 0), data.size());
}

CUDBGResult read_space(const Api& api, u32 pid, LaneId id, Space space, u64 address, Bytes& out) {
  const auto [device, sm, warp] = id.warp;
  void* data = out.data();
  const u32 size = out.size();
  CUDBGResult result = CUDBG_ERROR_INVALID_ARGS;
  switch (space) {
    case Space::kShared:
      return api.readSharedMemory(device, sm, warp, address, data, size);
    case Space::kLocal:
      return api.readLocalMemory(device, sm, warp, id.lane, address, data, size);
    case Space::kParameter:
      return api.readParamMemory(device, sm, warp, address, data, size);
    case Space::kCode:
      return api.readCodeMemory(device, address, data, size);
    case Space::kGeneric:
      result = api.readGenericMemory(device, sm, warp, id.lane, address, data, size);
      break;
    case Space::kGlobal:
      result = api.readGlobalMemory(address, data, size);
  }
  if (result != CUDBG_ERROR_ADDRESS_NOT_IN_DEVICE_MEM) return result;
  result = api.readPinnedMemory(address, data, size);
  return result != CUDBG_SUCCESS && transfer_host(process_vm_readv, pid, address, out)
             ? CUDBG_SUCCESS
             : result;
}

CUDBGResult write_space(const Api& api, u32 pid, LaneId id, Space space, u64 address,
                        const Bytes& in) {
  const auto [device, sm, warp] = id.warp;
  const void* data = in.data();
  const u32 size = in.size();
  CUDBGResult result = CUDBG_ERROR_INVALID_ARGS;
  switch (space) {
    case Space::kShared:
      return api.writeSharedMemory(device, sm, warp, address, data, size);
    case Space::kLocal:
      return api.writeLocalMemory(device, sm, warp, id.lane, address, data, size);
    case Space::kParameter:
      return api.writeParamMemory(device, sm, warp, address, data, size);
    case Space::kCode:
      return result;
    case Space::kGeneric:
      result = api.writeGenericMemory(device, sm, warp, id.lane, address, data, size);
      break;
    case Space::kGlobal:
      result = api.writeGlobalMemory(address, data, size);
  }
  if (result != CUDBG_ERROR_ADDRESS_NOT_IN_DEVICE_MEM) return result;
  result = api.writePinnedMemory(address, data, size);
  return result != CUDBG_SUCCESS && transfer_host(process_vm_writev, pid, address, in)
             ? CUDBG_SUCCESS
             : result;
}

}  // namespace

std::vector<u64> LiveDevice::return_addresses(LaneId id) {
  return driver_.call("readAllVirtualReturnAddresses", [id](const Api& api) {
    const auto [device, sm, warp] = id.warp;
    u32 depth = 0;
    u32 hidden = 0;
    require(api.readCallDepth(device, sm, warp, id.lane, &depth), "the call stack");
    std::vector<u64> addresses(std::min(depth, kMaxFrames));
    if (depth == 0) return addresses;
    require(api.readAllVirtualReturnAddresses(device, sm, warp, id.lane, addresses.data(),
                                              addresses.size(), &depth, &hidden),
            "the call stack");
    addresses.erase(addresses.begin(), addresses.begin() + std::min<u32>(hidden, addresses.size()));
    return addresses;
  });
}

u32 LiveDevice::register_count(WarpId id, RegisterFile file) {
  if (file == RegisterFile::kUniform) {
    return driver_.query<u32>("getNumUniformRegisters", &Api::getNumUniformRegisters, id.device);
  }
  if (file != RegisterFile::kGeneral) return kPredicates;
  return driver_.call("readWarpResources", [id](const Api& api) {
    CUDBGWarpResources resources{};
    require(api.readWarpResources(id.device, id.sm, id.slot, &resources), "the warp's registers");
    return u32{resources.numRegisters};
  });
}

std::vector<u32> LiveDevice::read_predicates(LaneId id, RegisterFile file) {
  return driver_.call("readPredicates", [id, file](const Api& api) {
    const auto [device, sm, warp] = id.warp;
    std::vector<u32> values(kPredicates);
    require(file == RegisterFile::kPredicate
                ? api.readPredicates(device, sm, warp, id.lane, kPredicates, values.data())
                : api.readUniformPredicates(device, sm, warp, kPredicates, values.data()),
            "predicates");
    return values;
  });
}

u32 LiveDevice::read_register(LaneId id, RegisterFile file, u32 number) {
  if (file == RegisterFile::kPredicate || file == RegisterFile::kUniformPredicate) {
    return read_predicates(id, file)[number % kPredicates];
  }
  return driver_.call("readRegister", [=](const Api& api) {
    const auto [device, sm, warp] = id.warp;
    u32 value = 0;
    require(file == RegisterFile::kGeneral
                ? api.readRegister(device, sm, warp, id.lane, number, &value)
                : api.readUniformRegisterRange(device, sm, warp, number, 1, &value),
            "that register", CUDBG_ERROR_INVALID_ARGS);
    return value;
  });
}

void LiveDevice::write_register(LaneId id, RegisterFile file, u32 number, u32 value) {
  std::vector<u32> flags;
  if (file == RegisterFile::kPredicate || file == RegisterFile::kUniformPredicate) {
    flags = read_predicates(id, file);
    flags[number % kPredicates] = value != 0 ? 1 : 0;
  }
  require(driver_.call("writeRegister",
                       [=](const Api& api) {
                         const auto [device, sm, warp] = id.warp;
                         switch (file) {
                           case RegisterFile::kGeneral:
                             return api.writeRegister(device, sm, warp, id.lane, number, value);
                           case RegisterFile::kUniform:
                             return api.writeUniformRegister(device, sm, warp, number, value);
                           case RegisterFile::kPredicate:
                             return api.writePredicates(device, sm, warp, id.lane, kPredicates,
                                                        flags.data());
                           default:
                             return api.writeUniformPredicates(device, sm, warp, kPredicates,
                                                               flags.data());
                         }
                       }),
          "that register");
}

void LiveDevice::read(LaneId id, Space space, u64 address, std::span<u8> out) {
  for (u64 done = 0; done < out.size(); done += kChunk) {
    const Bytes data =
        driver_.call("readMemory", [pid = pid_, id, space, at = address + done,
                                    size = std::min(kChunk, out.size() - done)](const Api& api) {
          Bytes buffer(size);
          const CUDBGResult result = read_space(api, pid, id, space, at, buffer);
          if (result != CUDBG_SUCCESS) require(result, "address " + hex(at), absent_in(space));
          return buffer;
        });
    std::ranges::copy(data, &out[done]);
  }
}

void LiveDevice::write(LaneId id, Space space, u64 address, ByteSpan data) {
  require(driver_.call("writeMemory",
                       [=, pid = pid_, copy = Bytes(data.begin(), data.end())](const Api& api) {
                         return write_space(api, pid, id, space, address, copy);
                       }),
          "address " + hex(address), absent_in(space));
}

bool LiveDevice::reads_global(u64 address) try {
  read_value<u8>({}, Space::kGlobal, address);
  return true;
} catch (const Unavailable&) {
  return false;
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
  u8 byte = 0;
  const bool may_be_mapped = reads_global(page) || reads_global(page - 1) ||
                             transfer_host(process_vm_readv, pid_, address, bytes_of(byte));
  return may_be_mapped ? Presence::kUnknown : Presence::kAbsent;
} catch (const AccessFailed&) {
  return Presence::kUnknown;
}

Range LiveDevice::constant_bank(const Grid& grid, u32 bank) {
  return driver_.call("getConstBankAddress", [grid, bank](const Api& api) {
    u64 address = 0;
    u32 size = 0;
    require(api.getConstBankAddress(grid.device, grid.id, bank, &address, &size),
            "that constant bank", CUDBG_ERROR_MISSING_DATA);
    return Range{address, address + size};
  });
}

std::vector<u64> LiveDevice::launch_stack(const Grid& grid) {
  return driver_.call("readCPUCallStack", [grid](const Api& api) {
    std::vector<u64> addresses(256);
    u32 count = 0;
    const CUDBGResult result =
        api.readCPUCallStack(grid.device, grid.id, addresses.data(), addresses.size(), &count);
    if (result == CUDBG_ERROR_NOT_SUPPORTED)
      throw Unavailable("Recording where a kernel was launched needs driver 575 or later.");
    if (result != CUDBG_SUCCESS || count == 0) {
      throw Unavailable(
          "The driver did not record this launch. \"set cuda launch-sites on\" before \"run\" has "
          "it record all but graph replays and device-side launches.");
    }
    addresses.resize(std::min<size_t>(count, addresses.size()));
    return addresses;
  });
}

}  // namespace cudaext
