// Replays tests/traces/*.trace: calls of the debugger API, with what a real driver answered.

#include <fstream>

#include "debugged_program.h"
#include "device/bulk_state.h"

namespace cudaext::test {
namespace {

/// Warps are named by their index in the block, and code by its offset in the kernel.
class Replay : public DebuggedProgram, public testing::WithParamInterface<const char*> {
 protected:
  std::string perform(const std::string& line) {
    std::istringstream words(line);
    std::string call;
    std::array<u64, 3> n{};
    words >> call >> std::hex >> n[0] >> n[1] >> n[2];
    answer_ = {};
    answer_ << std::hex;
    const CUDBGResult result = call == "runTo" ? reach(n[0], n[1]) : perform(call, n);
    return (result == CUDBG_SUCCESS ? "ok" + answer_.str() : cudbgGetErrorString(result));
  }

 private:
  const DebugApi& api() { return target->driver().api(); }

  CUDBGResult reach(u64 offset, u64 far) {
    start(static_cast<long>(far));
    run_to(offset);
    for (const Warp& warp : target->device().warps())
      slots_[warp.first_thread / kWarpSize] = warp.id;
    return CUDBG_SUCCESS;
  }

  void list(u64 mask) {
    for (const auto& [index, id] : slots_) {
      if ((mask >> id.slot & 1) != 0) answer_ << ' ' << index;
    }
  }

  CUDBGResult bulk_state() {
    const auto sizes = api().query<CUDBGDeviceInfoSizes>(API(getDeviceInfoSizes), 0);
    Bytes reply(sizes.requiredBufferSize);
    u32 used = 0;
    const CUDBGResult result = api().attempt(API(getDeviceInfo), 0, CUDBG_RESPONSE_TYPE_FULL,
                                             reply.data(), reply.size(), &used);
    if (result != CUDBG_SUCCESS) return result;
    std::vector<Warp> warps;
    decode_bulk_state(
        ByteSpan(reply).first(used), sizes, target->device().devices().at(0),
        [](i64) {
          return Dim3{96, 1, 1};
        },
        warps);
    sort_in_launch_order(warps);
    for (const Warp& warp : warps)
      answer_ << ' ' << warp.first_thread / kWarpSize << '@' << warp.pc[warp.leader()] - entry;
    return result;
  }

  CUDBGResult await_event() {
    for (const auto limit = Clock::now() + Seconds(5); Clock::now() < limit;) {
      for (const auto queue : {CUDBG_EVENT_QUEUE_TYPE_ASYNC, CUDBG_EVENT_QUEUE_TYPE_SYNC}) {
        CUDBGEvent event{};
        const CUDBGResult result = api().attempt(API(getNextEvent), queue, &event);
        if (result != CUDBG_SUCCESS || event.kind != CUDBG_EVENT_ALL_DEVICES_SUSPENDED) continue;
        const auto& masks = event.cases.allDevicesSuspended;
        answer_ << (queue == CUDBG_EVENT_QUEUE_TYPE_SYNC ? " sync" : " async") << " broken "
                << masks.brokenDevicesMask << " faulted " << masks.faultedDevicesMask;
        api().attempt(API(acknowledgeSyncEvents));
        return result;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return CUDBG_ERROR_NO_EVENT_AVAILABLE;
  }

  CUDBGResult perform(const std::string& call, const std::array<u64, 3>& n) {
    const auto [device, sm, slot] = slots_.at(slots_.contains(n[0]) ? n[0] : 0);
    u32 word = 0;
    u64 wide = 0;
    const auto shown = [&](CUDBGResult result) { return answer_ << ' ' << word, result; };
    const auto listed = [&](CUDBGResult result) { return list(wide), result; };
    if (call == "getDeviceInfo") return bulk_state();
    if (call == "getNextEvent") return await_event();
    if (call == "suspendDevice") return api().attempt(API(suspendDevice), device);
    if (call == "resumeDevice") return api().attempt(API(resumeDevice), device);
    if (call == "setBreakpoint") return api().attempt(API(setBreakpoint), device, entry + n[0]);
    if (call == "unsetBreakpoint") return api().attempt(API(unsetBreakpoint), device, entry + n[0]);
    if (call == "readValidWarps")
      return listed(api().attempt(API(readValidWarps), device, sm, &wide));
    if (call == "readBrokenWarps")
      return listed(api().attempt(API(readBrokenWarps), device, sm, &wide));
    if (call == "singleStepWarp") {
      return listed(api().attempt(API(singleStepWarp), device, sm, slot, ~0U, 1,
                                  CUDBG_SINGLE_STEP_FLAGS_NO_STEP_OVER_WARP_BARRIERS, &wide));
    }
    if (call == "resumeWarpsUntilPC")
      return api().attempt(API(resumeWarpsUntilPC), device, sm, u64{1} << slot, entry + n[1]);
    if (call == "readCallDepth")
      return shown(api().attempt(API(readCallDepth), device, sm, slot, n[1], &word));
    if (call == "readRegister")
      return shown(api().attempt(API(readRegister), device, sm, slot, n[1], n[2], &word));
    if (call == "readSharedMemory")
      return shown(api().attempt(API(readSharedMemory), device, sm, slot, n[1], &word, 4));
    if (call == "readLocalMemory")
      return api().attempt(API(readLocalMemory), device, sm, slot, 0, n[1], &word, 4);
    if (call == "readParamMemory")
      return shown(api().attempt(API(readParamMemory), device, sm, slot, n[1], &word, 4));
    if (call == "readGlobalMemory") return api().attempt(API(readGlobalMemory), n[0], &word, 4);
    if (call != "readWarpState" && call != "readErrorPC") throw Error("no such call: " + call);
    CUDBGWarpState state{};
    const CUDBGResult result = api().attempt(API(readWarpState), device, sm, slot, &state);
    const u64 pc = call == "readErrorPC" ? u64{state.errorPC} : u64{state.lane[0].virtualPC};
    answer_ << " pc " << pc - entry << " active " << state.activeLanes << " exception "
            << state.lane[0].exception;
    return result;
  }

  std::map<u64, WarpId> slots_;
  std::ostringstream answer_;
};

TEST_P(Replay, TheDriverAnswersAsARealOneDid) {
  std::ifstream trace(std::string(SOURCE_DIRECTORY "/tests/traces/") + GetParam() + ".trace");
  const char* folder = getenv("CUDAEXT_RECORD");  // NOLINT(concurrency-mt-unsafe)
  std::ofstream record(folder != nullptr ? std::string(folder) + "/" + GetParam() + ".trace" : "");
  size_t count = 0;
  for (std::string line; std::getline(trace, line); ++count) {
    const std::string call = line.substr(0, line.find(" => "));
    const std::string found = call + " => " + perform(call);
    record << found << std::endl;
    EXPECT_EQ(found, line) << "at line " << count + 1;
  }
  EXPECT_GT(count, 5U);
}

INSTANTIATE_TEST_SUITE_P(Traces, Replay, testing::Values("stepping", "fault"));

}  // namespace
}  // namespace cudaext::test
