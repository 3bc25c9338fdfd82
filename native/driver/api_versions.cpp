#include "driver/api_versions.h"

#include <array>

namespace cudaext {
namespace {

using Api = CUDBGAPI_st;

// The table's entries carry no pointer of ours.
const Api* older = nullptr;

/// Each struct is the one before it, with more at its end.
template <typename Old, typename New, typename Call, typename... Arguments>
CUDBGResult widened(Call call, New* out, Arguments... arguments) {
  static_assert(sizeof(Old) <= sizeof(New));
  Old part{};
  const CUDBGResult result = call(arguments..., &part);
  *out = {};
  std::memcpy(static_cast<void*>(out), &part, sizeof part);
  return result;
}

template <typename Old>
CUDBGResult warp_state(CUDBGResult (*call)(u32, u32, u32, Old*), u32 device, u32 sm, u32 warp,
                       CUDBGWarpState* state) {
  CUDBGResult result = widened<Old>(call, state, device, sm, warp);
  for (u32 lane = 0; lane < std::size(state->lane) && result == CUDBG_SUCCESS; ++lane) {
    if ((state->validLanes >> lane & 1) == 0) continue;
    if (state->lane[lane].exception != CUDBG_EXCEPTION_WARP_ASSERT) continue;
    // Its PC can be in the driver's code, whose frames later drivers hide.
    state->inSyscallLanes |= 1U << lane;
    u32 hidden = 0;
    result = older->readSyscallCallDepth(device, sm, warp, lane, &hidden);
    if (result != CUDBG_SUCCESS || hidden == 0) continue;
    u64 own = 0;
    result = older->readVirtualReturnAddress(device, sm, warp, lane, hidden - 1, &own);
    state->lane[lane].virtualPC = own;
  }
  return result;
}

CUDBGResult return_addresses(u32 device, u32 sm, u32 warp, u32 lane, u64* out, u32 room, u32* depth,
                             u32* hidden) {
  CUDBGResult result = older->readCallDepth(device, sm, warp, lane, depth);
  if (result == CUDBG_SUCCESS) result = older->readSyscallCallDepth(device, sm, warp, lane, hidden);
  for (u32 level = 0; level < std::min(room, *depth) && result == CUDBG_SUCCESS; ++level) {
    result = older->readVirtualReturnAddress(device, sm, warp, lane, level, &out[level]);
  }
  return result;
}

struct Extension {
  ApiVersion since;
  size_t first_slot;  ///< Its offset in the table.
  void (*stand_in)(Api&);
};

/// Newest first, so that the oldest stand-in that a driver needs is the one that it keeps.
constexpr auto kExtensions = std::to_array<Extension>({
    {{13, 0}, offsetof(Api, getCudaExceptionString), [](Api&) {}},
    {{12, 9},
     offsetof(Api, getCbuWarpState),
     [](Api& api) {
       api.readWarpState = [](u32 device, u32 sm, u32 warp, CUDBGWarpState* state) {
         return warp_state(older->readWarpState127, device, sm, warp, state);
       };
       api.readCPUCallStack = [](u32, u64, u64*, u32, u32*) { return CUDBG_ERROR_NOT_SUPPORTED; };
     }},
    {{12, 8},
     offsetof(Api, readWarpResources),
     [](Api& api) {
       api.readWarpResources = [](u32 device, u32, u32, CUDBGWarpResources* resources) {
         *resources = {};
         u32 most = 0;
         const CUDBGResult result = older->getNumRegisters(device, &most);
         resources->numRegisters = most;
         return result;
       };
     }},
    {{12, 7},
     offsetof(Api, getGridInfo),
     [](Api& api) {
       api.getGridInfo = [](u32 device, u64 grid, CUDBGGridInfo* info) {
         return widened<CUDBGGridInfo120>(older->getGridInfo120, info, device, grid);
       };
       api.readWarpState = [](u32 device, u32 sm, u32 warp, CUDBGWarpState* state) {
         return warp_state(older->readWarpState120, device, sm, warp, state);
       };
     }},
    {{12, 6}, offsetof(Api, executeInternalCommand), [](Api&) {}},
    {{12, 5},
     offsetof(Api, readAllVirtualReturnAddresses),
     [](Api& api) {
       api.readAllVirtualReturnAddresses = return_addresses;
       api.getSupportedDebuggerCapabilities = [](CUDBGCapabilityFlags*) {
         return CUDBG_ERROR_NOT_SUPPORTED;
       };
       // It is asked only of an SM that has an exception, and only its warps can say which.
       api.readSmException = [](u32, u32, CUDBGException_t* exception, u64*, bool* has_pc) {
         *exception = CUDBG_EXCEPTION_UNKNOWN;
         *has_pc = false;
         return CUDBG_SUCCESS;
       };
     }},
});

}  // namespace

CUDBGAPI_st complete_table(const CUDBGAPI_st* driver, ApiVersion version) {
  older = driver;
  size_t size = kExtensions.front().first_slot;
  for (const Extension& extension : kExtensions) {
    if (version < extension.since) size = extension.first_slot;
  }
  Api table{};
  std::memcpy(&table, driver, size);
  for (const Extension& extension : kExtensions) {
    if (version < extension.since) extension.stand_in(table);
  }
  return table;
}

}  // namespace cudaext
