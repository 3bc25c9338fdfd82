#include "symbols/catalog.h"

namespace cudaext {

Module& Catalog::add(Module::Origin origin, std::function<Bytes()> fetch) {
  Module& module =
      *modules_.emplace_back(std::make_unique<Module>(next_id_++, origin, std::move(fetch)));
  for (const auto& [section, address] : module.loaded_sections()) {
    by_device_[origin.device][address] = {&module, section};
  }
  ++generation_;
  return module;
}

void Catalog::load_section(Module& module, u32 section, u64 address) {
  module.load_section(section, address);
  by_device_[module.origin().device][address] = {&module, section};
  ++generation_;
}

void Catalog::retire(const std::function<bool(const Module&)>& unloaded) {
  for (auto& module : modules_) {
    if (!unloaded(*module)) continue;
    auto& mappings = by_device_[module->origin().device];
    for (const auto& [section, address] : module->loaded_sections()) {
      const auto found = mappings.find(address);
      if (found != mappings.end() && found->second.module == module.get()) mappings.erase(found);
    }
    module->retire();
    retired_.push_back(std::move(module));
    if (retired_.size() > kMaxRetired) retired_.pop_front();
  }
  std::erase(modules_, nullptr);
  ++generation_;
}

Module* Catalog::find(u32 device, u64 handle) const {
  for (const auto& module : modules_) {
    if (module->origin().device == device && module->origin().handle == handle) return module.get();
  }
  return nullptr;
}

CodePlace Catalog::place(u32 device, u64 address) const {
  const auto mappings = by_device_.find(device);
  if (mappings == by_device_.end()) return {};
  auto found = mappings->second.upper_bound(address);
  if (found == mappings->second.begin()) return {};
  const auto& [start, mapping] = *--found;
  if (address - start > ~u32{0}) return {};
  const LinkAddress link = link_address(mapping.section, address - start);
  return {mapping.module, mapping.module->function_at(link), link};
}

std::vector<CodePlace> Catalog::places(u64 address) const {
  std::vector<CodePlace> result;
  for (const auto& entry : by_device_) {
    if (const CodePlace found = place(entry.first, address)) result.push_back(found);
  }
  return result;
}

}  // namespace cudaext
