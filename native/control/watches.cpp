#include "control/watches.h"

#include "query/access.h"

namespace cudaext {

const std::set<u64>& Watches::stack_accesses(Module& module, const Function& function) {
  const auto [found, added] = stack_accesses_.try_emplace({module.id(), function.code.low});
  if (added) found->second = stack_accesses_in(module, function);
  return found->second;
}

void Watches::add_sites(Module& module) {
  const u32 device = module.origin().device;
  const auto next = armed_.lower_bound({module.id(), 0});
  const bool any_armed = next != armed_.end() && next->first == module.id();
  if (any_armed && arch::encoding(module.architecture()) == nullptr &&
      undecoded_.insert(module.id()).second) {
    workspace_.warnings.emplace_back(
        "Watchpoints see no writes in a kernel for this generation of GPU, whose instructions "
        "are not known.");
  }
  for (const Function& function : module.functions()) {
    if (!module.is_loaded(function) || (!function.kernel && !any_armed)) continue;
    const u64 entry = module.address_of(function.code.low);
    const bool armed = !function.kernel || armed_.contains({module.id(), function.code.low});
    std::vector<Watch> watches = workspace_.watches;
    std::erase_if(watches, [&](const Watch& watch) {
      return watch.kernel &&
             (function.kernel ? watch.kernel != entry
                              : program_.catalog.place(device, *watch.kernel).module != &module);
    });
    if (watches.empty()) continue;
    if (!armed) {
      entries_.emplace(device, entry);
      continue;
    }
    for (const auto& [address, access] : accesses_in(module, function)) {
      const auto concerned = [&, &access = access](const Watch& it) { return it.concerns(access); };
      if (std::ranges::any_of(watches, concerned) &&
          !stack_accesses(module, function).contains(address))
        stores_.emplace(device, address);
    }
  }
}

const std::set<Watches::Site>& Watches::stores() {
  const u64 generation = program_.catalog.generation();
  if (generation_ == generation && sites_for_ == workspace_.watches) return stores_;
  generation_ = generation;
  sites_for_ = workspace_.watches;
  stores_.clear();
  entries_.clear();
  waiting_.reset();
  passed_.clear();
  if (sites_for_.empty()) {
    armed_.clear();
    armed_for_.clear();
    stack_accesses_.clear();
    return stores_;
  }
  for (const auto& module : program_.catalog.modules()) {
    if (!module->origin().system) add_sites(*module);
  }
  return stores_;
}

void Watches::arm() {
  armed_for_ = workspace_.watches;
  if (armed_for_.empty()) return;
  for (const Warp& warp : device_.warps()) {
    const CodePlace kernel = program_.kernel_of(warp);
    if (kernel && armed_.emplace(kernel.module->id(), kernel.link).second) generation_.reset();
  }
}

void Watches::note(std::span<const Warp> warps) {
  for (const Warp& warp : warps) {
    passed_.erase(warp.id);
    if (is_at_store(warp) && waiting_) waiting_->push_back(warp.id);
  }
}

std::optional<Warp> Watches::make_store(const Warp& warp) {
  const u64 store = warp.leader_pc();
  if (!device_.is_trapped(warp))
    return device_.step({warp.id, warp.leader()}) ? device_.warp(warp.id) : std::nullopt;
  std::optional<Warp> now = warp;
  // It can have halted at the trap just before hitting it.
  for (int run = 0; run < 2 && now && device_.is_trapped(*now); ++run) {
    const bool ran = device_.run_until(warp.id, u64{1} << warp.id.slot, store + kInstructionSize);
    now = ran ? device_.warp(warp.id) : std::nullopt;
  }
  return now;
}

/// Whether it is sure to stop again before it makes its store, if that may be a hit.
bool Watches::has_yet_to_stop(const Warp& warp) const {
  if (device_.is_trapped(warp)) return false;
  return device_.in_detour(warp) || diverted_.contains({warp.id.device, warp.leader_pc()}) ||
         program_.waits_at_barrier(warp, warp.leader());
}

std::optional<Warp> Watches::pass(const Warp& warp) {
  if (!is_at_store(warp) || warp.exception != 0 || warp.in_syscall != 0 || has_yet_to_stop(warp) ||
      !passed_.insert(warp.id).second)
    return {};
  std::vector<Write> found = writes_ahead(program_, warp, workspace_.watches);
  if (found.empty()) return {};
  const std::optional<Warp> after = make_store(warp);
  if (after) {
    complete(program_, *after, workspace_.watches, found);
    note({&*after, 1});
  }
  if (!after || after->exception == 0) writes_.insert(writes_.end(), found.begin(), found.end());
  return after;
}

bool Watches::all_passed() {
  if (stores().empty()) return true;
  if (!waiting_) {
    waiting_.emplace();
    for (const Warp& warp : device_.warps()) {
      if (is_at_store(warp)) waiting_->push_back(warp.id);
    }
  }
  return waiting_->empty();
}

std::optional<Warp> Watches::pass_next() {
  if (all_passed() || !waiting_) return {};
  const std::optional<Warp> warp = device_.warp(waiting_->front());
  waiting_->pop_front();
  return warp ? pass(*warp) : std::nullopt;
}

void Watches::release() {
  waiting_.reset();
  passed_.clear();
}

bool Watches::has_write() {
  std::erase_if(writes_, [&](const Write& write) {
    return std::ranges::count(workspace_.watches, write.watch, &Watch::id) == 0;
  });
  return !writes_.empty();
}

Write Watches::take_write() {
  Write first = std::move(writes_.front());
  writes_.pop_front();
  return first;
}

}  // namespace cudaext
