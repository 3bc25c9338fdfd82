#include "control/launches.h"

#include "symbols/names.h"

namespace cudaext {

void LaunchPolicy::set_breaks(const std::string& setting) {
  if (setting == "none" || setting == "all" || setting == "application" || setting == "system") {
    pattern_.reset();
  } else {
    auto compiled = std::make_unique<regex_t>();
    if (const int status = regcomp(compiled.get(), setting.c_str(), REG_EXTENDED | REG_NOSUB)) {
      std::array<char, 128> cause{};
      regerror(status, compiled.get(), cause.data(), cause.size());
      throw Error("\"" + setting +
                  "\" is not all, application, system, none or a regular expression: " +
                  cause.data() + ".");
    }
    pattern_.reset(compiled.release(), [](regex_t* pattern) {
      regfree(pattern);
      delete pattern;
    });
  }
  setting_ = setting;
  ++generation;
}

bool LaunchPolicy::breaks_at(const Function& kernel, bool system) const {
  if (!once.empty() && qualify(kernel.name).leaf == once) return true;
  if (pattern_)
    return regexec(pattern_.get(), qualify(kernel.name).joined().c_str(), 0, nullptr, 0) == 0;
  return setting_ == "all" || setting_ == (system ? "system" : "application");
}

const std::set<LiveDevice::Site>& Launches::sites() {
  const std::pair generation(program_.catalog.generation(), policy_.generation);
  if (std::exchange(sites_generation_, generation) == generation) return sites_;
  sites_.clear();
  if (!policy_.any_breaks()) {
    awaited_.clear();
    lifted_.clear();
    return sites_;
  }
  if (policy_.graphs) lifted_.clear();
  for (const auto& module : program_.catalog.modules()) {
    const Module::Origin& origin = module->origin();
    for (const Function& function : module->functions()) {
      if (!function.kernel || !module->is_loaded(function)) continue;
      const LiveDevice::Site site{origin.device, module->address_of(function.code.low)};
      // Some of the driver's kernels are its own plumbing; touch only those that it announces.
      if (lifted_.contains(site) || (origin.system && !system_kernels_.contains(site))) continue;
      if (policy_.breaks_at(function, origin.system)) sites_.insert(site);
    }
  }
  return sites_;
}

std::optional<std::string> Launches::announce(u32 device, i64 grid, u64 entry, Dim3 size,
                                              Dim3 block_size, bool system) {
  const LiveDevice::Site site{device, entry};
  const CodePlace kernel = program_.catalog.place(device, entry);
  ++launched_[site];
  if (kernel) ++launched_modules_[kernel.module->id()];
  if (kernel && size.volume() * block_size.volume() >= kLargeLaunch)
    large_.emplace(kernel.module->id(), kernel.link);
  const bool new_system_kernel = system && system_kernels_.insert(site).second;
  if (lifted_.erase(site) != 0 || new_system_kernel) sites_generation_.reset();
  if (sites().contains(site)) awaited_[site].insert(grid);
  if (!policy_.log) return {};
  return "[CUDA launch: " + (kernel ? qualify(kernel.function->name).joined() : hex(entry)) +
         "<<<" + to_string(size) + "," + to_string(block_size) + ">>>, grid " +
         std::to_string(grid) + ", device " + std::to_string(device) + "]";
}

bool Launches::claim(const Warp& warp) {
  const LiveDevice::Site site{warp.id.device, warp.leader_pc()};
  if (warp.first_thread != 0 || warp.block != Dim3{} || !sites().contains(site)) return false;
  const Grid grid = program_.device.grid(warp.id.device, warp.grid);
  if (grid.entry != site.second) return false;
  const auto resident = std::ranges::count_if(program_.device.warps(), [&](const Warp& other) {
    return other.id.device == warp.id.device && other.grid == warp.grid && other.first_thread == 0;
  });
  const bool announced = awaited_[site].erase(warp.grid) != 0;
  const CodePlace kernel = program_.catalog.place(site.first, site.second);
  if (announced && awaited_[site].empty() && grid.size.volume() > 2 * static_cast<u64>(resident) &&
      are_announced(*kernel.module)) {
    lifted_.insert(site);
    sites_generation_.reset();
  }
  if (qualify(kernel.function->name).leaf == policy_.once) {
    policy_.once.clear();
    ++policy_.generation;
  }
  return true;
}

u64 Launches::count(const CodePlace& place) const {
  const auto find = [](const auto& counts, const auto& key) {
    return counts.contains(key) ? counts.at(key) : 0;
  };
  if (!place.function->kernel) return find(launched_modules_, place.module->id());
  return find(launched_, LiveDevice::Site(place.module->origin().device,
                                          place.module->address_of(place.function->code.low)));
}

bool Launches::may_have_run(u64 address) const {
  return std::ranges::any_of(program_.catalog.places(address),
                             [&](const CodePlace& place) { return count(place) != 0; });
}

}  // namespace cudaext
