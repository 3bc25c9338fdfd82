#include "control/store_checks.h"

#include "query/access.h"

namespace cudaext {
namespace {

std::vector<u64> stores_of(Module& module, const Function& function) {
  std::vector<u64> found;
  for (const auto& [address, access] : accesses_in(module, function)) {
    if (access.far() && access.kind != sass::Access::kLoad) found.push_back(address);
  }
  return found;
}

}  // namespace

const std::set<LiveDevice::Site>& StoreChecks::sites() {
  const auto generation = on_ ? std::optional(program_.catalog.generation()) : std::nullopt;
  if (std::exchange(generation_, generation) == generation) return sites_;
  sites_.clear();
  auto known = std::exchange(stores_, {});
  if (!on_) return sites_;
  for (const auto& module : program_.catalog.modules()) {
    for (const Function& function : module->functions()) {
      if (module->origin().system || !module->is_loaded(function)) continue;
      const std::pair key(module->id(), function.code.low);
      std::vector<u64>& stores = stores_[key];
      stores = known.contains(key) ? std::move(known[key]) : stores_of(*module, function);
      for (const u64 address : stores) sites_.emplace(module->origin().device, address);
    }
  }
  return sites_;
}

void StoreChecks::note(std::span<const Warp> warps) {
  for (const Warp& warp : warps) {
    if (sites_.contains({warp.id.device, warp.leader_pc()})) waiting_.push_back(warp.id);
  }
}

std::optional<Fault> StoreChecks::check(Clock::time_point pause) {
  while (!waiting_.empty() && Clock::now() < pause) {
    const std::optional<Warp> warp = program_.device.warp(waiting_.front());
    waiting_.pop_front();
    if (auto fault = warp ? foresee_fault(program_, *warp) : std::nullopt) return fault;
  }
  return {};
}

}  // namespace cudaext
